"""The order in which waiting jobs get a worker: those that have had the fewest turns, then those that came first.

Each turn is four times as long as all before it. So a job waits about as long as it needs, not as long as others do,
and two large jobs change places only a few times.
"""

import math

from sqlalchemy import Select, func, select, tuple_
from sqlalchemy.orm import Session

from acclimate.tasks.jobs import roster
from acclimate.tasks.store.records import JobRow, WorkerRow
from acclimate.tasks.store.workspace import Workspace

_ORDER = (JobRow.turns, JobRow.queued_at, JobRow.id)
_GROWTH = 5


def turns_in(seconds_run: float, turn_seconds: float) -> int:
    return 0 if seconds_run < turn_seconds else 1 + int(math.log(seconds_run / turn_seconds, _GROWTH))


def needs_gpu(session: Session, job: JobRow) -> bool:
    """Return whether only a GPU worker may take the job.

    With the device `auto`, that is so if one is running. A job that trains the backbone also waits for a silent one.
    """
    if job.precision or job.joins:
        return False
    if job.config.device != "auto":
        return job.config.device == "cuda"
    return roster.has_gpu(session) if job.config.depth != "frozen" else not roster.obstacle(session, needs_gpu=True)


def reroute(workspace: Workspace) -> None:
    """Decide again which queued jobs need a GPU, since GPU workers may have come or gone."""
    with workspace.transaction() as session:
        for job in session.scalars(select(JobRow).filter_by(status="queued")).all():
            if job.config.depth == "frozen" or not job.needs_gpu:
                job.needs_gpu = needs_gpu(session, job)


def place(session: Session, job: JobRow) -> int:
    """Return the job's place in the queue, from 1. While no worker has a GPU, jobs that need one delay no others."""
    before = _waiting(has_gpu=job.needs_gpu or not roster.obstacle(session, needs_gpu=True))
    before = before.where(tuple_(*_ORDER) < (job.turns, job.queued_at, job.id))
    return session.scalars(select(func.count()).select_from(before.subquery())).one() + 1


def first(workspace: Workspace, *, has_gpu: bool) -> JobRow | None:
    """Return the first queued job that such a worker can take, or None."""
    with workspace.transaction() as session:
        return session.scalar(_waiting(has_gpu=has_gpu).order_by(*_ORDER).limit(1))


def should_give_way(workspace: Workspace, job_id: str, worker: WorkerRow) -> bool:
    """Return whether a running job should give its worker to one that has had fewer turns and finds none free."""
    waiting = first(workspace, has_gpu=worker.has_gpu)
    with workspace.transaction() as session:
        return (
            waiting is not None
            and waiting.turns < session.get_one(JobRow, job_id).turns
            and not roster.count_free(session, needs_gpu=waiting.needs_gpu)
        )


def _waiting(*, has_gpu: bool) -> Select[JobRow]:
    return select(JobRow).filter_by(status="queued").where(JobRow.needs_gpu.in_({False, has_gpu}))
