"""Later images on their way into a model, and the tokens with which model servers send them."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.core.contract.arrivals import Reason
from acclimate.tasks.store.records.base import SHA256, WORD, Base, Entity


class LaterImageRow(Base):
    """It is deleted once the model's evidence has the image. Until then, the model holds the file."""

    __tablename__ = "later_images"

    id: Mapped[int] = mapped_column(primary_key=True)
    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"), index=True)
    path: Mapped[str]
    sha256: Mapped[str] = mapped_column(SHA256)
    reason: Mapped[Reason] = mapped_column(WORD)
    name: Mapped[str]
    at: Mapped[datetime]


class ServerTokenRow(Entity):
    """Its secret is not stored."""

    __tablename__ = "server_tokens"

    model_id: Mapped[str] = mapped_column(ForeignKey("models.id", ondelete="CASCADE"))
    name: Mapped[str]
    secret_sha256: Mapped[str] = mapped_column(SHA256, index=True)
    account: Mapped[str | None] = mapped_column(ForeignKey("accounts.name", ondelete="CASCADE"))
    """Whoever made it. It is None where there was no login."""
