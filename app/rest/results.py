"""The labels and the downloads of a version, and of a model's draft. Both have the same routes."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import Annotated, get_args

from fastapi import Depends, Query, Response, UploadFile
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import BaseModel, Field

from acclimate.app.access.routing import LARGEST_INDEX, Body, Here, Limit, Offset, Position, new_router
from acclimate.core.contract.result import Figure, Precision, Scores, converted_name
from acclimate.core.learning import assessing
from acclimate.core.learning.predictions import Explanation, Prediction, Selection
from acclimate.core.report.labelled import Tool
from acclimate.core.report.writing import figures
from acclimate.tasks.datasets.datasets import DatasetView
from acclimate.tasks.downloads import archives, conversions, files, trying
from acclimate.tasks.models import measurements, predictions, versions
from acclimate.tasks.models.predictions import Shown
from acclimate.tasks.store.queries import PAGE_SIZE, Page

router = new_router("results", takes_uploads=True)

_MEDIA_TYPES = {".csv": "text/csv", ".html": "text/html", ".json": "application/json"}
_BYTES = "application/octet-stream"


class Paged(BaseModel):
    offset: int = Field(0, ge=0, le=LARGEST_INDEX)
    limit: int = Field(PAGE_SIZE, ge=1, le=1000)


class PagedSelection(Paged, Selection):
    pass


class NewConversion(Body):
    precision: Precision


class NewSource(Body):
    name: str
    min_reliability: float = Field(0, ge=0, le=1)


def _add_labels(prefix: str, opened: Callable[..., Shown]) -> None:
    @router.get(f"{prefix}/predictions")
    def list_predictions(
        shown: Annotated[Shown, Depends(opened)], selection: Annotated[PagedSelection, Query()]
    ) -> Page[Prediction]:
        return predictions.browse(shown, selection, offset=selection.offset, limit=selection.limit)

    @router.get(f"{prefix}/predictions/{{position}}")
    def explain_prediction(
        workspace: Here, shown: Annotated[Shown, Depends(opened)], position: Position
    ) -> Explanation:
        return predictions.explain(workspace, shown, position)

    @router.get(f"{prefix}/figures")
    def list_figures(shown: Annotated[Shown, Depends(opened)]) -> list[Figure]:
        return figures(shown.draft)

    @router.get(f"{prefix}/scores")
    def score_classes(shown: Annotated[Shown, Depends(opened)]) -> Scores:
        """Get each class's recall and precision, and the test images behind them."""
        return assessing.scores(shown.today)

    @router.get(f"{prefix}/networks")
    def list_networks(shown: Annotated[Shown, Depends(opened)]) -> list[assessing.NetworkFigures]:
        """List the networks that the model can export, with their speed and accuracy."""
        return assessing.networks(shown.today)

    @router.get(f"{prefix}/disagreements")
    def list_disagreements(
        workspace: Here,
        shown: Annotated[Shown, Depends(opened)],
        other_id: str,
        offset: Offset = 0,
        limit: Limit = PAGE_SIZE,
    ) -> predictions.Disagreements:
        """List the images that another version labels differently."""
        return predictions.disagreements(shown, predictions.of_version(workspace, other_id), offset=offset, limit=limit)


