"""RHEL 9 has SQLite 3.34. So in these tests SQLAlchemy is told of that version, and newer SQL is refused."""

import re
import sqlite3

import pytest
from sqlalchemy import Engine, event

NEWER = re.compile(
    r"\b(RETURNING|DROP COLUMN|MATERIALIZED|(RIGHT|FULL)( OUTER)? JOIN|DISTINCT FROM)\b|->|\) STRICT"
    r"|\b(ceil(ing)?|floor|ln|log\d*|exp|pow(er)?|sqrt|mod|sign|trunc|format|unixepoch|unhex|timediff|octet_length"
    r"|concat(_ws)?|string_agg|jsonb\w*)\(",
    re.IGNORECASE,
)


@pytest.fixture(autouse=True)
def old_sqlite(monkeypatch):
    def refuse_newer(connection, cursor, statement, *_):
        assert connection.dialect.name != "sqlite" or not NEWER.search(statement), "SQLite 3.34 cannot run this"

    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 1))
    event.listen(Engine, "before_cursor_execute", refuse_newer)
    yield
    event.remove(Engine, "before_cursor_execute", refuse_newer)
