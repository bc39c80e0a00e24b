"""Features that workers compute for each other."""

from collections.abc import Sequence

from sqlalchemy import Dialect, ForeignKey, Index, LargeBinary, TypeDecorator
from sqlalchemy.orm import Mapped, mapped_column

from acclimate.tasks.store.columns import Document
from acclimate.tasks.store.records.base import ID, Entity


class _Hashes(TypeDecorator[Sequence[str]]):
    """Stores a list of SHA-256 hashes as one binary value, with 32 bytes for each."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: Sequence[str] | None, dialect: Dialect) -> bytes:
        return bytes.fromhex("".join(value or ()))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> Sequence[str]:
        return (value or b"").hex(" ", 32).split()


class ShardRow(Entity):
    """The stored features of some of a data set's images."""

    __tablename__ = "shards"
    __table_args__ = (Index(None, "dataset_id", "key"),)

    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
    key: Mapped[str] = mapped_column(ID)
    images: Mapped[Sequence[str]] = mapped_column(_Hashes)
    files: Mapped[dict[str, str]] = mapped_column(Document(dict[str, str]))
    """The folder of each view → SHA-256."""
