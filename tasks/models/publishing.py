"""Recording what a job left: all of it in one transaction, or none of it."""

from contextlib import suppress
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.classes import with_source
from acclimate.core.contract.tables import job_answers
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft, learn
from acclimate.core.learning.evidence import Evidence
from acclimate.tasks.jobs.lifecycle import Attempt, move
from acclimate.tasks.models import answers, versions
from acclimate.tasks.store import holdings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import EvidenceRow, HoldingRow, JobRow


def publish(attempt: Attempt, folder: Path) -> None:
    """An adapting job's evidence becomes its model's, and its result is a version with the job's id."""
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
            model = versions.locked(session, job.model_id)
            _carry(session, session.get_one(JobRow, job_id), draft.evidence)
            session.add(evidence := EvidenceRow(files=made, **job.adaptation()))
            session.flush()
            holdings.hold(session, evidence.id, made.values())
            model.classes = with_source(model.classes, _source_names(draft.evidence))
            model.evidence_id, model.source_id, model.target_id = evidence.id, job.source_id, job.target_id
            model.checked_version = None
            version.evidence_id, version.name = evidence.id, session.get_one(JobRow, job_id).name
            versions.add(session, model, version)
            move(session, job_id, "succeeded", device=draft.evidence.facts.report.device)
        else:
            move(session, job_id, "succeeded", files=made)
        held = set(session.scalars(select(HoldingRow.sha256).filter_by(owner_id=job_id)))
    with suppress(AcclimateError):  # at the latest, they go with the job
        holdings.release(workspace, job_id, held - {*kept.values(), *job.inputs.values()})


def _result(attempt: Attempt, evidence: Evidence) -> Draft:
    with attempt.transaction() as session:
        job = session.get_one(JobRow, attempt.job_id)
        _carry(session, job, evidence)
        model, tables = job.model, (job.target_labels, job.eval_labels)
        given = answers.given(attempt.workspace, session, job.target_id).answers
    if not job.use_answers:
        hashes = dict(zip(evidence.paths.to_pylist(), map(bytes.decode, evidence.hashes), strict=True))
        training, scoring = ({hashes[path]: label for path, label in table.items()} for table in tables)
        given = job_answers(training, scoring, job.created_at)
    return learn(evidence, with_source(model.classes, _source_names(evidence)), given, model.goal, model.tries)


def _carry(session: Session, job: JobRow, evidence: Evidence) -> None:
    """People may have gone on labelling the model's earlier target while the job ran."""
    if job.model.target_id != job.target_id:
        hashes = dict(zip(evidence.paths.to_pylist(), map(bytes.decode, evidence.hashes), strict=True))
        earlier = {hashes[path] for path in job.earlier or ()}
        answers.copy(session, job.model.target_id, job.target_id, set(hashes.values()), earlier)


def _source_names(evidence: Evidence) -> list[str]:
    return [each.name for each in evidence.facts.report.classes]
