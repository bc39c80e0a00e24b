"""Submitting, following and cancelling jobs."""

from datetime import datetime
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from core.backbones.names import is_hub_name
from core.config import JobConfig, check_config
from core.data.example import EXAMPLE_CONFIG, write_example
from core.errors import AcclimateError
from core.job import Epoch
from core.result import Accuracy, Verdict
from tasks import broker, datasets, ingest, label_tables, lifecycle
from tasks.columns import now
from tasks.errors import Conflict, Problem
from tasks.queries import PAGE_SIZE, Page, View, find, page_of
from tasks.records import EpochRow, JobRow, JobStatus
from tasks.workspace import Workspace

_ENOUGH_TO_EXTRAPOLATE = 0.03


class JobView(View):
    id: str
    source_id: str
    source_name: str
    target_id: str
    target_name: str
    config: JobConfig
    parent_id: str | None
    origin: Literal["settle", "improve"] | None
    """The review of the parent that made this job."""
    status: JobStatus
    stage: str
    progress: float
    seconds_left: float | None
    device: str | None
    error: Problem | None
    verdict: Verdict | None
    estimated_accuracy: Accuracy | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def submit(
    workspace: Workspace,
    source_id: str,
    target_id: str,
    config: JobConfig | None = None,
    *,
    target_labels_id: str | None = None,
    eval_labels_id: str | None = None,
) -> JobView:
    """Queue a job, or say why it could not work."""
    config = config or JobConfig()
    if not is_hub_name(config.backbone):
        raise AcclimateError(
            "backbone_not_allowed",
            "The server takes a backbone by its name, such as facebook/dinov2-small. "
            "To use a folder, run `acclimate adapt`.",
        )
    source = datasets.ready_snapshot_id(workspace, source_id, "source")
    target = datasets.ready_snapshot_id(workspace, target_id, "target")
    check_config(config)
    job = JobRow(
        source_id=source_id,
        target_id=target_id,
        source_snapshot_id=source,
        target_snapshot_id=target,
        config=config,
        target_labels=label_tables.answers(workspace, target_labels_id, source, target),
        eval_labels=label_tables.answers(workspace, eval_labels_id, source, target),
    )
    with workspace.transaction() as session:
        session.add(job)
    return announce(workspace, job.id)


def submit_example(workspace: Workspace) -> JobView:
    with workspace.scratch_folder() as folder:
        source_folder, target_folder = write_example(folder)
        source = ingest.add_folder(workspace, source_folder, "Example source", "source")
        target = ingest.add_folder(workspace, target_folder, "Example target", "target")
    return submit(workspace, source.id, target.id, EXAMPLE_CONFIG)


def add_child(session: Session, parent: JobRow, **changes: Any) -> str:
    """Record a job with its parent's inputs, but for `changes`. `announce` it once the transaction has ended."""
    inputs = ("source_id", "target_id", "source_snapshot_id", "target_snapshot_id", "target_labels", "eval_labels")
    child = JobRow(parent_id=parent.id, config=parent.config, **{key: getattr(parent, key) for key in inputs} | changes)
    session.add(child)
    session.flush()
    return child.id


def announce(workspace: Workspace, job_id: str) -> JobView:
    broker.send(workspace.celery, job_id)
    return get(workspace, job_id)


def get(workspace: Workspace, job_id: str) -> JobView:
    with workspace.transaction() as session:
        return _view(find(session, JobRow, job_id, "job"))


def browse(
    workspace: Workspace, *, parent_id: str | None = None, offset: int = 0, limit: int | None = PAGE_SIZE
) -> Page[JobView]:
    """Newest first. With `parent_id`, that job's children."""
    query = select(JobRow).order_by(JobRow.created_at.desc())
    with workspace.transaction() as session:
        return page_of(session, query.filter_by(parent_id=parent_id) if parent_id else query, _view, offset, limit)


def epochs(workspace: Workspace, job_id: str) -> list[Epoch]:
    """So far, in the order in which they ended."""
    with workspace.transaction() as session:
        find(session, JobRow, job_id, "job")
        return list(session.scalars(select(EpochRow.epoch).where(EpochRow.job_id == job_id).order_by(EpochRow.id)))


def cancel(workspace: Workspace, job_id: str) -> JobView:
    with workspace.transaction() as session:
        lifecycle.move(session, job_id, "cancelled")
    job = get(workspace, job_id)
    if job.status != "cancelled":
        raise Conflict("job_finished", f"The job has already {job.status}.")
    return job


def succeeded(session: Session, job_id: str) -> JobRow:
    job = find(session, JobRow, job_id, "job")
    if job.status != "succeeded":
        raise Conflict("no_result", f"The job has no result: its status is {job.status}.")
    return job


def _view(job: JobRow) -> JobView:
    seconds_left = None
    if job.status == "running" and job.started_at and job.progress >= _ENOUGH_TO_EXTRAPOLATE:
        seconds_left = (now() - job.started_at).total_seconds() * (1 - job.progress) / job.progress
    derived = {
        "source_name": job.source.name,
        "target_name": job.target.name,
        "origin": job.parent_id and ("improve" if job.settle_answers is None else "settle"),
        "seconds_left": seconds_left,
    }
    return JobView.model_validate({key: getattr(job, key) for key in JobView.model_fields.keys() - derived} | derived)
