"""What a succeeded job made."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import Annotated

from fastapi import Query, UploadFile
from fastapi.responses import FileResponse, StreamingResponse
from pydantic import Field

from acclimate.app.access.routing import LARGEST_INDEX, Body, Caller, Here, Limit, Offset, Position, new_router
from acclimate.core.contract.goals import Rule
from acclimate.core.contract.result import Figure, Precision
from acclimate.tasks.datasets.datasets import DatasetView
from acclimate.tasks.downloads import annotations, bundle, conversions, sorted_target
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.labelling import measurements, rules
from acclimate.tasks.results import predictions, results
from acclimate.tasks.store.queries import PAGE_SIZE, Page

router = new_router("results", takes_uploads=True)

_MEDIA_TYPES = {".csv": "text/csv", ".html": "text/html", ".json": "application/json"}


class PagedSelection(predictions.Selection):
    offset: int = Field(0, ge=0, le=LARGEST_INDEX)
    limit: int = Field(PAGE_SIZE, ge=1, le=1000)


class NewConversion(Body):
    precision: Precision


class NewRule(Body):
    error: float = Field(gt=0, lt=1, description="The share of accepted labels that may be wrong.")
    class_name: str | None = Field(None, description="Bound the share of this class's images that are missed instead.")


class NewSource(Body):
    name: str
    min_reliability: float = Field(0, ge=0, le=1)


@router.get("/jobs/{job_id}/files/{name}", response_class=FileResponse)
def download_file(workspace: Here, job_id: str, name: str) -> FileResponse:
    media_type = _MEDIA_TYPES.get(PurePath(name).suffix, "application/octet-stream")
    return FileResponse(result_file(workspace, job_id, name), filename=name, media_type=media_type)


@router.get("/jobs/{job_id}/bundle.zip", response_class=StreamingResponse)
def download_bundle(workspace: Here, job_id: str) -> StreamingResponse:
    """The model, its card, a script and a Triton repository."""
    return _zip("bundle.zip", bundle.as_zip(workspace, job_id))


@router.get("/jobs/{job_id}/annotations/{tool}.zip", response_class=StreamingResponse)
def download_annotations(workspace: Here, job_id: str, tool: annotations.Tool) -> StreamingResponse:
    """The target's images with their labels, as that tool imports them."""
    return _zip(f"{tool}.zip", annotations.as_zip(workspace, job_id, tool))


@router.get("/jobs/{job_id}/rule")
def find_rule(workspace: Here, job_id: str, wanted: Annotated[NewRule, Query()]) -> Rule:
    """What the rule would be, with the target's answers as they are now."""
    return rules.finder(workspace, job_id).rule(wanted.error, wanted.class_name or None)


@router.post("/jobs/{job_id}/rule")
def choose_rule(workspace: Here, caller: Caller, job_id: str, body: NewRule) -> JobView:
    """Queue a child job whose model has that rule."""
    return rules.choose(workspace, job_id, body.error, body.class_name or None, caller)


@router.post("/jobs/{job_id}/conversions")
def start_conversion(workspace: Here, caller: Caller, job_id: str, body: NewConversion) -> conversions.ConversionView:
    """Queue an int8 or fp16 file of the model."""
    return conversions.start(workspace, job_id, body.precision, caller)


@router.get("/jobs/{job_id}/conversions")
def list_conversions(workspace: Here, job_id: str) -> list[conversions.ConversionView]:
    return conversions.browse(workspace, job_id)


@router.get("/jobs/{job_id}/figures")
def list_figures(workspace: Here, job_id: str) -> list[Figure]:
    return results.figures(workspace, job_id)


@router.get("/jobs/{job_id}/predictions")
def list_predictions(
    workspace: Here, job_id: str, selection: Annotated[PagedSelection, Query()]
) -> Page[predictions.PredictionView]:
    page = predictions.browse(workspace, job_id, selection, offset=selection.offset, limit=selection.limit)
    measurements.correct(workspace, job_id, page.items)
    return page


@router.get("/jobs/{job_id}/predictions/{position}")
def explain_prediction(workspace: Here, job_id: str, position: Position) -> predictions.Explanation:
    why = predictions.explain(workspace, job_id, position)
    measurements.correct(workspace, job_id, [why.prediction, *why.target_neighbours])
    return why


@router.get("/jobs/{job_id}/disagreements")
def list_disagreements(
    workspace: Here, job_id: str, other_id: str, offset: Offset = 0, limit: Limit = PAGE_SIZE
) -> predictions.Disagreements:
    """The images that this job and another label differently."""
    return predictions.disagreements(workspace, job_id, other_id, offset=offset, limit=limit)


@router.post("/jobs/{job_id}/try")
def try_image(workspace: Here, job_id: str, file: UploadFile) -> results.Trial:
    """Label one new image with the job's `model.onnx`."""
    return results.try_image(workspace, job_id, file.file)


@router.get("/jobs/{job_id}/sorted.zip", response_class=StreamingResponse)
def download_sorted(
    workspace: Here, job_id: str, min_reliability: Annotated[float, Query(ge=0, le=1)] = 0, unknown: bool = False
) -> StreamingResponse:
    """The target in class folders. Images marked unknown are left out or, with `unknown`, get their own folder."""
    return _zip("sorted.zip", sorted_target.as_zip(workspace, job_id, min_reliability, with_unknown=unknown))


@router.post("/jobs/{job_id}/source")
def keep_as_source(workspace: Here, job_id: str, body: NewSource) -> DatasetView:
    """Keep the same images, with their predicted labels, as a new source."""
    return sorted_target.as_source(workspace, job_id, body.name, body.min_reliability)


def _zip(name: str, content: Iterator[bytes]) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return StreamingResponse(content, media_type="application/zip", headers=headers)
