"""The installation in numbers, for monitoring."""

from typing import get_args

from pydantic import BaseModel
from sqlalchemy import func, select

from acclimate.tasks.store import viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.records import JobRow, JobStatus
from acclimate.tasks.store.workspace import Workspace


class JobCounts(BaseModel):
    jobs: dict[str, int]
    """By status."""
    oldest_queued_seconds: float


@viewers.unrestricted()
def of_jobs(workspace: Workspace) -> JobCounts:
    with workspace.transaction() as session:
        counts = session.execute(select(JobRow.status, func.count()).group_by(JobRow.status)).all()
        jobs = dict.fromkeys(get_args(JobStatus), 0) | dict(counts)
        oldest = session.scalar(select(func.min(JobRow.queued_at)).filter_by(status="queued"))
    return JobCounts(jobs=jobs, oldest_queued_seconds=(now() - oldest).total_seconds() if oldest else 0)
