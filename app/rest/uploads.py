"""Sending images, label tables and weights."""

from typing import Annotated

from fastapi import Form, UploadFile
from pydantic import Field, TypeAdapter

from acclimate.app.access.routing import Body, Here, new_router
from acclimate.core.data.layouts.reading import Layout
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import announcing, ingest, label_tables, uploads
from acclimate.tasks.datasets.datasets import DatasetView
from acclimate.tasks.jobs import backbones
from acclimate.tasks.store.records import DatasetKind

router = new_router("uploads", takes_uploads=True)

_PATHS = TypeAdapter(list[str])


class NewUpload(Body):
    name: str
    kind: DatasetKind
    extends: str | None = Field(None, description="The id of a data set whose files the new one starts with.")


class Announcement(Body):
    sizes: dict[str, Annotated[int, Field(ge=0)]] = Field(description="Each file's bytes, by its path.")
    name: str | None = Field(None, description="For the data set, if these files replace all the others.")


class Finish(Body):
    encoding: str | None = Field(None, description="Of tables and of names in a zip that are not UTF-8, such as cp932.")
    layout: Layout | None = None
    table_id: str | None = None


@router.post("/datasets")
def create_dataset(
    workspace: Here,
    file: UploadFile,
    name: Annotated[str, Form()],
    kind: Annotated[DatasetKind, Form()],
    encoding: Annotated[str | None, Form()] = None,
    table_id: Annotated[str | None, Form()] = None,
) -> DatasetView:
    """Make a data set from one archive. The response comes once the archive has been read."""
    return ingest.add_archive(workspace, file.file, file.filename or name, name, kind, encoding, table_id)


@router.post("/uploads")
def begin_upload(workspace: Here, body: NewUpload) -> DatasetView:
    """Begin a data set that arrives in several requests. The upload's id is the data set's."""
    return uploads.begin(workspace, body.name, body.kind, body.extends)


@router.post("/uploads/{dataset_id}/announce", status_code=204)
def announce_files(workspace: Here, dataset_id: str, body: Announcement) -> None:
    """Optionally name the files that come next. They replace what is left of a broken or unreadable upload."""
    announcing.announce(workspace, dataset_id, body.sizes, body.name)


@router.post("/uploads/{dataset_id}/files", status_code=204)
def send_files(workspace: Here, dataset_id: str, paths: Annotated[str, Form()], files: list[UploadFile]) -> None:
    """Send up to 1,000 whole files. `paths` is a JSON list with each one's relative path."""
    try:
        pairs = list(zip(_PATHS.validate_json(paths), (file.file for file in files), strict=True))
    except ValueError:
        raise AcclimateError("invalid_request", "paths must be a JSON list with one path for each file.") from None
    uploads.receive(workspace, dataset_id, [uploads.Piece(*pair) for pair in pairs])


@router.post("/uploads/{dataset_id}/chunks", status_code=204)
def send_chunk(
    workspace: Here,
    dataset_id: str,
    path: Annotated[str, Form()],
    size: Annotated[int, Form(ge=0)],
    offset: Annotated[int, Form(ge=0)],
    file: UploadFile,
) -> None:
    """Send the bytes from `offset` on of a large file, which has `size` bytes in all."""
    uploads.receive(workspace, dataset_id, [uploads.Piece(path, file.file, offset, size)])


@router.get("/uploads/{dataset_id}/files")
def list_arrived(workspace: Here, dataset_id: str) -> list[uploads.Part]:
    return uploads.arrived(workspace, dataset_id)


@router.delete("/uploads/{dataset_id}/files", status_code=204)
def withdraw_file(workspace: Here, dataset_id: str, path: str) -> None:
    uploads.withdraw(workspace, dataset_id, path)


@router.post("/uploads/{dataset_id}/finish", status_code=202)
def finish_upload(workspace: Here, dataset_id: str, body: Finish | None = None) -> DatasetView:
    """Start reading the images. Follow it with `GET /datasets/{id}`."""
    return ingest.finish(workspace, dataset_id, **dict(body or Finish()))


@router.delete("/uploads/{dataset_id}", status_code=204)
def discard_upload(workspace: Here, dataset_id: str) -> None:
    uploads.discard(workspace, dataset_id)


@router.post("/tables")
def create_table(workspace: Here, file: UploadFile) -> label_tables.TableView:
    """Send a table of images and their classes, to name by its id later."""
    return label_tables.add(workspace, file.file, file.filename or "labels.csv")


@router.post("/backbones")
def create_backbone(
    workspace: Here,
    files: list[UploadFile],
    architecture: Annotated[str | None, Form()] = None,
    mean: Annotated[str | None, Form()] = None,
    std: Annotated[str | None, Form()] = None,
) -> backbones.BackboneView:
    """Send `model.safetensors` (or its shards and their index), `config.json` and any `preprocessor_config.json`.

    Or send one state dict, with its `architecture` in timm and any `mean` and `std` that it was trained with.
    """
    return backbones.add(workspace, {file.filename or "": file.file for file in files}, architecture, mean, std)


@router.delete("/backbones/{backbone_id}", status_code=204)
def delete_backbone(workspace: Here, backbone_id: str) -> None:
    backbones.remove(workspace, backbone_id)
