"""Looking at data sets, and correcting how a source was read.

    receiving → reading     its upload is finished
    reading   → ready
    reading   → receiving   it could not be read; `error` says why, and it can be finished again
    reading   → ambiguous   a source's images were read, but not their classes
    ambiguous → ready       by a correction

Only a data set that is ready can be used.
"""

from collections.abc import Iterable
from contextlib import nullcontext
from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.classes import named_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.check import DataCheck, check_data
from acclimate.core.data.imageset import ImageSet, Skipped
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.layouts.reading import Layout, Reading
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import label_tables, snapshots
from acclimate.tasks.datasets.snapshots import ImageView
from acclimate.tasks.errors import Conflict, Problem
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.queries import PAGE_SIZE, Page, find, page_of
from acclimate.tasks.store.records import DatasetKind, DatasetRow, DatasetStatus, ImageRow, Owned
from acclimate.tasks.store.workspace import Workspace

LONGEST_NAME = 200


class DatasetView(BaseModel):
    id: str
    name: str
    project_id: str
    owner: str | None
    kind: DatasetKind
    status: DatasetStatus
    progress: float
    """Of reading, from 0 to 1."""
    error: Problem | None
    reading: Reading | None
    table_id: str | None
    created_at: datetime
    images: int
    classes: dict[str, int]
    """Images in each class of a source."""


def checked_name(name: str) -> str:
    if not name.strip() or len(name) > LONGEST_NAME or any(letter < " " for letter in name):
        raise AcclimateError("bad_name", f"A name is one line of at most {LONGEST_NAME} characters.")
    return name.strip()


def add_stored(session: Session, images: ImageSet, name: str, kind: DatasetKind, *origins: Owned) -> str:
    """Add a ready data set of images that `origins` already hold, in their project, and return its id.

    The caller must confirm, within `session`, that `origins` still exist.
    """
    project_id = viewers.project_for(*origins)
    dataset = DatasetRow(name=checked_name(name), kind=kind, status="ready", progress=1, project_id=project_id)
    dataset.snapshot_id = snapshots.save(session, images)
    session.add(dataset)
    session.flush()
    holdings.hold(session, dataset.id, [image.sha256 for image in images.images])
    return dataset.id


def add_class_names(workspace: Workspace, names: Iterable[str], beside_id: str | None = None) -> DatasetView:
    """Add the source of a model that has no labelled images. It goes into the project of the data set `beside_id`."""
    source = named_source(names)
    with workspace.transaction() as session:
        beside = [find(session, DatasetRow, beside_id, "data set")] if beside_id else []
        dataset_id = add_stored(session, source, "Class names", "source", *beside)
    return get(workspace, dataset_id)


def add_images(workspace: Workspace, images: ImageSet, name: str, kind: DatasetKind) -> DatasetView:
    """Store images that were read on this machine, and return them as a ready data set."""
    dataset = DatasetRow(name=checked_name(name), kind=kind)
    with workspace.transaction() as session:
        session.add(dataset)
    holdings.store(workspace, dataset.id, {image.sha256: image.file for image in images.images})
    with workspace.transaction() as session:  # only now may a job use it
        session.add(dataset)
        dataset.snapshot_id, dataset.status, dataset.progress = snapshots.save(session, images), "ready", 1
    return get(workspace, dataset.id)


def get(workspace: Workspace, dataset_id: str) -> DatasetView:
    return _view(_row(workspace, dataset_id))


def rename(workspace: Workspace, dataset_id: str, name: str) -> DatasetView:
    with workspace.transaction() as session:
        find(session, DatasetRow, dataset_id, "data set").name = checked_name(name)
    return get(workspace, dataset_id)


def browse(
    workspace: Workspace,
    *,
    kind: DatasetKind | None = None,
    status: DatasetStatus | None = None,
    offset: int = 0,
    limit: int | None = PAGE_SIZE,
) -> Page[DatasetView]:
    """List the data sets, newest first."""
    filters = {key: value for key, value in {"kind": kind, "status": status}.items() if value}
    query = select(DatasetRow).filter_by(**filters).order_by(DatasetRow.created_at.desc())
    with workspace.transaction() as session:
        return page_of(session, query, _view, offset, limit)


