"""The predictions of release 0.1.0. Later results have theirs in stored files."""

from typing import Any

from sqlalchemy import JSON, ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.tasks.store.records.base import SHA256, Base


class PredictionRow(Base):
    """A `core.contract.result.Prediction`."""

    __tablename__ = "predictions"
    __table_args__ = tuple(Index(None, "job_id", column) for column in ("sha256", "reliability", "settle_rank"))

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    path: Mapped[str]
    sha256: Mapped[str] = mapped_column(SHA256)
    label: Mapped[str]
    confidence: Mapped[float]
    reliability: Mapped[float]
    selected: Mapped[bool | None]
    unknown: Mapped[bool]
    answered: Mapped[bool]
    settle_rank: Mapped[int | None]
    signals: Mapped[dict[str, Any]] = mapped_column(JSON)
    evidence: Mapped[dict[str, Any]] = mapped_column(JSON)
