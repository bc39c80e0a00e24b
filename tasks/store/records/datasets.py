"""What users upload."""

from typing import Literal

from sqlalchemy import BigInteger, ForeignKey
from sqlalchemy.orm import Mapped, mapped_column, relationship

from acclimate.core.data.imageset import Skipped, Traits
from acclimate.core.data.layouts.reading import Reading
from acclimate.tasks.errors import Problem
from acclimate.tasks.store.columns import Document
from acclimate.tasks.store.records.accounts import Owned
from acclimate.tasks.store.records.base import ID, SHA256, WORD, Base, Entity

DatasetKind = Literal["source", "target"]
DatasetStatus = Literal["receiving", "reading", "ambiguous", "ready"]


class SnapshotRow(Entity):
    """A fixed set of images with their labels. It never changes, so a job keeps the labels that it started with."""

    __tablename__ = "snapshots"

    images: Mapped[int]
    classes: Mapped[dict[str, int]] = mapped_column(Document(dict[str, int]))
    skipped: Mapped[tuple[Skipped, ...]] = mapped_column(Document(tuple[Skipped, ...]), deferred=True)
    tables: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]), deferred=True)
    """Path → SHA-256 of the label tables among the images."""
    traits: Mapped[Traits | None] = mapped_column(Document(Traits), deferred=True)
    """None in a snapshot of release 0.1.0."""


class ImageRow(Base):
    __tablename__ = "images"

    snapshot_id: Mapped[str] = mapped_column(ForeignKey("snapshots.id", ondelete="CASCADE"), primary_key=True)
    position: Mapped[int] = mapped_column(primary_key=True)
    path: Mapped[str]
    sha256: Mapped[str] = mapped_column(SHA256, index=True)
    label: Mapped[str | None]


class TableRow(Owned):
    """An uploaded label table."""

    __tablename__ = "label_tables"

    name: Mapped[str]
    sha256: Mapped[str] = mapped_column(SHA256)
    used_with: Mapped[str | None] = mapped_column(ID)
    """The data set that it was last read for. It is deleted with that."""


class BackboneRow(Owned):
    """An uploaded checkpoint of a backbone."""

    __tablename__ = "backbones"

    files: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]))


class DatasetRow(Owned):
    __tablename__ = "datasets"

    name: Mapped[str]
    kind: Mapped[DatasetKind] = mapped_column(WORD)
    status: Mapped[DatasetStatus] = mapped_column(WORD, default="receiving")
    progress: Mapped[float] = mapped_column(default=0.0)
    error: Mapped[Problem | None] = mapped_column(Document(Problem))
    reading: Mapped[Reading | None] = mapped_column(Document(Reading))
    table_id: Mapped[str | None] = mapped_column(ForeignKey("label_tables.id"))
    scanned_id: Mapped[str | None] = mapped_column(ForeignKey("snapshots.id"))
    """Every image that decoded, before a layout gave it a class."""
    snapshot_id: Mapped[str | None] = mapped_column(ForeignKey("snapshots.id"))
    """What a new job gets."""

    snapshot: Mapped[SnapshotRow | None] = relationship(foreign_keys=[snapshot_id], lazy="joined")


class PartRow(Base):
    """A file of an upload that has not been read yet."""

    __tablename__ = "upload_parts"

    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"), primary_key=True)
    key: Mapped[str] = mapped_column(SHA256, primary_key=True)
    """The hash of `path`, and the part's name on disk, so that no user's path reaches the file system."""
    path: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger)
    received: Mapped[int] = mapped_column(BigInteger)
    batch: Mapped[int | None]
    """The same for files that were announced together."""
