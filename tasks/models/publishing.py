"""Recording what a job left: all of it in one transaction, or none of it."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select

from acclimate.core.contract.classes import with_source
from acclimate.core.contract.tables import job_answers
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import Evidence
from acclimate.tasks.jobs.lifecycle import Attempt, move
from acclimate.tasks.models import answers, moving, versions
from acclimate.tasks.store import holdings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import lock_row
from acclimate.tasks.store.records import DatasetRow, EvidenceRow, HoldingRow, JobRow

MOST_ROUNDS = 3
"""A job runs again only so often for answers that came meanwhile, or a model that is always taught would never move."""


def publish(attempt: Attempt, folder: Path) -> bool:
    """An adapting job's evidence becomes its model's, and its result is a version with the job's id.

    It returns False if the job is queued again instead, since its target lacks images that now teach the model.
    """
    workspace, job_id = attempt.workspace, attempt.job_id
    with attempt.transaction() as session:  # a worker that wakes too late stores nothing
        job = session.get_one(JobRow, job_id)
    draft = None if job.precision else _result(attempt, Evidence(folder.joinpath))
    # Stored files are invisible until a record names them.
    made = kept = holdings.store_named(workspace, job_id, {file.name: file for file in folder.iterdir()})
    if draft:
        with versions.written(workspace, draft) as files:
            kept = holdings.store_named(workspace, job_id, files)
        version = versions.row_of(draft, kept, id=job_id, owner=job.owner)
    with workspace.transaction() as session:
        lock(session)  # before the job's row, as a deletion takes them
        attempt.renew(session)
        if draft:
            answers.locked_target(session, job.model_id)
            lock_row(session, DatasetRow, job.target_id)
            model, job = versions.locked(session, job.model_id), session.get_one(JobRow, job_id)
            if job.rounds < MOST_ROUNDS and (images := moving.lacking(workspace, session, job, model)):
                moving.extend(workspace, session, job, model, images)
                labels = moving.labels_for(workspace, session, job, model)
                job.target_labels = {path: label for path, label in labels.items() if path not in job.eval_labels}
                stage = "Waiting to take in the images that were answered meanwhile"
                move(session, job_id, "queued", rounds=job.rounds + 1, stage=stage, progress=0, checkpoints={})
                return False
            moving.carry(workspace, session, job, model)
            session.add(evidence := EvidenceRow(files=made, **job.adaptation()))
            session.flush()
            holdings.hold(session, evidence.id, made.values())
            model.classes = with_source(model.classes, _source_names(draft.evidence))
            model.evidence_id, model.source_id, model.target_id = evidence.id, job.source_id, job.target_id
            model.checked_version = None
            version.evidence_id, version.name = evidence.id, job.name
            versions.add(session, model, version)
            move(session, job_id, "succeeded", device=draft.evidence.facts.report.device)
        else:
            move(session, job_id, "succeeded", files=made)
        held = set(session.scalars(select(HoldingRow.sha256).filter_by(owner_id=job_id)))
    with suppress(AcclimateError):  # at the latest, they go with the job
        holdings.release(workspace, job_id, held - {*kept.values(), *job.inputs.values()})
    return True


def _result(attempt: Attempt, evidence: Evidence) -> Draft:
    with attempt.transaction() as session:
        job = session.get_one(JobRow, attempt.job_id)
        model, tables = job.model, (job.target_labels, job.eval_labels)
        lock_row(session, DatasetRow, job.target_id)
        moving.carry(attempt.workspace, session, job, model)
        given = answers.given(attempt.workspace, session, job.target_id).answers
        session.expunge_all()
        session.rollback()  # The answers are carried for good only when the model moves.
    if not job.use_answers:
        hashes = dict(zip(evidence.paths.to_pylist(), map(bytes.decode, evidence.hashes), strict=True))
        training, scoring = ({hashes[path]: label for path, label in table.items()} for table in tables)
        given = job_answers(training, scoring, job.created_at)
    return learn(evidence, with_source(model.classes, _source_names(evidence)), given, model.goal, model.tries)


def _source_names(evidence: Evidence) -> list[str]:
    return [each.name for each in evidence.facts.report.classes]
