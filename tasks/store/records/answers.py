"""People's labels for target images, and how they were asked."""

from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.core.contract.answers import Draw
from acclimate.tasks.store.columns import Document, now
from acclimate.tasks.store.records.base import ID, SHA256, WORD, Base, Entity

Dealing = Draw | Literal["skipped"]
BatchPurpose = Literal["both", "improve", "measure", "check", "compare"]
Purpose = Literal["train", "measure"]
KEPT_FOR = timedelta(minutes=30)
"""After so long without an answer, a person has left their batch, and its images may be dealt to others."""


class BatchRow(Entity):
    """The images that one person was last dealt, or the one question that they were last asked."""

    __tablename__ = "batches"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    job_id: Mapped[str | None] = mapped_column(ID)
    other_id: Mapped[str | None] = mapped_column(ID)
    """The versions that it was dealt for. It outlives both."""
    purpose: Mapped[BatchPurpose | Literal["question", "review"]] = mapped_column(WORD)
    author: Mapped[str | None]
    seat: Mapped[str]
    images: Mapped[dict[str, Dealing]] = mapped_column(Document(dict[str, Dealing]))
    """By SHA-256, in the order of asking."""
    used_at: Mapped[datetime] = mapped_column(default=now)


class AnswerTableRow(Entity):
    """A table whose rows were given as a target's answers."""

    __tablename__ = "answer_tables"

    target_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
    name: Mapped[str]
    purpose: Mapped[Purpose] = mapped_column(WORD)
    author: Mapped[str | None]
    seat: Mapped[str]
    held: Mapped[dict[str, str | None] | None] = mapped_column(Document(dict[str, str | None]))
    """Its labels by SHA-256, while it waits for a decision and counts for nothing."""


class AnswerRow(Base):
    """One answer for one image. A person's latest answer counts, and the earlier ones stay for undo."""

    __tablename__ = "target_answers"
    __table_args__ = (Index(None, "target_id", "sha256"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    target_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
    sha256: Mapped[str] = mapped_column(SHA256)
    label: Mapped[str | None]
    """The id of a class."""
    draw: Mapped[Draw] = mapped_column(WORD)
    released: Mapped[bool] = mapped_column(default=False)
    author: Mapped[str | None]
    seat: Mapped[str]
    created_at: Mapped[datetime]
    predicted: Mapped[str | None]
    table_id: Mapped[str | None] = mapped_column(ForeignKey("answer_tables.id", ondelete="CASCADE"), index=True)
