"""Opening the database, and bringing its tables up to date."""

import re
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from pydantic_core import to_json
from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Unreachable, disk_full

UNREACHABLE = "database_unreachable"
LOCK_SECONDS = 6
"""The longest wait for another transaction. A request must fail within 15, and may then wait for the storage too."""
_MIGRATION_LOCK = 0xACC11


def sqlite_url(file: Path) -> str:
    return URL.create("sqlite", database=str(file)).render_as_string()


def connect(url: str) -> Engine:
    try:
        parsed = make_url(url)
        open_connection = _DIALECTS[parsed.get_backend_name()]
    except (exc.ArgumentError, KeyError, ValueError):
        raise AcclimateError(
            "bad_setting", "ACCLIMATE_DATABASE_URL must be like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE."
        ) from None
    engine = create_engine(
        parsed,
        pool_pre_ping=True,
        max_overflow=40,  # one for each of the web server's threads
        pool_timeout=3,
        json_serializer=lambda value: to_json(value, inf_nan_mode="null").decode(),
    )
    event.listen(engine, "do_connect", lambda _, __, names, options: open_connection(*names, **options))
    return engine


def _open_sqlite(file: str, **options: Any) -> Any:
    options.setdefault("timeout", LOCK_SECONDS)
    connection = sqlite3.connect(file, **options)
    if not connection.execute("PRAGMA page_count").fetchone()[0]:
        connection.execute("PRAGMA auto_vacuum = FULL")  # so that deleting shrinks the file
    for pragma in ("journal_mode = WAL", "foreign_keys = ON"):
        connection.execute(f"PRAGMA {pragma}")
    return connection


def _open_postgresql(**options: Any) -> Any:
    from acclimate.tasks.store.postgresql import SILENCE_SECONDS, WatchedConnection  # psycopg takes a while to import

    connection = WatchedConnection.open(**{"connect_timeout": SILENCE_SECONDS, "tcp_user_timeout": 30_000} | options)
    # A frozen worker must not keep its job's row locked for ever.
    connection.execute(f"SET idle_in_transaction_session_timeout = '60s'; SET lock_timeout = '{LOCK_SECONDS}s'")
    connection.commit()
    return connection


_DIALECTS: dict[str, Callable[..., Any]] = {"sqlite": _open_sqlite, "postgresql": _open_postgresql}


@contextmanager
def explained() -> Iterator[None]:
    """Turn the database's failures into errors that a user can act on."""
    try:
        yield
    except exc.DataError:
        raise AcclimateError("invalid_request", "A value holds a character, such as NUL, that is not text.") from None
    except exc.TimeoutError as error:
        raise _unreachable("is busy: all connections to it are in use. Try again in a moment.") from error
    except exc.DBAPIError as error:
        if not (isinstance(error, exc.OperationalError) or error.connection_invalidated):
            raise
        cause = str(error.orig).partition("\n")[0]
        if "disk is full" in cause or "No space left" in cause:
            raise disk_full() from error
        if re.search("is locked|lock timeout", cause):
            raise _unreachable("is busy: another process has locked it. Try again in a moment.") from error
        if re.search("readonly|read-only|unable to open|disk I/O", cause):
            raise _unreachable(f"cannot be written: {cause}. Check its disk, quota and permissions.") from error
        raise _unreachable(f"does not answer: {cause}") from error


def _unreachable(why: str) -> Unreachable:
    return Unreachable(UNREACHABLE, f"The database {why}")


def migrate(engine: Engine) -> None:
    """Bring the tables up to date. If two processes start at once, one waits and then finds nothing to do."""
    with explained(), engine.begin() as connection:
        connection.detach()  # so that its settings end with it
        # SQLite's driver begins no transaction for DDL, so a crash would leave half of the tables.
        if engine.dialect.name == "sqlite":
            # It alters a table by copying it, and dropping the old one must not cascade.
            waiting = ["PRAGMA foreign_keys = OFF", "PRAGMA busy_timeout = 600000", "BEGIN IMMEDIATE"]
        else:
            waiting = ["SET LOCAL lock_timeout = 0", f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"]
        for statement in waiting:
            connection.exec_driver_sql(statement)
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "acclimate.migrations:.")
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise AcclimateError(
                "newer_database", f"The database is from a newer release of Acclimate. Upgrade this machine. ({error})"
            ) from error
