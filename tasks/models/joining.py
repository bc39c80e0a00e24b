"""The job that joins waiting images to a model's evidence: when it starts, what it gets, and recording its result."""

from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import delete, exists, select, update

from acclimate.core.contract.arrivals import UPLOADED, Newcomer
from acclimate.core.data.carrying import with_later
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import snapshots
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.jobs.lifecycle import Attempt, move
from acclimate.tasks.models import answers, arrivals, upgrading, versions
from acclimate.tasks.store import holdings
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import (
    DatasetRow,
    EvidenceRow,
    JobRow,
    LaterImageRow,
    ModelRow,
    SnapshotRow,
    VersionRow,
)
from acclimate.tasks.store.workspace import Workspace

IMAGES_A_SECOND = 100
"""Joining rewrites a model's features, so images from servers wait one second for every so many that the model has."""
_IDS_AT_ONCE = 10_000


class Joining(NamedTuple):
    evidence: EvidenceRow
    files: dict[str, str]
    """The evidence's hashes by name."""
    newcomers: dict[int, Newcomer]


def start_due(workspace: Workspace) -> None:
    """Queue a job for each model whose images have waited long enough. One that failed waits for a user."""
    has_job = exists().where(JobRow.model_id == ModelRow.id, JobRow.joins)
    query = select(ModelRow.id, EvidenceRow.created_at, SnapshotRow.images).join_from(ModelRow, EvidenceRow)
    query = query.join(SnapshotRow, SnapshotRow.id == EvidenceRow.target_snapshot_id)
    with workspace.transaction() as session:
        found = session.execute(query.where(exists().where(LaterImageRow.model_id == ModelRow.id), ~has_job)).all()
    for model_id, made_at, images in found:
        if now() - made_at > timedelta(seconds=images / IMAGES_A_SECOND):
            with workspace.transaction() as session:
                lock(session)
                job_id = arrivals.start(session, versions.locked(session, model_id))
            workspace.broker.send(job_id, gpu=False)


def inputs(workspace: Workspace, model_id: str) -> Joining:
    with workspace.transaction() as session:
        row = session.get_one(EvidenceRow, session.get_one(ModelRow, model_id).evidence_id)
        newcomers = arrivals.waiting_for(workspace, session, model_id)
    return Joining(row, upgrading.evidence_files(workspace, row, with_features=True), newcomers)


def publish(attempt: Attempt, joining: Joining, folder: Path) -> bool:
    """Make the enlarged evidence the model's, and delete the job's record.

    Return False if the job is queued again instead, because the model was adapted meanwhile.
    """
    workspace, earlier, ids = attempt.workspace, joining.evidence, list(joining.newcomers)
    images = [each.image for each in joining.newcomers.values()]
    hashes = [each.sha256 for each in images]
    with attempt.transaction() as session:
        model_id = session.get_one(JobRow, attempt.job_id).model_id
    with suppress(AcclimateError):  # Only now, since requests may have been reading what the last one left unused.
        cleanup.collect(workspace)
    made = holdings.store_named(workspace, attempt.job_id, {file.name: file for file in folder.iterdir()})
    with workspace.transaction() as session:
        lock(session)
        attempt.renew(session)
        target = session.get_one(DatasetRow, answers.locked_target(session, model_id))
        if (model := versions.locked(session, model_id)).evidence_id != earlier.id:
            move(session, attempt.job_id, "queued", progress=0)
            return False
        # The target has further images if another model shares it.
        snapshot_ids = {earlier.target_snapshot_id, str(target.snapshot_id)}
        larger = {
            key: snapshots.save(session, with_later(snapshots.load(workspace, key), images)) for key in snapshot_ids
        }
        evidence = EvidenceRow(files=joining.files | made, **earlier.adaptation())
        evidence.target_snapshot_id, target.snapshot_id = (
            larger[earlier.target_snapshot_id],
            larger[str(target.snapshot_id)],
        )
        session.add(evidence)
        session.flush()
        holdings.hold(session, evidence.id, evidence.files.values())
        holdings.hold(session, target.id, hashes)
        model.evidence_id = evidence.id
        extends = (VersionRow.evidence_id == earlier.id) | (VersionRow.later_evidence_id == earlier.id)
        session.execute(update(VersionRow).where(extends).values(later_evidence_id=evidence.id))
        for first in range(0, len(ids), _IDS_AT_ONCE):
            session.execute(delete(LaterImageRow).where(LaterImageRow.id.in_(ids[first : first + _IDS_AT_ONCE])))
        session.execute(delete(JobRow).filter_by(id=attempt.job_id))
        if session.scalar(
            select(LaterImageRow.id).filter_by(model_id=model_id).where(LaterImageRow.reason.in_(UPLOADED))
        ):
            arrivals.start(session, model)
    with suppress(AcclimateError):  # at the latest, they go with the model
        holdings.release(workspace, model_id, hashes)
    return True
