"""What all tables share."""

from datetime import datetime

from sqlalchemy import MetaData, String, Text
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from acclimate.tasks.store.columns import Moment, new_id, now

ID = String(32)
WORD = String(16)
SHA256 = String(64)


class Base(DeclarativeBase):
    # Later revisions can only alter a constraint that has a name.
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map = {str: Text, datetime: Moment}  # noqa: RUF012


class Entity(Base):
    __abstract__ = True

    id: Mapped[str] = mapped_column(ID, primary_key=True, default=new_id, sort_order=-1)
    created_at: Mapped[datetime] = mapped_column(default=now, sort_order=-1)