def images(
    workspace: Workspace, dataset_id: str, *, label: str | None = None, offset: int = 0, limit: int = PAGE_SIZE
) -> Page[ImageView]:
    """List a data set's images in the order of their paths. Those of an ambiguous source have no labels."""
    dataset = _row(workspace, dataset_id)
    query = select(ImageRow).filter_by(snapshot_id=dataset.snapshot_id or dataset.scanned_id)
    if label is not None:
        query = query.filter_by(label=label)
    with workspace.transaction() as session:
        return page_of(session, query.order_by(ImageRow.position), ImageView.model_validate, offset, limit)


def skipped(workspace: Workspace, dataset_id: str) -> list[Skipped]:
    with workspace.transaction() as session:
        snapshot = find(session, DatasetRow, dataset_id, "data set").snapshot
        return list(snapshot.skipped) if snapshot else []


def check(
    workspace: Workspace, source_id: str, target_id: str | None = None, config: JobConfig | None = None
) -> DataCheck:
    config = config or JobConfig()
    source = snapshots.load(workspace, ready_snapshot_id(workspace, source_id, "source"))
    target = snapshots.load(workspace, ready_snapshot_id(workspace, target_id, "target")) if target_id else None
    return check_data(source, target, get(workspace, source_id).reading, config.image_size, config.decoding)


def correct(
    workspace: Workspace, dataset_id: str, layout: Layout | None = None, table_id: str | None = None
) -> DatasetView:
    """Label a source again by a new layout or table. A failure changes nothing; existing jobs keep the old labels."""
    scanned_id, status = (row := _row(workspace, dataset_id)).scanned_id, row.status
    if scanned_id is None or status in ("receiving", "reading"):
        raise Conflict("no_layout", "Only an uploaded source whose images have been read has a layout to correct.")
    labelled, reading = label(workspace, snapshots.load(workspace, scanned_id), layout, table_id)
    with workspace.transaction() as session:
        dataset = session.get_one(DatasetRow, dataset_id)
        dataset.snapshot_id = snapshots.save(session, labelled)
        dataset.status, dataset.error, dataset.reading, dataset.table_id = "ready", None, reading, table_id
    return get(workspace, dataset_id)


def try_table(workspace: Workspace, dataset_id: str, table_id: str) -> AcclimateError | None:
    """Return the error that labelling a source from this table alone would raise, or None if there is none."""
    try:
        if scanned_id := _row(workspace, dataset_id).scanned_id:
            label(workspace, snapshots.load(workspace, scanned_id), None, table_id)
    except AcclimateError as error:
        return error
    return None


def label(
    workspace: Workspace, scanned: ImageSet, layout: Layout | None, table_id: str | None
) -> tuple[ImageSet, Reading]:
    with label_tables.opened(workspace, table_id) if table_id else nullcontext() as table:
        return label_source(scanned, layout or Layout(), table, workspace.limits)


def ready_snapshot_id(workspace: Workspace, dataset_id: str, kind: DatasetKind) -> str:
    dataset = _row(workspace, dataset_id)
    if dataset.kind != kind:
        raise AcclimateError("wrong_kind", f"'{dataset.name}' is a {dataset.kind}, but a {kind} is needed here.")
    if dataset.snapshot_id is None:
        cause = dataset.error.message if dataset.error else "Finish its upload, and wait until it has been read."
        raise Conflict("dataset_not_ready", f"'{dataset.name}' cannot be used yet. {cause}")
    return dataset.snapshot_id


def _row(workspace: Workspace, dataset_id: str) -> DatasetRow:
    with workspace.transaction() as session:
        return find(session, DatasetRow, dataset_id, "data set")


def _view(dataset: DatasetRow) -> DatasetView:
    snapshot = dataset.snapshot
    counts = {"images": snapshot.images, "classes": snapshot.classes} if snapshot else {"images": 0, "classes": {}}
    return DatasetView.model_validate(vars(dataset) | counts)
