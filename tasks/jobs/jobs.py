"""Submitting, following and cancelling jobs."""

from datetime import datetime
from functools import partial
from typing import Any, Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.checking import shares_of
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Labels, Epoch, JobKind
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import BASELINE_FILE, JobWarning, Measurement, Verdict
from acclimate.core.data.check import check_bands
from acclimate.core.data.sites import sites_of
from acclimate.tasks.datasets import datasets, snapshots
from acclimate.tasks.errors import Conflict, Problem
from acclimate.tasks.jobs import backbones, lifecycle, queue, roster
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import PAGE_SIZE, Page, View, find, lock_row, page_of
from acclimate.tasks.store.records import DatasetRow, EpochRow, JobRow, JobStatus
from acclimate.tasks.store.workspace import Workspace

_ENOUGH_TO_EXTRAPOLATE = 0.03


class JobView(View):
    id: str
    name: str | None
    project_id: str
    owner: str | None
    source_id: str
    source_name: str
    target_id: str
    target_name: str
    config: JobConfig
    parent_id: str | None
    origin: Literal["settle", "improve", "rule"] | None
    """It learnt from answers with its parent's candidates, or by training them again; or it only has another rule."""
    started_by: str | None
    needs_gpu: bool
    status: JobStatus
    place_in_queue: int | None
    """From 1, while it is queued."""
    obstacle: str | None
    """Why no worker can take it, while that is so."""
    stage: str
    progress: float
    seconds_run: float
    seconds_left: float | None
    device: str | None
    error: Problem | None
    verdict: Verdict | None
    estimated_accuracy: Accuracy | None
    measurement: Measurement | None = None
    """From the target's answers as they are now. Where there is one, go by it, not by the two above."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def submit(
    workspace: Workspace,
    source_id: str,
    target_id: str,
    config: JobConfig | None = None,
    *,
    target_labels: Labels | None = None,
    eval_labels: Labels | None = None,
    warnings: list[JobWarning] | None = None,
    name: str | None = None,
    started_by: str | None = None,
    baseline: dict[str, str] | None = None,
) -> JobView:
    """Queue a job, or say why it could not work. `baseline` is a stored file, by its name."""
    config = config or JobConfig()
    source = datasets.ready_snapshot_id(workspace, source_id, "source")
    target = datasets.ready_snapshot_id(workspace, target_id, "target")
    shares_of(config, list(datasets.get(workspace, source_id).classes))
    check_bands(config.decoding, snapshots.traits(workspace, source), snapshots.traits(workspace, target))
    if config.site_level:
        sites_of([image.path for image in snapshots.load(workspace, target).images], config.site_level)
    job = JobRow(
        kind="adapt",
        source_id=source_id,
        target_id=target_id,
        source_snapshot_id=source,
        target_snapshot_id=target,
        config=config,
        target_labels=target_labels or {},
        eval_labels=eval_labels or {},
        warnings=warnings,
        name=datasets.checked_name(name) if name else None,
        inputs=backbones.checked_inputs(workspace, config) | (baseline or {}),
        started_by=started_by,
    )
    with workspace.transaction() as session:
        _add(session, job)
    return announce(workspace, job.id)


def add_child(session: Session, parent: JobRow, kind: JobKind, files: dict[str, str], **changes: Any) -> str:
    """Record a job with its parent's inputs and stored `files`, but for `changes`. `announce` it afterwards."""
    baseline = {name: sha256 for name, sha256 in parent.files.items() if name == BASELINE_FILE}
    changes["inputs"] = backbones.weights_among(parent.inputs) | baseline | files
    images = ("source_id", "target_id", "source_snapshot_id", "target_snapshot_id")
    inputs = (*images, "target_labels", "eval_labels", "config", "name", "warnings")
    child = JobRow(kind=kind, parent_id=parent.id, **{key: getattr(parent, key) for key in inputs} | changes)
    _add(session, child)
    return child.id


