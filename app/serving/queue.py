"""The images that wait for the app, in one SQLite file of bounded size."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from pathlib import Path

from acclimate.app.serving.folder import PRIVATE_FILE
from acclimate.app.serving.keeping import Entry, Kept
from acclimate.app.serving.metrics import Metrics
from acclimate.core.errors import AcclimateError

MOST_IMAGES = 100_000  # a week's sending at the default rate
BATCH_IMAGES, BATCH_BYTES = 32, 64 * 2**20
"""What the app takes in one request."""
# With these pragmas a commit survives the process without waiting for the disk, and the files shrink again.
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA journal_size_limit = 8000000;
    CREATE TABLE IF NOT EXISTS images (
        key TEXT PRIMARY KEY, name TEXT, reason TEXT, usefulness REAL, label TEXT, is_raw INTEGER, content BLOB
    );
    CREATE INDEX IF NOT EXISTS by_usefulness ON images (usefulness);
    CREATE TABLE IF NOT EXISTS owner (model_id TEXT);
"""
_ENTRY = "name, reason, usefulness, label"
_log = logging.getLogger(__name__)


class Queue:
    """The images that wait to be sent to the app. Any thread may use the queue, but only one process."""

    def __init__(self, folder: Path, most_bytes: int, metrics: Metrics, model_id: str | None = None) -> None:
        self._file, self._most_bytes, self._metrics = folder / "queue.db", most_bytes, metrics
        self.largest = min(most_bytes, BATCH_BYTES)
        """The bytes of the largest image that it keeps."""
        self._model_id, self._lock = model_id, threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._images = self._bytes = 0
        self._is_failing = False
        self.add([])  # This counts what an earlier run left, and applies a limit that has been lowered.

    def add(self, images: Sequence[Kept]) -> bool:
        """Keep the images, and drop the least useful past the limits. Return whether all of these were kept."""
        fitting = [image for image in images if len(image.content) <= self.largest]
        self._metrics.dropped.labels("too_large").inc(len(images) - len(fitting))
        try:
            with self._transaction() as database:
                for image in fitting:
                    self._put(database, image)
                dropped = set(self._trim(database))
        except (sqlite3.Error, OSError) as error:
            if not self._is_failing:
                _log.warning("Images are served but not kept, since %s cannot be written: %s", self._file, error)
            self._is_failing = True
            self._metrics.dropped.labels("disk").inc(len(fitting))
            return False
        self._is_failing = False
        self._metrics.dropped.labels("full").inc(len(dropped))
        return len(fitting) == len(images) and dropped.isdisjoint(image.key for image in fitting)

    def best(self, most: int) -> list[Kept]:
        """Return the most useful images that fit in one request to the app. They stay in the queue."""
        batch, room = [], BATCH_BYTES
        with self._transaction() as database:
            query = f"SELECT key, is_raw, length(content), {_ENTRY} FROM images ORDER BY usefulness DESC LIMIT ?"
            for key, is_raw, size, *entry in database.execute(query, [min(most, BATCH_IMAGES)]).fetchall():
                if (room := room - size) < 0:
                    break
                [content] = database.execute("SELECT content FROM images WHERE key = ?", [key]).fetchone()
                batch.append(Kept(Entry(*entry), key, content, is_raw))
        return batch

    def remove(self, images: Sequence[Kept]) -> None:
        """Delete images that `best` gave. One that has gained a label or a reason since then stays, to go again."""
        with self._transaction() as database:
            for image in images:
                if self._entry(database, image.key) == image.entry:
                    self._delete(database, image.key, len(image.content))

    def _put(self, database: sqlite3.Connection, image: Kept) -> None:
        if not (earlier := self._entry(database, image.key)):
            row = image.key, *astuple(image.entry), image.is_raw, image.content
            database.execute("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self._images, self._bytes = self._images + 1, self._bytes + len(image.content)
        elif (entry := earlier.merged(image.entry)) != earlier:
            database.execute(f"UPDATE images SET ({_ENTRY}) = (?, ?, ?, ?) WHERE key = ?", (*astuple(entry), image.key))

    def _trim(self, database: sqlite3.Connection) -> Iterator[str]:
        while self._bytes > self._most_bytes or self._images > MOST_IMAGES:
            query = "SELECT key, length(content) FROM images ORDER BY usefulness LIMIT 1"
            key, size = database.execute(query).fetchone()
            self._delete(database, key, size)
            yield key

    def _entry(self, database: sqlite3.Connection, key: str) -> Entry | None:
        row = database.execute(f"SELECT {_ENTRY} FROM images WHERE key = ?", [key]).fetchone()
        return Entry(*row) if row else None

    def _delete(self, database: sqlite3.Connection, key: str, size: int) -> None:
        database.execute("DELETE FROM images WHERE key = ?", [key])
        self._images, self._bytes = self._images - 1, self._bytes - size

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a transaction, opening the file if needed. The totals are restored if it does not commit."""
        with self._lock:
            database = self._database = self._database or self._open()
            before = self._images, self._bytes
            try:
                with database:
                    yield database
            except BaseException:
                self._images, self._bytes = before
                with suppress(sqlite3.Error):  # On a full disk, this lets the next write reuse the log's space.
                    database.execute("PRAGMA wal_checkpoint")
                raise
            self._metrics.waiting.set(self._images)

    def _open(self) -> sqlite3.Connection:
        self._file.touch(PRIVATE_FILE)
        database = sqlite3.connect(self._file, timeout=0, check_same_thread=False)
        try:
            database.executescript(_SCHEMA)
            totals = "SELECT count(*), coalesce(sum(length(content)), 0) FROM images"
            self._images, self._bytes = database.execute(totals).fetchone()
            self._claim(database)
        except (sqlite3.Error, AcclimateError):
            database.close()
            raise
        return database

    def _claim(self, database: sqlite3.Connection) -> None:
        """Record which model the images are kept for. Raise if those that wait were kept for another one."""
        [owner] = database.execute("SELECT max(model_id) FROM owner").fetchone()
        if self._images and owner:
            if self._model_id not in (owner, None):
                raise AcclimateError(
                    "queue_of_another_model",
                    f"The images that wait in {self._file.parent} are for another model. To send them, start with "
                    "that model's token. To leave them, give this model its own --folder.",
                )
        elif owner != self._model_id:
            with database:
                database.execute("REPLACE INTO owner (rowid, model_id) VALUES (1, ?)", [self._model_id])
