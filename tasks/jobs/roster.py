"""Which workers there are, and what each is doing."""

import os
import socket
from datetime import datetime, timedelta
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Select, delete, func, select
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import new_id, now
from acclimate.tasks.store.records import JobRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace

SILENT_AFTER = timedelta(seconds=60)
FORGOTTEN_AFTER = timedelta(days=1)


class WorkerView(BaseModel):
    name: str
    device: str
    has_gpu: bool
    job_id: str | None
    seen_at: datetime
    state: Literal["idle", "busy", "silent"]


def new_worker(device: str, speed: float | None = None) -> WorkerRow:
    name = f"{socket.gethostname()}:{os.getpid()}"
    return WorkerRow(id=new_id(), name=name, device=device, has_gpu=device.startswith("cuda"), speed=speed)


def register(workspace: Workspace, worker: WorkerRow) -> None:
    worker.seen_at = now()
    with workspace.transaction() as session:
        session.merge(worker)
        session.execute(delete(WorkerRow).where(WorkerRow.seen_at < now() - FORGOTTEN_AFTER))


def unregister(workspace: Workspace, worker: WorkerRow) -> None:
    with workspace.transaction() as session:
        session.execute(delete(WorkerRow).filter_by(id=worker.id))


def browse(workspace: Workspace) -> list[WorkerView]:
    """List the workers. One that works for another project shows as busy, but without its job."""
    own = select(JobRow.worker_id, JobRow.id).filter_by(status="running")
    helped = select(WorkerRow.id, JobRow.id).join(JobRow, JobRow.id == WorkerRow.helps).filter_by(status="running")
    with workspace.transaction() as session:
        jobs = dict([*session.execute(helped), *session.execute(own)])
        with viewers.unrestricted():
            busy = {*session.scalars(helped), *session.scalars(own)}
        return [
            WorkerView(**vars(row), job_id=jobs.get(row.id), state=_state(row, is_busy=row.id in busy))
            for row in session.scalars(select(WorkerRow).order_by(WorkerRow.name))
        ]


def check_this_machine(workspace: Workspace) -> None:
    here = f"{socket.gethostname()}:"
    if not any(worker.name.startswith(here) and worker.state != "silent" for worker in browse(workspace)):
        raise AcclimateError("no_worker", "No worker on this machine has been seen in the last minute.")


def _state(worker: WorkerRow, *, is_busy: bool) -> Literal["idle", "busy", "silent"]:
    return "silent" if worker.seen_at < now() - SILENT_AFTER else "busy" if is_busy else "idle"


def has_gpu(session: Session) -> bool:
    """Return whether any worker has a GPU. A silent one counts, so a restart does not send a long job to a CPU."""
    return session.scalar(select(WorkerRow.id).filter_by(has_gpu=True).limit(1)) is not None


def slowest_speed(workspace: Workspace, *, on_gpu: bool = False) -> float | None:
    """Return the lowest speed of a running worker, as any may get a job. `on_gpu` counts only GPU workers, if any."""
    with workspace.transaction() as session:
        able = WorkerRow.has_gpu.in_({True, on_gpu and has_gpu(session)})
        return session.scalar(select(func.min(WorkerRow.speed)).where(WorkerRow.seen_at >= now() - SILENT_AFTER, able))


def _able(*, needs_gpu: bool) -> Select[str]:
    is_alive = WorkerRow.seen_at >= now() - SILENT_AFTER
    return select(WorkerRow.id).where(is_alive, WorkerRow.has_gpu.in_({True, needs_gpu}))


def count_free(session: Session, *, needs_gpu: bool) -> int:
    """Count the running workers that could take such a job and have none of their own."""
    busy = session.scalars(select(JobRow.worker_id).filter_by(status="running")).all()
    return len(set(session.scalars(_able(needs_gpu=needs_gpu))).difference(busy))


def obstacle(session: Session, *, needs_gpu: bool) -> str | None:
    """Return the reason why no worker can take such a job, or None if one can."""
    if session.scalar(_able(needs_gpu=needs_gpu).limit(1)):
        return None
    if needs_gpu:
        return "It needs a GPU, and no worker with one is running. Start one, or make a new job with the device cpu."
    return "No worker is running. Start one with: acclimate worker"
