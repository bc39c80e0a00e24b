"""A job's model in int8 or fp16. A worker makes each in a child job, which the list of jobs leaves out."""

from pathlib import Path

from pydantic import BaseModel
from sqlalchemy import select

from acclimate.core.contract.result import CONVERSION_FILE, Conversion, Precision, converted_name
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.store.queries import lock_row
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.workspace import Workspace


class ConversionView(BaseModel):
    precision: Precision
    job: jobs.JobView
    """The child job."""
    result: Conversion | None
    file: str | None
    """Its name among the parent's files, once it is offered."""


def start(workspace: Workspace, job_id: str, precision: Precision, started_by: str | None = None) -> ConversionView:
    """Asking twice converts once. One that failed or was cancelled runs again."""
    with workspace.transaction() as session:
        lock_row(session, JobRow, job_id)
        parent = jobs.succeeded(session, job_id)
        known = session.scalar(select(JobRow).filter_by(parent_id=job_id, precision=precision))
        model, changes = {"model.onnx": parent.files["model.onnx"]}, {"precision": precision, "started_by": started_by}
        child_id = known.id if known else jobs.add_child(session, parent, "convert", model, **changes)
    if not known:
        jobs.announce(workspace, child_id)
    elif known.status in ("failed", "cancelled"):
        jobs.run_again(workspace, child_id)
    return next(view for view in browse(workspace, job_id) if view.precision == precision)


def browse(workspace: Workspace, job_id: str) -> list[ConversionView]:
    views = []
    for precision, child in _children(workspace, job_id).items():
        stored = child.files.get(CONVERSION_FILE)
        facts = workspace.storage.fetch(stored, CONVERSION_FILE).read_bytes() if stored else None
        views.append(
            ConversionView(
                precision=precision,
                job=jobs.get(workspace, child.id),
                result=Conversion.model_validate_json(facts) if facts else None,
                file=name if (name := converted_name(precision)) in child.files else None,
            )
        )
    return views


def file(workspace: Workspace, job_id: str, name: str) -> Path:
    for child in _children(workspace, job_id).values():
        if name in child.files:
            return workspace.storage.fetch(child.files[name], name)
    raise Conflict("not_converted", f"{name} has not been made, or was withheld because it changes too many labels.")


def _children(workspace: Workspace, job_id: str) -> dict[Precision, JobRow]:
    with workspace.transaction() as session:
        jobs.succeeded(session, job_id)
        children = session.scalars(select(JobRow).filter_by(parent_id=job_id).order_by(JobRow.created_at))
        return {child.precision: child for child in children if child.precision}
