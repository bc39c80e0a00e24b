"""Later images on their way into a model, and the tokens with which model servers send them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.core.contract.arrivals import Reason
from acclimate.tasks.store.records.base import SHA256, WORD, Base, Entity


class LaterImageRow(Base):
    """An image that waits to join a model, which holds its file. The row is deleted once the evidence has it."""

    __tablename__ = "later_images"

    id: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    path: Mapped[str]
    sha256: Mapped[str] = mapped_column(SHA256)
    reason: Mapped[Reason] = mapped_column(WORD)
    name: Mapped[str]
    at: Mapped[datetime]


class ServerTokenRow(Entity):
    """A token that lets a model server use one model. Only the hash of its secret is stored."""

    __tablename__ = "server_tokens"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    name: Mapped[str]
    secret_sha256: Mapped[str] = mapped_column(SHA256, index=True)
    account: Mapped[str | None] = mapped_column(ForeignKey("accounts.name", ondelete="CASCADE"))
    """Whoever made it. It is None where there was no login."""
