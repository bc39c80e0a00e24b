"""Deleting jobs and data sets, and getting their space back."""

import shutil

from sqlalchemy import delete, select, union

from acclimate.core.data.names import counted, quoted
from acclimate.tasks.datasets import uploads
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs.lifecycle import UNFINISHED
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import (
    BackboneRow,
    DatasetRow,
    HoldingRow,
    ImageRow,
    JobRow,
    ShardRow,
    SnapshotRow,
    TableRow,
)
from acclimate.tasks.store.workspace import Workspace

_ROWS_AT_ONCE = 10_000


def delete_job(workspace: Workspace, job_id: str) -> None:
    """With its predictions, reviews and converted models. Its children stay, and so do the target's answers."""
    with workspace.transaction() as session:
        lock_row(session, JobRow, job_id)
        job = find(session, JobRow, job_id, "job")
        if job.status in UNFINISHED:
            raise Conflict("job_unfinished", f"The job is {job.status}. Cancel it first.")
        session.execute(delete(JobRow).filter_by(parent_id=job_id, kind="convert"))
        session.delete(job)
    collect(workspace)


def delete_dataset(workspace: Workspace, dataset_id: str) -> None:
    users = select(JobRow).where((JobRow.source_id == dataset_id) | (JobRow.target_id == dataset_id))
    with uploads.locked(workspace), workspace.transaction() as session:
        lock_row(session, DatasetRow, dataset_id)
        dataset = find(session, DatasetRow, dataset_id, "data set")
        if dataset.status == "reading":
            raise Conflict("dataset_in_use", f"'{dataset.name}' is being read. Wait until that has ended.")
        if jobs := session.scalars(users.where(JobRow.kind != "convert").order_by(JobRow.created_at)).all():
            names = quoted([job.title for job in jobs])
            message = f"'{dataset.name}' belongs to {counted(len(jobs), 'job')}: {names}. Delete its jobs first."
            raise Conflict("dataset_in_use", message)
        session.delete(dataset)
    uploads.clear(workspace, dataset_id)
    collect(workspace)


@viewers.unrestricted()
def collect(workspace: Workspace) -> None:
    """Remove what no record needs any more. Whatever a crash leaves of that, the next call finds."""
    owners = union(*(select(table.id) for table in (DatasetRow, JobRow, TableRow, BackboneRow, ShardRow)))
    references = (DatasetRow.scanned_id, DatasetRow.snapshot_id, JobRow.source_snapshot_id, JobRow.target_snapshot_id)
    used = union(*(select(column).where(column.is_not(None)) for column in references))
    folders = list(workspace.scratch.glob("*-*"))  # before the query, so that none belongs to a later attempt
    with workspace.transaction() as session:
        unused = session.execute(select(SnapshotRow.id, SnapshotRow.images).where(SnapshotRow.id.not_in(used))).all()
        gone = session.scalars(select(HoldingRow.owner_id).distinct().where(HoldingRow.owner_id.not_in(owners))).all()
        running = set(session.scalars(select(JobRow.id).filter_by(status="running")))
    for snapshot_id, images in unused:
        _delete_snapshot(workspace, snapshot_id, images)
    for owner_id in gone:
        holdings.release(workspace, owner_id)
    for folder in folders:
        if folder.name.partition("-")[0] not in running:
            shutil.rmtree(folder, ignore_errors=True)


def _delete_snapshot(workspace: Workspace, snapshot_id: str, images: int) -> None:
    """In parts, since a million rows at once would lock SQLite for longer than others wait."""
    for first in reversed(range(_ROWS_AT_ONCE, images, _ROWS_AT_ONCE)):
        with workspace.transaction() as session:
            session.execute(delete(ImageRow).filter_by(snapshot_id=snapshot_id).where(ImageRow.position >= first))
    with workspace.transaction() as session:
        session.execute(delete(SnapshotRow).filter_by(id=snapshot_id))
