"""Features that workers compute for each other."""

from collections.abc import Sequence

from sqlalchemy import Dialect, ForeignKey, Index, LargeBinary, TypeDecorator
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.core.contract.shards import Order
from acclimate.tasks.store.columns import Document
from acclimate.tasks.store.records.base import ID, Entity


class _Hashes(TypeDecorator[Sequence[str]]):
    """SHA-256s, in 32 bytes each."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Sequence[str] | None, dialect: Dialect) -> bytes:
        return bytes.fromhex("".join(value or ()))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Sequence[str]:
        return (value or b"").hex(" ", 32).split()


class ShardRow(Entity):
    """Some of a data set's images, whose features one worker computes for all."""

    __tablename__ = "shards"
    __table_args__ = (Index(None, "dataset_id", "key"),)

    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
    key: Mapped[str] = mapped_column(ID)
    needs_gpu: Mapped[bool]
    order: Mapped[Order] = mapped_column(Document(Order), deferred=True)
    position: Mapped[int]
    images: Mapped[Sequence[str]] = mapped_column(_Hashes, deferred=True)
    job_id: Mapped[str | None] = mapped_column(ForeignKey("jobs.id", ondelete="SET NULL"), index=True)
    """One that waits for it."""
    worker_id: Mapped[str | None] = mapped_column(ID)
    """The one that has claimed it."""
    files: Mapped[dict[str, str] | None] = mapped_column(Document(dict[str, str]))
    """Once it is stored: the folder of each view → SHA-256."""