def _add_downloads(prefix: str, named: Callable[..., Callable[[], str]]) -> None:
    """Add the download routes. `named` gives the version's id lazily, to save a draft only once a request is read."""

    @router.get(f"{prefix}/files/{{name}}", response_class=FileResponse)
    def download_file(workspace: Here, version: Annotated[Callable[[], str], Depends(named)], name: str) -> Response:
        if name == files.MODEL:
            size, content = files.model_bytes(workspace, version())
            return _streamed(name, content, _BYTES, {"Content-Length": str(size)})
        find = conversions.file if name in map(converted_name, get_args(Precision)) else files.result_file
        media_type = _MEDIA_TYPES.get(PurePath(name).suffix, _BYTES)
        return FileResponse(find(workspace, version(), name), filename=name, media_type=media_type)

    @router.get(f"{prefix}/bundle.zip", response_class=StreamingResponse)
    def download_bundle(workspace: Here, version: Annotated[Callable[[], str], Depends(named)]) -> Response:
        """Download the model with its card, a script and a Triton repository."""
        return _streamed("bundle.zip", archives.bundle_zip(workspace, version()))

    @router.get(f"{prefix}/annotations/{{tool}}.zip", response_class=StreamingResponse)
    def download_annotations(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], tool: Tool
    ) -> Response:
        """Download the target's images with their labels, in the form that `tool` imports."""
        return _streamed(f"{tool}.zip", archives.annotations_zip(workspace, version(), tool))

    @router.get(f"{prefix}/sorted.zip", response_class=StreamingResponse)
    def download_sorted(
        workspace: Here,
        version: Annotated[Callable[[], str], Depends(named)],
        min_reliability: Annotated[float, Query(ge=0, le=1)] = 0,
        unknown: bool = False,
    ) -> Response:
        """Download the target in class folders. Images marked unknown get a folder with `unknown`, or are left out."""
        return _streamed("sorted.zip", archives.sorted_zip(workspace, version(), min_reliability, with_unknown=unknown))

    @router.post(f"{prefix}/source")
    def keep_as_source(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], body: NewSource
    ) -> DatasetView:
        """Keep the target's images, with their labels, as a new source."""
        return archives.as_source(workspace, version(), body.name, body.min_reliability)

    @router.post(f"{prefix}/try")
    def try_image(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], file: UploadFile
    ) -> trying.TrialResult:
        """Label one new image with `model.onnx`."""
        return trying.try_image(workspace, version(), file.file)

    @router.post(f"{prefix}/heat", response_class=Response)
    def draw_heat_map(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], file: UploadFile, label: str = ""
    ) -> Response:
        """Draw a PNG heat map of where a new image shows the class `label`, by default the model's own label."""
        return Response(trying.heat_map(workspace, version(), file.file, label), media_type="image/png")

    @router.post(f"{prefix}/predictions/{{position}}/heat", response_class=Response)
    def draw_heat_map_of_target_image(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], position: Position, label: str = ""
    ) -> Response:
        """Draw a PNG heat map of where a target image shows the class `label`, by default the model's own label."""
        image = trying.stored_image(
            workspace, predictions.of_version(workspace, version_id := version()).draft, position
        )
        return Response(trying.heat_map(workspace, version_id, image, label), media_type="image/png")

    @router.post(f"{prefix}/conversions")
    def start_conversion(
        workspace: Here, version: Annotated[Callable[[], str], Depends(named)], body: NewConversion
    ) -> conversions.ConversionView:
        """Queue a job that makes a faster or smaller file of the model: `fast`, `int8` or `fp16`."""
        return conversions.start(workspace, version(), body.precision)


def _version(workspace: Here, job_id: str) -> Shown:
    return predictions.of_version(workspace, job_id)


def _draft(workspace: Here, model_id: str) -> Shown:
    return predictions.of_model(workspace, model_id)


def _named_version(job_id: str) -> Callable[[], str]:
    return lambda: job_id


def _saved_draft(workspace: Here, model_id: str) -> Callable[[], str]:
    return lambda: versions.save(workspace, model_id)


_add_labels("/jobs/{job_id}", _version)
_add_labels("/models/{model_id}", _draft)
_add_downloads("/jobs/{job_id}", _named_version)
_add_downloads("/models/{model_id}", _saved_draft)


@router.get("/jobs/{job_id}/conversions")
def list_conversions(workspace: Here, job_id: str) -> list[conversions.ConversionView]:
    return conversions.browse(workspace, job_id)


@router.get("/jobs/{job_id}/contradictions")
def list_contradictions(workspace: Here, job_id: str, offset: Offset = 0, limit: Limit = PAGE_SIZE) -> Page[Prediction]:
    """List the labels that this version accepts, and that an answer has since changed."""
    return predictions.contradictions(predictions.of_version(workspace, job_id), offset=offset, limit=limit)


@router.get("/jobs/{job_id}/contrast")
def contrast_jobs(workspace: Here, job_id: str, other_id: str) -> measurements.Contrast:
    return measurements.contrast(workspace, job_id, other_id)


def _streamed(
    name: str, content: Iterator[bytes], media_type: str = "application/zip", headers: dict[str, str] | None = None
) -> StreamingResponse:
    attachment = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content, media_type=media_type, headers=attachment | (headers or {}))
