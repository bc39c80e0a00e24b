"""Fetching one record, or one page of many."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

from pydantic import BaseModel, ConfigDict
from sqlalchemy import CursorResult, Delete, Select, Update, func, select, update
from sqlalchemy.orm import Session

from acclimate.tasks.errors import NotFound

T = TypeVar("T")

PAGE_SIZE = 48


class View(BaseModel):
    """The base class of what pages and routes get in place of an SQL row."""

    model_config = ConfigDict(from_attributes=True)


class Page(BaseModel, Generic[T]):
    items: list[T]
    total: int
    """Of all pages."""


def find(session: Session, table: type[T], key: object, what: str) -> T:
    row = session.get(table, key)
    if row is None:
        raise NotFound(what)
    return row


def changes(session: Session, statement: Update | Delete) -> bool:
    """Run the statement, and return whether it matched any row. RETURNING would need SQLite 3.35."""
    return cast(CursorResult[Any], session.execute(statement)).rowcount > 0


def lock_row(session: Session, table: Any, key: str) -> None:
    """Lock a row until this transaction ends. It writes to the row, since SQLite has no SELECT FOR UPDATE."""
    session.execute(update(table).filter_by(id=key).values(created_at=table.created_at))


def page_of(session: Session, query: Select[Any], view: Callable[[Any], T], offset: int, limit: int | None) -> Page[T]:
    total = session.scalars(select(func.count()).select_from(query.order_by(None).subquery())).one()
    return Page(items=[view(row) for row in session.scalars(query.offset(offset).limit(limit))], total=total)