def _add(session: Session, job: JobRow) -> None:
    wants_gpu = job.config.device == "auto" and job.config.depth != "frozen" and roster.has_gpu(session)
    job.needs_gpu = job.kind in ("adapt", "settle") and (job.config.device == "cuda" or wants_gpu)
    job.project_id = viewers.project_for(*(session.get_one(DatasetRow, key) for key in (job.source_id, job.target_id)))
    session.add(job)
    session.flush()
    holdings.hold(session, job.id, job.inputs.values())


def announce(workspace: Workspace, job_id: str) -> JobView:
    job = get(workspace, job_id)
    workspace.broker.send(job_id, gpu=job.needs_gpu)
    return job


def get(workspace: Workspace, job_id: str) -> JobView:
    with workspace.transaction() as session:
        return _view(session, find(session, JobRow, job_id, "job"))


def browse(
    workspace: Workspace, *, parent_id: str | None = None, offset: int = 0, limit: int | None = PAGE_SIZE
) -> Page[JobView]:
    """Newest first. With `parent_id`, that job's children."""
    query = select(JobRow).where(JobRow.kind != "convert").order_by(JobRow.created_at.desc())
    with workspace.transaction() as session:
        query = query.filter_by(parent_id=parent_id) if parent_id else query
        return page_of(session, query, partial(_view, session), offset, limit)


def epochs(workspace: Workspace, job_id: str) -> list[Epoch]:
    """So far, in the order in which they ended."""
    with workspace.transaction() as session:
        find(session, JobRow, job_id, "job")
        return list(
            session.scalars(select(EpochRow.epoch).where(EpochRow.job_id == job_id).order_by(EpochRow.position))
        )


def rename(workspace: Workspace, job_id: str, name: str) -> JobView:
    """A blank name takes it away."""
    with workspace.transaction() as session:
        find(session, JobRow, job_id, "job").name = datasets.checked_name(name) if name.strip() else None
    return get(workspace, job_id)


def cancel(workspace: Workspace, job_id: str) -> JobView:
    with workspace.transaction() as session:
        viewers.require_own(find(session, JobRow, job_id, "job").owner)
        lifecycle.move(session, job_id, "cancelled")
    job = get(workspace, job_id)
    if job.status != "cancelled":
        raise Conflict("job_finished", f"The job has already {job.status}.")
    return job


def run_again(workspace: Workspace, job_id: str) -> JobView:
    """Queue a failed or cancelled job. It goes on from its last checkpoint."""
    with workspace.transaction() as session:
        lock_row(session, JobRow, job_id)
        status = find(session, JobRow, job_id, "job").status
        if status not in ("failed", "cancelled"):
            raise Conflict(
                "job_not_stopped", f"Only a failed or cancelled job runs again. This one's status is {status}."
            )
        lifecycle.move(session, job_id, "queued", crashes=0, queued_at=now())
    return announce(workspace, job_id)


def succeeded(session: Session, job_id: str) -> JobRow:
    job = find(session, JobRow, job_id, "job")
    if job.kind == "convert":
        raise Conflict("no_result", "The job only converts a model. Its parent has the result.")
    if job.status != "succeeded":
        raise Conflict("no_result", f"The job has no result: its status is {job.status}.")
    return job


def _view(session: Session, job: JobRow) -> JobView:
    seconds_left, is_queued = None, job.status == "queued"
    if job.status == "running" and job.progress >= _ENOUGH_TO_EXTRAPOLATE:
        seconds_left = job.seconds_run * (1 - job.progress) / job.progress
    with viewers.unrestricted():  # all projects share the queue
        place = queue.place(session, job) if is_queued else None
    derived = {
        "place_in_queue": place,
        "obstacle": roster.obstacle(session, needs_gpu=job.needs_gpu) if is_queued else None,
        "source_name": job.source.name,
        "target_name": job.target.name,
        "origin": {"adapt": "improve", "settle": "settle", "rule": "rule"}.get(job.kind) if job.parent_id else None,
        "seconds_left": seconds_left,
        "measurement": None,
    }
    return JobView.model_validate({key: getattr(job, key) for key in JobView.model_fields.keys() - derived} | derived)
