"""Submitting, following and cancelling jobs."""

from datetime import datetime
from functools import partial
from itertools import chain, count
from typing import Any, Literal

from sqlalchemy import select, union_all
from sqlalchemy.orm import Session

from acclimate.core.contract.checking import shares_of
from acclimate.core.contract.classes import Classes, source_classes
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Accuracy, Rule
from acclimate.core.contract.job import Epoch
from acclimate.core.contract.result import Measurement, Verdict
from acclimate.core.data.check import decoding_for
from acclimate.core.data.sites import sites_of
from acclimate.tasks.datasets import datasets, snapshots
from acclimate.tasks.errors import Conflict, NotFound, Problem
from acclimate.tasks.jobs import backbones, lifecycle, queue, roster
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import PAGE_SIZE, Page, View, find, lock_row, page_of
from acclimate.tasks.store.records import DatasetRow, EpochRow, JobRow, JobStatus, ModelRow, SnapshotRow, VersionRow
from acclimate.tasks.store.records.jobs import ADAPTS
from acclimate.tasks.store.workspace import Workspace

MODEL_PARTS = "parts"
"""The folder in which a job that converts finds the parts of `model.onnx`."""
_ENOUGH_TO_EXTRAPOLATE = 0.03


class JobView(View):
    """A job, with its version once it has succeeded, or a version that was saved without a job."""

    id: str
    name: str | None
    project_id: str
    owner: str | None
    source_id: str
    source_name: str
    target_id: str
    target_name: str
    config: JobConfig
    model_id: str
    model_name: str
    version: int | None = None
    """The number of the version that this id names."""
    parent_id: str | None = None
    """The version that it was saved after, or that it converts."""
    origin: Literal["settle", "improve", "rule"] | None = None
    """It was saved with more answers, or by adapting again; or it is its parent under a goal."""
    started_by: str | None
    needs_gpu: bool = False
    status: JobStatus = "succeeded"
    place_in_queue: int | None = None
    """From 1, while it is queued."""
    obstacle: str | None = None
    """Why no worker can take it, while that is so."""
    stage: str = "Finished"
    progress: float = 1
    seconds_run: float = 0
    seconds_left: float | None = None
    device: str | None = None
    error: Problem | None = None
    verdict: Verdict | None = None
    estimated_accuracy: Accuracy | None = None
    rule: Rule | None = None
    """These three are as the version was saved, and as its files give them."""
    measurement: Measurement | None = None
    """This and the next two come from the target's answers as they are now."""
    contradicted: int = 0
    """The number of labels that it accepts, and that an answer has since changed."""
    guarantee_holds: bool | None = None
    """It is None if the version has no guarantee that can be checked again."""
    has_drifted: bool = False
    """Whether later images have drifted since it was made, so that its guarantee is no longer current."""
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None


def submit(
    workspace: Workspace, source_id: str, target_id: str, config: JobConfig | None = None, *, name: str | None = None
) -> JobView:
    """Queue the first job of a new model, or raise an error that says why it could not work."""
    job = checked(workspace, source_id, target_id, config, name)
    with workspace.transaction() as session:
        add(workspace, session, job)
    return notify_workers(workspace, job.id)


def checked(workspace: Workspace, source_id: str, target_id: str, config: JobConfig | None, name: str | None) -> JobRow:
    """Check the data sets and the config, and return an unsaved job for `add`."""
    config = config or JobConfig()
    source = datasets.ready_snapshot_id(workspace, source_id, "source")
    target = datasets.ready_snapshot_id(workspace, target_id, "target")
    shares_of(config, list(datasets.get(workspace, source_id).classes))
    decoding = decoding_for(config.decoding, snapshots.traits(workspace, source), snapshots.traits(workspace, target))
    config = config.model_copy(update={"decoding": decoding})
    if config.site_level:
        sites_of([image.path for image in snapshots.load(workspace, target).images], config.site_level)
    return JobRow(
        source_id=source_id,
        target_id=target_id,
        source_snapshot_id=source,
        target_snapshot_id=target,
        config=config,
        name=datasets.checked_name(name) if name else None,
        inputs=backbones.checked_inputs(workspace, config),
    )


def add(workspace: Workspace, session: Session, job: JobRow) -> None:
    """Record a job, and a new model for it unless it has one. Call `announce` afterwards."""
    lock(session)
    domains = [find(session, DatasetRow, key, "data set") for key in (job.source_id, job.target_id)]
    if job.model_id:
        model = find(session, ModelRow, job.model_id, "model")
    else:
        classes = source_classes(session.get_one(SnapshotRow, job.source_snapshot_id).classes)
        model = add_model(session, domains[0], domains[1], classes, job.name)
    job.model_id, job.project_id = model.id, viewers.project_for(model, *domains)
    holdings.require_room(workspace, session, job.project_id)
    job.needs_gpu = queue.needs_gpu(session, job)
    job.started_by = viewers.current().account
    session.add(job)
    session.flush()
    holdings.hold(session, job.id, job.inputs.values())


def add_model(
    session: Session, source: DatasetRow, target: DatasetRow, classes: Classes, name: str | None = None
) -> ModelRow:
    """Record a new model. If the project already has a model of that name, a number is appended."""
    lock(session)
    usual = f"{source.name} → {target.name}" if source.snapshot and source.snapshot.images else target.name
    project_id, name = viewers.project_for(source, target), name or usual
    taken = set(session.scalars(select(ModelRow.name).filter_by(project_id=project_id)))
    free = next(each for each in chain([name], (f"{name} ({number})" for number in count(2))) if each not in taken)
    model = ModelRow(name=free, project_id=project_id, source_id=source.id, target_id=target.id, classes=classes)
    session.add(model)
    session.flush()
    return model


