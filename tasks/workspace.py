"""One installation's records, files and queue. Every function in `tasks` takes one first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from sqlalchemy.orm import sessionmaker

from core.data.limits import Limits
from tasks import CACHE_FOLDER, broker, database
from tasks.storage import Storage


class Workspace:
    def __init__(
        self,
        home: Path,
        *,
        database_url: str | None = None,
        broker_url: str | None = None,
        storage_url: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.home = home.resolve()
        self.cache = self.home / CACHE_FOLDER
        self.uploads = self.home / "uploads"
        self.scratch = self.home / "scratch"
        for folder in (self.cache, self.uploads, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        self.limits = limits or Limits()
        self.storage = Storage(storage_url or self.home / "storage", self.cache / "downloads")
        self.celery = broker.celery_app(broker_url or f"sqla+{database.sqlite_url(self.home / 'queue.db')}")
        self.engine = database.connect(database_url or database.sqlite_url(self.home / "records.db"))
        with FileLock(self.home / "migration.lock"):
            database.migrate(self.engine)
        self.transaction = sessionmaker(self.engine, expire_on_commit=False).begin

    @contextmanager
    def scratch_folder(self, prefix: str = "") -> Iterator[Path]:
        with TemporaryDirectory(prefix=prefix, dir=self.scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)
