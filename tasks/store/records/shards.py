"""Features that workers compute for each other."""

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from tasks.store.records.base import Entity


class ShardRow(Entity):
    """Some of a data set's images, whose features one worker computes for all."""

    __tablename__ = "shards"

    dataset_id: Mapped[str] = mapped_column(ForeignKey("datasets.id", ondelete="CASCADE"))
