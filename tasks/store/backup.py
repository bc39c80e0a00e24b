"""A copy of the database at one moment, with every file that it then held."""

import os
import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import Engine, select

from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Damaged
from acclimate.tasks.store.checking import Finding, findings
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.records import HoldingRow
from acclimate.tasks.store.storage import THREADS, Storage
from acclimate.tasks.store.workspace import Workspace

_HELD = select(HoldingRow.sha256).distinct()


def back_up(workspace: Workspace, folder: Path) -> list[tuple[str, list[Finding]]]:
    """Back up into an empty folder while the server runs. Return what `check` would for the copied or missing files.

    If a file is deleted before its turn, the database is saved again, and only the files that are new are added.
    """
    copy, copied = Storage(folder / "storage", folder), set[str]()
    copy.write_mark(workspace.id)

    def take(sha256: str) -> None:
        with suppress(Damaged):
            copy.put(workspace.storage.fetch(sha256), sha256)
            copied.add(sha256)

    save = _save_sqlite if workspace.engine.dialect.name == "sqlite" else _save_postgresql
    while True:
        held = save(workspace.engine, folder)
        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(take, held - copied))
        with workspace.transaction() as session:
            lock(session)  # which waits for a deletion that is under way
            if not held - copied - set(session.scalars(_HELD)):
                break
    copy.delete(list(copied - held))
    # A file is held before it is stored, so one that was on its way may have arrived by now.
    missed = {sha256: findings(workspace, sha256) for sha256 in held - copied}
    for sha256 in missed:
        take(sha256)
    return [(sha256, [] if sha256 in copied else missed[sha256]) for sha256 in sorted(held)]


def _save_sqlite(engine: Engine, folder: Path) -> set[str]:
    with engine.connect() as connection, closing(sqlite3.connect(folder / "records.db")) as saved:
        connection.connection.backup(saved)
        return {sha256 for [sha256] in saved.execute(str(_HELD))}


def _save_postgresql(engine: Engine, folder: Path) -> set[str]:
    if not shutil.which("pg_dump"):
        raise AcclimateError("no_backup", "A backup of PostgreSQL needs pg_dump. Install PostgreSQL's client programs.")
    url = engine.url._replace(drivername="postgresql", password=None).render_as_string()
    secret = {"PGPASSWORD": engine.url.password} if engine.url.password else {}  # others can read a command's words
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        moment = connection.exec_driver_sql("SELECT pg_export_snapshot()").scalar()
        command = ["pg_dump", "--format=custom", f"--snapshot={moment}", f"--file={folder / 'records.dump'}", url]
        if (ran := subprocess.run(command, env=os.environ | secret, capture_output=True, text=True)).returncode:
            raise AcclimateError("no_backup", f"The database could not be saved. {ran.stderr.strip()}")
        return set(connection.scalars(_HELD))
