"""Recording what a job left: all of it in one transaction, or none of it."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from tenacity import retry, retry_if_exception_type

from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.classes import with_source
from acclimate.core.contract.tables import job_answers
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.arrivals import left_behind
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import Evidence
from acclimate.tasks.errors import Damaged
from acclimate.tasks.jobs.lifecycle import Attempt, move
from acclimate.tasks.models import answers, arrivals, drafts, moving, versions
from acclimate.tasks.store import holdings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import lock_row
from acclimate.tasks.store.records import DatasetRow, EvidenceRow, HoldingRow, JobRow, ModelRow
from acclimate.tasks.store.workspace import Workspace

MOST_ROUNDS = 3
"""The most reruns of a job for answers that came meanwhile. With no limit, constant teaching would keep it running."""


class _JoinedMeanwhile(Exception):
    """The model's evidence changed between reading it and locking the model."""


@retry(retry=retry_if_exception_type(_JoinedMeanwhile))
def publish(attempt: Attempt, folder: Path) -> bool:
    """Record a job's result. An adapting job gives its model the evidence, and a version with the job's id.

    Return False if the job is queued again instead, because its target lacks images that now teach the model.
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
        before, behind = _left_behind(workspace, job, draft.evidence)
    with workspace.transaction() as session:
        lock(session)  # before the job's row, as a deletion takes them
        attempt.renew(session)
        if draft:
            answers.locked_target(session, job.model_id)
            lock_row(session, DatasetRow, job.target_id)
            model, job = versions.locked(session, job.model_id), session.get_one(JobRow, job_id)
            if model.evidence_id != before:
                raise _JoinedMeanwhile
            rejoin = {each.image.sha256 for each in behind}
            images = [each for each in moving.lacking(workspace, session, job, model) if each.sha256 not in rejoin]
            if job.rounds < MOST_ROUNDS and images:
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
            arrivals.keep(session, model.id, behind)
            version.evidence_id, version.name = evidence.id, job.name
            versions.add(session, model, version)
            move(session, job_id, "succeeded", device=draft.evidence.facts.report.device)
        else:
            move(session, job_id, "succeeded", files=made)
        held = set(session.scalars(select(HoldingRow.sha256).filter_by(owner_id=job_id)))
    with suppress(AcclimateError):  # at the latest, they go with the job
        holdings.release(workspace, job_id, held - {*kept.values(), *job.inputs.values()})
    return True


def publish_first_look(attempt: Attempt, folder: Path) -> None:
    """Give a model that has no draft yet the evidence in `folder`, until the job's own takes its place."""
    attempt.heartbeat()
    made = holdings.store_named(attempt.workspace, attempt.job_id, {file.name: file for file in folder.iterdir()})
    with attempt.workspace.transaction() as session:
        lock(session)
        attempt.renew(session)
        job = session.get_one(JobRow, attempt.job_id)
        if not (model := versions.locked(session, job.model_id)).evidence_id:
            session.add(evidence := EvidenceRow(files=made, **job.adaptation()))
            session.flush()
            holdings.hold(session, evidence.id, made.values())
            model.evidence_id = evidence.id


def _left_behind(workspace: Workspace, job: JobRow, evidence: Evidence) -> tuple[str | None, list[Newcomer]]:
    """Return the id of the model's evidence, and the images that joined it during the job, which must join again."""
    with workspace.transaction() as session:
        model = session.get_one(ModelRow, job.model_id)
    if model.evidence_id and model.target_id == job.target_id:
        with suppress(Damaged):  # the target has them, so the next job takes them in
            return model.evidence_id, left_behind(drafts.evidence_of(workspace, model.id), evidence)
    return model.evidence_id, []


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
    classes = with_source(model.classes, _source_names(evidence))
    return learn(evidence, classes, given, model.goal, model.tries, model.milliseconds)


def _source_names(evidence: Evidence) -> list[str]:
    return [each.name for each in evidence.facts.report.classes]
