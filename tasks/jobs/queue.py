"""The order in which waiting jobs get a worker."""

from sqlalchemy import func, select, tuple_
from sqlalchemy.orm import Session

from tasks.store.records import JobRow

_ORDER = (JobRow.turns, JobRow.queued_at, JobRow.id)


def place(session: Session, job: JobRow) -> int:
    """From 1, among the jobs that wait for the same kind of worker."""
    rivals = JobRow.status == "queued", JobRow.needs_gpu == job.needs_gpu
    before = tuple_(*_ORDER) < (job.turns, job.queued_at, job.id)
    return session.scalars(select(func.count()).where(*rivals, before)).one() + 1
