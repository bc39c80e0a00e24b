"""Looking at data sets, correcting how one was read, and deleting one."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import FileResponse
from pydantic import ValidationError

from acclimate.app.access.routing import Body, Here, Limit, Offset, new_router
from acclimate.core.data.check import DataCheck
from acclimate.core.data.images.decoding import Band, Decoding, Pages
from acclimate.core.data.imageset import Skipped
from acclimate.core.data.layouts.reading import Layout
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, label_tables, thumbnails
from acclimate.tasks.datasets.datasets import DatasetView
from acclimate.tasks.datasets.snapshots import ImageView
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.store.queries import PAGE_SIZE, Page
from acclimate.tasks.store.records import DatasetKind, DatasetStatus

router = new_router("data sets")


class ClassNames(Body):
    classes: list[str]


class NewName(Body):
    name: str


class Correction(Body):
    layout: Layout | None = None
    table_id: str | None = None


@router.get("/datasets")
def list_datasets(
    workspace: Here,
    kind: DatasetKind | None = None,
    status: DatasetStatus | None = None,
    offset: Offset = 0,
    limit: Limit = PAGE_SIZE,
) -> Page[DatasetView]:
    return datasets.browse(workspace, kind=kind, status=status, offset=offset, limit=limit)


@router.get("/datasets/{dataset_id}")
def get_dataset(workspace: Here, dataset_id: str) -> DatasetView:
    return datasets.get(workspace, dataset_id)


@router.patch("/datasets/{dataset_id}")
def rename_dataset(workspace: Here, dataset_id: str, body: NewName) -> DatasetView:
    return datasets.rename(workspace, dataset_id, body.name)


@router.delete("/datasets/{dataset_id}", status_code=204)
def delete_dataset(workspace: Here, dataset_id: str) -> None:
    """Delete a data set that no job or version uses."""
    cleanup.delete_dataset(workspace, dataset_id)


@router.get("/datasets/{dataset_id}/images")
def list_images(
    workspace: Here, dataset_id: str, label: str | None = None, offset: Offset = 0, limit: Limit = PAGE_SIZE
) -> Page[ImageView]:
    return datasets.images(workspace, dataset_id, label=label, offset=offset, limit=limit)


@router.get("/datasets/{dataset_id}/skipped")
def list_skipped(workspace: Here, dataset_id: str) -> list[Skipped]:
    return datasets.skipped(workspace, dataset_id)


@router.put("/datasets/{dataset_id}/layout")
def correct_layout(workspace: Here, dataset_id: str, body: Correction) -> DatasetView:
    """Label a source's images again, by another layout or table. Existing jobs keep the old labels."""
    return datasets.correct(workspace, dataset_id, body.layout, body.table_id)


@router.get("/tables")
def list_tables(workspace: Here) -> list[label_tables.TableView]:
    return label_tables.browse(workspace)


@router.delete("/tables/{table_id}", status_code=204)
def delete_table(workspace: Here, table_id: str) -> None:
    """Delete an uploaded table or present model. What was read from it stays."""
    label_tables.remove(workspace, table_id)


@router.get("/data-check")
def check_data(workspace: Here, source_id: str, target_id: str) -> DataCheck:
    return datasets.check(workspace, source_id, target_id)


@router.get("/thumbnails/{sha256}", response_class=FileResponse)
def get_thumbnail(
    workspace: Here,
    sha256: str,
    size: thumbnails.Size = "small",
    bands: Annotated[list[Band] | None, Query(max_length=3)] = None,
    pages: Pages = "all",
    colour_profiles: bool = True,
    scale: Annotated[list[str] | None, Query(max_length=4)] = None,
) -> FileResponse:
    """Get a JPEG thumbnail. `bands`, `pages`, `colour_profiles` and `scale` are as in a job's `decoding`."""
    given = {"bands": bands or None, "pages": pages, "colour_profiles": colour_profiles}
    try:
        decoding = Decoding.model_validate(given | {"scale": ",".join(scale or ["set"])})
    except ValidationError:
        raise AcclimateError("invalid_request", "scale must be set, image, or two values such as 0,4095.") from None
    file = thumbnails.thumbnail(workspace, sha256, size, decoding)
    return FileResponse(file, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=86400"})


@router.post("/class-names")
def add_class_names(workspace: Here, body: ClassNames) -> DatasetView:
    """Add a source with no images, for a model that starts from the names of its classes."""
    return datasets.add_class_names(workspace, body.classes)
