"""People's labels for target images, and how they were asked."""

from datetime import datetime
from typing import Literal

from sqlalchemy import ForeignKey, Index
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.tasks.store.columns import Document, now
from acclimate.tasks.store.records.base import SHA256, WORD, Base, Entity

ReviewKind = Literal["settle", "check", "improve"]
Draw = Literal["random", "scoring", "picked", "differing", "look-alike", "chosen", "table"]
"""How an answer's image came to be asked about. `scoring` and `table` are rows of the two kinds of table."""
Dealing = Draw | Literal["skipped"]
BatchPurpose = Literal["both", "improve", "measure", "compare"]


class ReviewRow(Entity):
    __tablename__ = "reviews"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    kind: Mapped[ReviewKind] = mapped_column(WORD)
    questions: Mapped[list[int]] = mapped_column(Document(list[int]))
    """Positions of the images to ask about, in order. Empty for `improve`, where the user picks."""
    child_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"))


class BatchRow(Entity):
    """The images that one person was last dealt."""

    __tablename__ = "batches"

    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    other_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    purpose: Mapped[BatchPurpose] = mapped_column(WORD)
    author: Mapped[str | None]
    seat: Mapped[str]
    images: Mapped[dict[str, Dealing]] = mapped_column(Document(dict[str, Dealing]))
    """By SHA-256, in the order of asking."""
    used_at: Mapped[datetime] = mapped_column(default=now)


class AnswerRow(Base):
    """A person's latest answer for an image counts. The earlier ones stay, for undo."""

    __tablename__ = "target_answers"
    __table_args__ = (Index(None, "target_id", "sha256"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    target_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
    sha256: Mapped[str] = mapped_column(SHA256)
    label: Mapped[str | None]
    draw: Mapped[Draw] = mapped_column(WORD)
    released: Mapped[bool] = mapped_column(default=False)
    author: Mapped[str | None]
    seat: Mapped[str]
    created_at: Mapped[datetime]
    batch_id: Mapped[str | None] = mapped_column(ForeignKey("batches.id", ondelete="SET NULL"), index=True)
    review_id: Mapped[str | None] = mapped_column(ForeignKey("reviews.id", ondelete="SET NULL"), index=True)
    position: Mapped[int | None]
    """Of the image in that review's job."""
