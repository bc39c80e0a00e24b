"""A job's states, and every move between them.

    queued  → running     a worker claims it, which starts a new attempt
    queued  → cancelled
    running → succeeded   its evidence and its version are recorded in the same transaction
    running → failed      an error, or too many crashes
    running → cancelled
    running → queued      it gave way to a smaller job, it needs more images, its worker stopped, or either crashed
    failed or cancelled → queued    a user runs it again

A succeeded job never changes. Each move is one conditional UPDATE, so of two rivals only one wins.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, update
from sqlalchemy.orm import Session

from acclimate.tasks.errors import Problem
from acclimate.tasks.jobs import queue
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import changes
from acclimate.tasks.store.records import EpochRow, JobRow, JobStatus
from acclimate.tasks.store.workspace import Workspace

MOVES: dict[JobStatus, tuple[JobStatus, ...]] = {
    "queued": ("running", "cancelled"),
    "running": ("succeeded", "failed", "cancelled", "queued"),
    "failed": ("queued",),
    "cancelled": ("queued",),
}
UNFINISHED: tuple[JobStatus, ...] = ("queued", "running")
MOST_CRASHES = 5
"""With no new checkpoint between them."""

_ON_ARRIVAL: dict[JobStatus, dict[str, Any]] = {
    "queued": {"stage": "Waiting for a worker", "error": None},
    "running": {"stage": "Starting"},
    "succeeded": {"stage": "Finished", "progress": 1.0, "checkpoints": {}},
}


def move(session: Session, job_id: str, status: JobStatus, **values: Any) -> bool:
    """Move a job to `status` if its present state allows that, and say whether it did."""
    origins = [origin for origin, destinations in MOVES.items() if status in destinations]
    values = _ON_ARRIVAL.get(status, {}) | values | {"finished_at": None if status in UNFINISHED else now()}
    change = update(JobRow).where(JobRow.id == job_id, JobRow.status.in_(origins))
    return changes(session, change.values(status=status, **values))


class Superseded(Exception):
    """The job was cancelled, or has gone on to a later attempt."""


@dataclass(frozen=True)
class Attempt:
    """One worker's right to write to a running job."""

    workspace: Workspace
    job_id: str
    number: int
    clock_offset: float | None = None
    """From `time.monotonic` to the seconds that the job has run. None for an attempt on another worker."""

    @contextmanager
    def transaction(self, **values: Any) -> Iterator[Session]:
        with self.workspace.transaction() as session:
            self.renew(session, **values)
            yield session

    def renew(self, session: Session, **values: Any) -> None:
        """Renew the heartbeat, set `values` and lock the job's row, or raise `Superseded`. Every write calls it."""
        mine = update(JobRow).where(JobRow.id == self.job_id, JobRow.status == "running", JobRow.attempt == self.number)
        if self.clock_offset is not None:
            seconds = time.monotonic() + self.clock_offset
            values |= {"seconds_run": seconds, "turns": queue.turns_in(seconds, self.workspace.allowances.turn_seconds)}
        if not changes(session, mine.values(heartbeat_at=now(), **values)):
            raise Superseded

    def heartbeat(self) -> None:
        with self.transaction():
            pass

    def fail(self, problem: Problem) -> None:
        with self.transaction() as session:
            move(session, self.job_id, "failed", error=problem)

    def release(self) -> None:
        """Put the job back in the queue, without counting a crash."""
        with self.transaction() as session:
            move(session, self.job_id, "queued")

    def crash(self, cause: str) -> None:
        """Count a crash, and queue the job again. If it has crashed too often, fail it instead."""
        with self.transaction(crashes=JobRow.crashes + 1) as session:
            if session.get_one(JobRow, self.job_id).crashes < MOST_CRASHES:
                move(session, self.job_id, "queued")
            else:
                message = f"The job was cut short {MOST_CRASHES} times in a row. The last time, {cause}"
                move(session, self.job_id, "failed", error=Problem(code="crashed", message=message))


def claim(workspace: Workspace, job_id: str, worker_id: str | None = None) -> Attempt | None:
    """Start an attempt. Return None if the job is no longer queued, as when another worker was quicker."""
    values = {"attempt": JobRow.attempt + 1, "worker_id": worker_id, "heartbeat_at": now()}
    with workspace.transaction() as session:
        if not move(session, job_id, "running", **values):
            return None
        job = session.get_one(JobRow, job_id)
        job.started_at = job.started_at or now()
        session.execute(delete(EpochRow).where(EpochRow.job_id == job_id))  # a checkpoint tells them again
        return Attempt(workspace, job_id, job.attempt, job.seconds_run - time.monotonic())
