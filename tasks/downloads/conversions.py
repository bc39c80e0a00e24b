"""The smaller files of a version. A worker makes each in a job of its own, which the list of jobs leaves out."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import select

from acclimate.core.contract.result import CONVERSION_FILE, Conversion, Precision, converted_name
from acclimate.core.learning.versions import VERSION_FILE
from acclimate.tasks.downloads import files
from acclimate.tasks.errors import Conflict, Damaged
from acclimate.tasks.jobs import jobs
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.workspace import Workspace


class ConversionView(BaseModel):
    precision: Precision
    job: jobs.JobView
    """Its `parent_id` is the version."""
    result: Conversion | None
    file: str | None
    """Its name among the version's files, once it is offered."""


def start(workspace: Workspace, version_id: str, precision: Precision) -> ConversionView:
    """Queue a job that converts the version, unless one exists. One that failed or was cancelled runs again."""
    parts = files.stored(workspace, version_id, files.MODEL).values()
    inputs = {f"{jobs.MODEL_PARTS}/{number}": sha256 for number, sha256 in enumerate(parts)}
    with workspace.transaction() as session:
        lock(session)
        version = jobs.version(session, version_id)
        if VERSION_FILE in version.files:
            inputs |= {name: sha256 for name, sha256 in version.evidence.files.items() if sha256 not in parts}
            inputs[VERSION_FILE] = version.files[VERSION_FILE]
        known = session.scalar(select(JobRow).filter_by(version_id=version_id, precision=precision))
        own = {"model_id": version.model_id, "version_id": version_id, "precision": precision, "inputs": inputs}
        job = known or JobRow(name=version.name, **own, **version.evidence.adaptation())
        if not known:
            jobs.add(workspace, session, job)
    if not known:
        jobs.notify_workers(workspace, job.id)
    elif known.status in ("failed", "cancelled"):
        jobs.run_again(workspace, job.id)
    return next(view for view in browse(workspace, version_id) if view.precision == precision)


def browse(workspace: Workspace, version_id: str) -> list[ConversionView]:
    """List the version's conversions. One whose stored result is damaged is listed without it."""
    views = []
    for precision, job in _jobs(workspace, version_id).items():
        name = converted_name(precision)
        view = ConversionView(
            precision=precision, job=jobs.get(workspace, job.id), result=None, file=name if name in job.files else None
        )
        with suppress(KeyError, Damaged):
            facts = workspace.storage.fetch(job.files[CONVERSION_FILE], CONVERSION_FILE)
            view.result = Conversion.model_validate_json(facts.read_bytes())
        views.append(view)
    return views


def file(workspace: Workspace, version_id: str, name: str) -> Path:
    for job in _jobs(workspace, version_id).values():
        if name in job.files:
            return workspace.storage.fetch(job.files[name], name)
    raise Conflict("not_converted", f"{name} has not been made, or was withheld because it changes too many labels.")


def _jobs(workspace: Workspace, version_id: str) -> dict[Precision, JobRow]:
    with workspace.transaction() as session:
        jobs.version(session, version_id)
        rows = session.scalars(select(JobRow).filter_by(version_id=version_id).order_by(JobRow.created_at))
        return {job.precision: job for job in rows if job.precision}
