"""Taking a model to a later target. People go on labelling the earlier one until the job has succeeded.

So the images that teach come along when the job is made, and the answers only when the model moves.
"""

from collections.abc import Collection, Sequence
from heapq import merge
from typing import Any

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import standing
from acclimate.core.contract.job import Labels
from acclimate.core.contract.tables import job_labels, stops_measuring
from acclimate.core.data.carrying import carried
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.tasks.datasets import datasets, snapshots
from acclimate.tasks.models import answers
from acclimate.tasks.store import holdings
from acclimate.tasks.store.columns import new_id
from acclimate.tasks.store.records import (
    AnswerRow,
    AnswerTableRow,
    DatasetRow,
    EvidenceRow,
    ImageRow,
    JobRow,
    ModelRow,
    SnapshotRow,
    VersionRow,
)
from acclimate.tasks.store.workspace import Workspace


def taught(workspace: Workspace, session: Session, model: ModelRow) -> set[str]:
    """Return the hashes of the images whose answers teach the model."""
    stood = standing(answers.given(workspace, session, model.target_id).answers, model.classes)
    return {sha256 for sha256, each in stood.items() if each.teaches}


def images_of(workspace: Workspace, session: Session, model: ModelRow, hashes: Collection[str]) -> list[ImageRecord]:
    """Find images in the model's target, or in an earlier one of which it still has a version."""
    earlier = select(EvidenceRow.target_snapshot_id).join(VersionRow).filter_by(model_id=model.id)
    rows = snapshots.rows_with(session, {model.target.snapshot_id, *session.scalars(earlier)}, hashes)
    return [ImageRecord(row.path, row.sha256, workspace.storage.place(row.sha256)) for row in rows]


def lacking(workspace: Workspace, session: Session, job: JobRow, model: ModelRow) -> list[ImageRecord]:
    """Return the images that teach the model, and that are not in the job's target."""
    wanted = taught(workspace, session, model)
    wanted -= {row.sha256 for row in snapshots.rows_with(session, [job.target_snapshot_id], wanted)}
    return images_of(workspace, session, model, wanted)


def extend(workspace: Workspace, session: Session, job: JobRow, model: ModelRow, images: Sequence[ImageRecord]) -> None:
    """Add `images` to the job's own copy of its target, which is made now if it has none."""
    later, before = session.get_one(DatasetRow, job.target_id), snapshots.load(workspace, job.target_snapshot_id)
    whole = carried(before, ImageSet(tuple(images)), dict.fromkeys(image.path for image in images))[0]
    if job.earlier is not None and later.id != model.target_id:
        own, later.snapshot_id = later, snapshots.save(session, whole)
        holdings.hold(session, own.id, [image.sha256 for image in images])
    else:
        name = f"{later.name[:150]}, with earlier answers"
        own = session.get_one(DatasetRow, datasets.add_stored(session, whole, name, "target", model))
        own.owner = own.owner or job.owner
        if later.id != model.target_id:
            _copy(session, later.id, own.id, None, ())
    added = {image.path for image in whole.images} - {image.path for image in before.images}
    job.target_id, job.target_snapshot_id = own.id, str(own.snapshot_id)
    job.earlier = sorted({*added, *(job.earlier or ())})


def labels_for(workspace: Workspace, session: Session, job: JobRow, model: ModelRow | None) -> Labels:
    """Return the labels that the job may train on, by path: its target's answers, and those to be copied to it."""
    targets = dict.fromkeys([model.target_id if model else job.target_id, job.target_id])
    given = merge(*(answers.given(workspace, session, key).answers for key in targets), key=lambda e: e.created_at)
    labels = job_labels(given, list(session.get_one(SnapshotRow, job.source_snapshot_id).classes))
    return {row.path: labels[row.sha256] for row in snapshots.rows_with(session, [job.target_snapshot_id], labels)}


def carry(workspace: Workspace, session: Session, job: JobRow, model: ModelRow) -> None:
    """Copy the model's present answers to the job's target: those for that target's images, and all that teach."""
    if model.target_id != job.target_id:
        rows = session.execute(select(ImageRow.path, ImageRow.sha256).filter_by(snapshot_id=job.target_snapshot_id))
        hashes = dict(rows.all())
        wanted = {*hashes.values(), *taught(workspace, session, model)}
        _copy(session, model.target_id, job.target_id, wanted, {hashes[path] for path in job.earlier or ()})


def _copy(session: Session, from_id: str, to_id: str, hashes: Collection[str] | None, earlier: Collection[str]) -> None:
    """Copy the answers that a target lacks, for `hashes` or for all images, with their tables and any held tables."""

    def rows(target_id: str) -> list[dict[str, Any]]:
        query = select(AnswerRow.__table__).filter_by(target_id=target_id).order_by(AnswerRow.id)
        return [{name: row[name] for name in row if name != "id"} for row in session.execute(query).mappings()]

    def identity(row: dict[str, Any]) -> tuple[Any, ...]:
        return tuple(row[name] for name in ("sha256", "draw", "created_at", "author", "seat"))

    known = set(map(identity, there := rows(to_id)))
    new = [row for row in rows(from_id) if identity(row) not in known and (hashes is None or row["sha256"] in hashes)]
    used, tables = {row["table_id"] for row in new}, dict[str | None, str]()
    for table in session.scalars(select(AnswerTableRow).filter_by(target_id=from_id)).all():
        if table.held or table.id in used:
            kept = {name: getattr(table, name) for name in ("created_at", "name", "purpose", "author", "seat", "held")}
            session.add(AnswerTableRow(id=tables.setdefault(table.id, new_id()), target_id=to_id, **kept))
    session.flush()
    for row in new:
        row["target_id"], row["table_id"] = to_id, tables.get(row["table_id"])
        row["released"] |= stops_measuring(row["sha256"], row["draw"], earlier)
    if new:  # Answers count in the order of their ids, so all are written again in that of their times.
        session.execute(delete(AnswerRow).filter_by(target_id=to_id))
        session.connection().execute(insert(AnswerRow), list(merge(there, new, key=lambda row: row["created_at"])))