def notify_workers(workspace: Workspace, job_id: str) -> JobView:
    job = get(workspace, job_id)
    workspace.broker.send(job_id, gpu=job.needs_gpu)
    return job


def get(workspace: Workspace, job_id: str) -> JobView:
    """Return a job. Like every function here that takes a job's id, it also takes the id of any version."""
    with workspace.transaction() as session:
        return _view(session, job_id)


def browse(
    workspace: Workspace,
    *,
    parent_id: str | None = None,
    model_id: str | None = None,
    offset: int = 0,
    limit: int | None = PAGE_SIZE,
) -> Page[JobView]:
    """List the jobs that adapt and the versions, newest first. With `parent_id`, list those saved after that one."""
    own = {"model_id": model_id} if model_id else {}
    versions = select(VersionRow.id, VersionRow.created_at).filter_by(**own)
    others = select(JobRow.id, JobRow.created_at).filter_by(**own).where(ADAPTS, JobRow.status != "succeeded")
    both = (versions.filter_by(parent_id=parent_id) if parent_id else union_all(versions, others)).subquery()
    query = select(both.c.id).order_by(both.c.created_at.desc())
    with workspace.transaction() as session:
        return page_of(session, query, partial(_view, session), offset, limit)


def joining(session: Session, model_id: str) -> JobView | None:
    """Return the job that joins the model's later images. There is none once it has succeeded."""
    job = session.scalar(select(JobRow).filter_by(model_id=model_id, joins=True))
    return _view(session, job.id, [job]) if job else None


def epochs(workspace: Workspace, job_id: str) -> list[Epoch]:
    """Return the epochs that the job has trained so far, in the order in which they ended."""
    with workspace.transaction() as session:
        records(session, job_id)
        return list(
            session.scalars(select(EpochRow.epoch).where(EpochRow.job_id == job_id).order_by(EpochRow.position))
        )


def rename(workspace: Workspace, job_id: str, name: str) -> JobView:
    """Rename a job and its version. A blank name removes the name."""
    with workspace.transaction() as session:
        for row in records(session, job_id):
            row.name = datasets.checked_name(name) if name.strip() else None
    return get(workspace, job_id)


def cancel(workspace: Workspace, job_id: str) -> JobView:
    with workspace.transaction() as session:
        viewers.require_own(records(session, job_id)[0].owner)
        lifecycle.move(session, job_id, "cancelled")
    job = get(workspace, job_id)
    if job.status != "cancelled":
        raise Conflict("job_finished", f"The job has already {job.status}.")
    return job


def run_again(workspace: Workspace, job_id: str) -> JobView:
    """Queue a failed or cancelled job. It goes on from its last checkpoint."""
    with workspace.transaction() as session:
        lock_row(session, JobRow, job_id)
        status = _view(session, job_id).status
        if status not in ("failed", "cancelled"):
            raise Conflict(
                "job_not_stopped", f"Only a failed or cancelled job runs again. This one's status is {status}."
            )
        lifecycle.move(session, job_id, "queued", crashes=0, queued_at=now())
    return notify_workers(workspace, job_id)


def model_of(workspace: Workspace, version_id: str) -> str:
    with workspace.transaction() as session:
        return version(session, version_id).model_id


def records(session: Session, job_id: str) -> list[JobRow | VersionRow]:
    """Return the job with that id, the version, or both in that order."""
    if not (rows := [row for row in (session.get(JobRow, job_id), session.get(VersionRow, job_id)) if row]):
        raise NotFound("job")
    return rows


def version(session: Session, job_id: str) -> VersionRow:
    row = records(session, job_id)[-1]
    if isinstance(row, VersionRow):
        return row
    if row.precision:
        raise Conflict("no_result", "The job only converts a model. Its parent has the result.")
    raise Conflict("no_result", f"The job has no result: its status is {row.status}.")


def _view(session: Session, job_id: str, rows: list[JobRow | VersionRow] | None = None) -> JobView:
    first, last = (rows := rows or records(session, job_id))[0], rows[-1]
    origin = first if isinstance(first, JobRow) else first.evidence
    values = {key: getattr(origin, key) for key in ("source_id", "target_id", "config")}
    values |= {"source_name": origin.source.name, "target_name": origin.target.name, "model_name": first.model.name}
    if isinstance(first, JobRow):
        values |= _of_run(session, first)
    else:
        values |= {"started_by": first.owner, "started_at": first.created_at, "finished_at": first.created_at}
    if isinstance(last, VersionRow):
        values |= {key: getattr(last, key) for key in ("parent_id", "origin", "verdict", "estimated_accuracy", "rule")}
        values["version"] = last.number
    shared = ("id", "name", "project_id", "owner", "model_id", "created_at")
    return JobView.model_validate(values | {key: getattr(first, key) for key in shared})


def _of_run(session: Session, job: JobRow) -> dict[str, Any]:
    stored = ("started_by", "needs_gpu", "status", "stage", "progress", "seconds_run", "device", "error")
    values = {key: getattr(job, key) for key in (*stored, "started_at", "finished_at")} | {"parent_id": job.version_id}
    if job.status == "running" and job.progress >= _ENOUGH_TO_EXTRAPOLATE:
        values["seconds_left"] = job.seconds_run * (1 - job.progress) / job.progress
    if job.status == "queued":
        with viewers.unrestricted():  # all projects share the queue
            values["place_in_queue"] = queue.place(session, job)
        values["obstacle"] = roster.obstacle(session, needs_gpu=job.needs_gpu)
    return values
