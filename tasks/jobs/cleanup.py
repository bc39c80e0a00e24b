"""Deleting models, jobs and data sets, and getting their space back."""

import shutil
from typing import get_args

from sqlalchemy import ColumnElement, delete, exists, select, union, update
from sqlalchemy.orm import Session

from acclimate.core.data.names import counted, quoted
from acclimate.tasks.datasets import uploads
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.jobs.lifecycle import UNFINISHED
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import (
    AnswerRow,
    BatchRow,
    DatasetKind,
    DatasetRow,
    EvidenceRow,
    HoldingRow,
    ImageRow,
    JobRow,
    ModelRow,
    Owned,
    ShardRow,
    SnapshotRow,
    TableRow,
    VersionRow,
)
from acclimate.tasks.store.records.answers import KEPT_FOR
from acclimate.tasks.store.workspace import Workspace

_ROWS_AT_ONCE = 10_000
_KINDS = get_args(DatasetKind)


def delete_job(workspace: Workspace, job_id: str) -> None:
    """Delete a job and its version. If the model has no others, delete it too, unless someone is labelling it."""
    with workspace.transaction() as session:
        lock(session)
        lock_row(session, JobRow, job_id)
        rows = jobs.records(session, job_id)
        lock_row(session, ModelRow, rows[0].model_id)
        model = session.get_one(ModelRow, rows[0].model_id, populate_existing=True)
        if isinstance(rows[0], JobRow) and rows[0].status in UNFINISHED:
            raise Conflict("job_unfinished", f"The job is {rows[0].status}. Cancel it first.")
        if model.live_version == job_id:
            raise Conflict("version_is_live", "This version is live. Let another one go live first.")
        for row in rows:
            session.delete(row)
        model.earlier_live = [each for each in model.earlier_live or () if each != job_id]
        model.checked_version = None if model.checked_version == job_id else model.checked_version
        if not _is_being_labelled(session, model):
            session.execute(delete(ModelRow).filter_by(id=model.id).where(~_has(JobRow), ~_has(VersionRow)))
    collect(workspace)


def delete_model(workspace: Workspace, model_id: str) -> None:
    """Delete a model with its jobs and versions. The target keeps its answers."""
    with workspace.transaction() as session:
        lock(session)
        model = find(session, ModelRow, model_id, "model")
        viewers.require_own(model.owner)
        if session.scalar(
            select(JobRow.id).filter_by(model_id=model_id, joins=False).where(JobRow.status.in_(UNFINISHED))
        ):
            raise Conflict("job_unfinished", f"A job of '{model.name}' has not ended. Cancel it first.")
        session.delete(model)
    collect(workspace)


def delete_dataset(workspace: Workspace, dataset_id: str) -> None:
    """Delete a data set, with the tables last read for it and any model of it that has no job or version left."""

    def uses(table: type[JobRow | EvidenceRow | ModelRow]) -> ColumnElement[bool]:
        return (table.source_id == dataset_id) | (table.target_id == dataset_id)

    of_jobs, of_versions = select(JobRow.model_id), select(VersionRow.model_id).join(EvidenceRow)
    users = union(of_jobs.where(uses(JobRow)), of_versions.where(uses(EvidenceRow)))
    needs_it = ModelRow.id.in_(users) | (uses(ModelRow) & (_has(JobRow) | _has(VersionRow)))
    with uploads.locked(workspace), workspace.transaction() as session:
        lock(session)
        lock_row(session, DatasetRow, dataset_id)
        dataset = find(session, DatasetRow, dataset_id, "data set")
        viewers.require_own(dataset.owner)
        if dataset.status == "reading":
            raise Conflict("dataset_in_use", f"'{dataset.name}' is being read. Wait until that has ended.")
        if names := session.scalars(select(ModelRow.name).where(needs_it).order_by(ModelRow.created_at)).all():
            message = f"'{dataset.name}' belongs to {counted(len(names), 'model')}: {quoted(names)}."
            raise Conflict("dataset_in_use", f"{message} Delete the models first, or all of their jobs and versions.")
        session.execute(delete(ModelRow).where(uses(ModelRow)))
        _delete_unused_evidence(session)
        session.execute(update(TableRow).filter_by(id=dataset.table_id).values(used_with=dataset_id))
        session.delete(dataset)
        is_needed = exists().where(DatasetRow.table_id == TableRow.id)
        with viewers.unrestricted():
            session.execute(delete(TableRow).filter_by(used_with=dataset_id).where(~is_needed))
    uploads.clear(workspace, dataset_id)
    collect(workspace)


@viewers.unrestricted()
def collect(workspace: Workspace) -> None:
    """Delete the evidence, snapshots and files that no record needs. After a crash, the next call finishes this."""
    owners = union(select(ShardRow.id), *(select(table.id) for table in Owned.__subclasses__()))
    references = [DatasetRow.scanned_id, DatasetRow.snapshot_id]
    references += [getattr(table, f"{kind}_snapshot_id") for table in (JobRow, EvidenceRow) for kind in _KINDS]
    used = union(*(select(column).where(column.is_not(None)) for column in references))
    folders = list(workspace.scratch.glob("*-*"))  # before the query, so that none belongs to a later attempt
    with workspace.transaction() as session:
        lock(session)
        _delete_unused_evidence(session)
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


def _is_being_labelled(session: Session, model: ModelRow) -> bool:
    """Return whether someone was recently dealt an image that still has no answer."""
    recent = select(BatchRow.images).filter_by(model_id=model.id).where(BatchRow.used_at > now() - KEPT_FOR)
    dealt = {sha256 for images in session.scalars(recent) for sha256, draw in images.items() if draw != "skipped"}
    answered = select(AnswerRow.sha256).filter_by(target_id=model.target_id).where(AnswerRow.sha256.in_(dealt))
    return not dealt <= set(session.scalars(answered))


def _has(table: type[JobRow | VersionRow]) -> ColumnElement[bool]:
    return exists().where(table.model_id == ModelRow.id, *([~JobRow.joins] if table is JobRow else []))


def _delete_unused_evidence(session: Session) -> None:
    users = ModelRow.evidence_id, VersionRow.evidence_id, VersionRow.later_evidence_id
    unused = (~exists().where(column == EvidenceRow.id) for column in users)
    session.execute(delete(EvidenceRow).where(*unused))


def _delete_snapshot(workspace: Workspace, snapshot_id: str, images: int) -> None:
    """Delete a snapshot in batches, since a million rows at once would lock SQLite for longer than others wait."""
    for first in reversed(range(_ROWS_AT_ONCE, images, _ROWS_AT_ONCE)):
        with workspace.transaction() as session:
            session.execute(delete(ImageRow).filter_by(snapshot_id=snapshot_id).where(ImageRow.position >= first))
    with workspace.transaction() as session:
        session.execute(delete(SnapshotRow).filter_by(id=snapshot_id))
