"""Jobs, and the epochs of their training."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, false
from sqlalchemy.orm import Mapped, mapped_column, relationship

from acclimate.core.contract.job import Epoch, Labels
from acclimate.core.contract.result import JobWarning, Precision
from acclimate.tasks.errors import Problem
from acclimate.tasks.store.columns import Document, now
from acclimate.tasks.store.records.accounts import Owned
from acclimate.tasks.store.records.base import ID, WORD, Base
from acclimate.tasks.store.records.models import Adaptation, ModelRow

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobRow(Adaptation, Owned):
    """One run on a worker. It adapts, unless it has a `precision` to convert a version to, or `joins` later images."""

    __tablename__ = "jobs"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    name: Mapped[str | None]
    target_labels: Mapped[Labels] = mapped_column(Document(Labels), default=dict, deferred=True)
    eval_labels: Mapped[Labels] = mapped_column(Document(Labels), default=dict, deferred=True)
    use_answers: Mapped[bool] = mapped_column(server_default=false())
    """Whether its result learns from all of the target's answers, and not only from its own tables."""
    warnings: Mapped[list[JobWarning] | None] = mapped_column(Document(list[JobWarning]))
    """About its inputs."""
    version_id: Mapped[str | None] = mapped_column(ForeignKey("versions.id", ondelete="CASCADE"))
    precision: Mapped[Precision | None] = mapped_column(WORD)
    joins: Mapped[bool] = mapped_column(server_default=false())
    inputs: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), default=dict)
    """Path in the job's folder → SHA-256, for what it needs besides images."""
    needs_gpu: Mapped[bool] = mapped_column(default=False)
    started_by: Mapped[str | None]

    status: Mapped[JobStatus] = mapped_column(WORD, default="queued", index=True)
    queued_at: Mapped[datetime | None] = mapped_column(default=now)
    """When a user last asked for it to run."""
    turns: Mapped[int] = mapped_column(server_default="0")
    """How many it has used up. See `tasks.jobs.queue`."""
    rounds: Mapped[int] = mapped_column(server_default="0")
    """How often it has run again, to take in images that were answered while it ran."""
    attempt: Mapped[int] = mapped_column(default=0)
    """Raised by each claim. Only the attempt with this number may write."""
    crashes: Mapped[int] = mapped_column(default=0)
    """Since its last checkpoint."""
    checkpoints: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), default=dict, deferred=True)
    """Name → SHA-256."""
    worker_id: Mapped[str | None] = mapped_column(ID)
    stage: Mapped[str] = mapped_column(default="Waiting for a worker")
    progress: Mapped[float] = mapped_column(default=0.0)
    device: Mapped[str | None]
    seconds_run: Mapped[float] = mapped_column(default=0.0)
    """In all of its attempts."""
    started_at: Mapped[datetime | None]
    heartbeat_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    error: Mapped[Problem | None] = mapped_column(Document(Problem))
    files: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), default=dict)
    """Name → SHA-256, of what a conversion made."""

    model: Mapped[ModelRow] = relationship()

    @property
    def title(self) -> str:
        return self.name or self.model.name


ADAPTS = JobRow.precision.is_(None) & ~JobRow.joins


class EpochRow(Base):
    __tablename__ = "epochs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    epoch: Mapped[Epoch] = mapped_column(Document(Epoch))
