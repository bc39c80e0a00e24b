"""The installation, its stored files and its workers."""

from datetime import datetime

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.tasks.store.records.base import ID, SHA256, Base, Entity


class InstallationRow(Entity):
    """The installation, as the table's only row. Its id also marks the storage and names the queues."""

    __tablename__ = "installation"

    has_storage: Mapped[bool] = mapped_column(default=False)


class HoldingRow(Base):
    """One record's hold on a stored file. The file stays for as long as any record holds it."""

    __tablename__ = "holdings"

    owner_id: Mapped[str] = mapped_column(ID, primary_key=True)
    sha256: Mapped[str] = mapped_column(SHA256, primary_key=True, index=True)
    size: Mapped[int | None] = mapped_column(BigInteger)
    """In bytes. It is None until a worker has weighed a file that an earlier release stored."""


class WorkerRow(Entity):
    __tablename__ = "workers"

    name: Mapped[str]
    device: Mapped[str]
    has_gpu: Mapped[bool]
    speed: Mapped[float | None]
    """Billions of operations a second."""
    seen_at: Mapped[datetime]
    helps: Mapped[str | None] = mapped_column(ID)
    """The job that it was embedding for when it was last seen. This is only shown to people."""
