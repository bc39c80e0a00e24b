"""Jobs, and the epochs of their training."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Labels, Epoch, JobKind
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import JobWarning, Precision, Verdict
from acclimate.tasks.errors import Problem
from acclimate.tasks.store.columns import Document, now
from acclimate.tasks.store.records.accounts import Owned
from acclimate.tasks.store.records.base import ID, WORD, Base
from acclimate.tasks.store.records.datasets import DatasetRow

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobRow(Owned):
    __tablename__ = "jobs"

    kind: Mapped[JobKind] = mapped_column(WORD, server_default="adapt")
    name: Mapped[str | None]
    source_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    target_id: Mapped[str] = mapped_column(ForeignKey("datasets.id"))
    source_snapshot_id: Mapped[str] = mapped_column(ForeignKey("snapshots.id"))
    target_snapshot_id: Mapped[str] = mapped_column(ForeignKey("snapshots.id"))
    config: Mapped[JobConfig] = mapped_column(Document(JobConfig))
    target_labels: Mapped[Labels] = mapped_column(Document(Labels), default=dict, deferred=True)
    eval_labels: Mapped[Labels] = mapped_column(Document(Labels), default=dict, deferred=True)
    settle_answers: Mapped[Labels | None] = mapped_column(Document(Labels))
    warnings: Mapped[list[JobWarning] | None] = mapped_column(Document(list[JobWarning]))
    """About its inputs."""
    parent_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    precision: Mapped[Precision | None] = mapped_column(WORD)
    """What a `convert` job makes of its parent's model."""
    inputs: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), default=dict)
    """Path in the job's folder → SHA-256, for what it needs besides images."""
    needs_gpu: Mapped[bool] = mapped_column(default=False)
    started_by: Mapped[str | None]

    status: Mapped[JobStatus] = mapped_column(WORD, default="queued", index=True)
    queued_at: Mapped[datetime | None] = mapped_column(default=now)
    """When a user last asked for it to run."""
    turns: Mapped[int] = mapped_column(server_default="0")
    """How many it has used up. See `tasks.jobs.queue`."""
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
    """Name → SHA-256."""
    verdict: Mapped[Verdict | None] = mapped_column(WORD)
    estimated_accuracy: Mapped[Accuracy | None] = mapped_column(Document(Accuracy))

    source: Mapped[DatasetRow] = relationship(foreign_keys=[source_id])
    target: Mapped[DatasetRow] = relationship(foreign_keys=[target_id])

    @property
    def title(self) -> str:
        return self.name or f"{self.source.name} → {self.target.name}"


class EpochRow(Base):
    __tablename__ = "epochs"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    epoch: Mapped[Epoch] = mapped_column(Document(Epoch))
