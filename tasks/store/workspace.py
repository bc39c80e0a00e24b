"""One installation's records, files and queue. Most functions in `tasks` take one first."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from sqlalchemy.orm import Session

from acclimate.core.data.limits import Limits
from acclimate.tasks import CACHE_FOLDER
from acclimate.tasks.store import database, installation
from acclimate.tasks.store.allowances import Allowances
from acclimate.tasks.store.broker import Broker
from acclimate.tasks.store.circuit_breaker import CircuitBreaker
from acclimate.tasks.store.records import SHARED
from acclimate.tasks.store.storage import Storage


class Workspace:
    def __init__(
        self,
        home: Path,
        *,
        database_url: str | None = None,
        broker_url: str | None = None,
        storage_url: str | None = None,
        limits: Limits | None = None,
        allowances: Allowances | None = None,
    ) -> None:
        self.home = home.resolve()
        self.cache = self.home / CACHE_FOLDER
        self.uploads = self.home / "uploads"
        self.scratch = self.home / "scratch"
        for folder in (self.cache, self.uploads, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        self.limits, self.allowances = limits or Limits(), allowances or Allowances()
        self.storage = Storage(storage_url or self.home / "storage", self.cache / "downloads")
        self.engine = database.connect(database_url or database.sqlite_url(self.home / "records.db"))
        self._breaker = CircuitBreaker(database.UNREACHABLE)
        with FileLock(self.home / "migration.lock"):  # SQLite does not wait for a rival when it turns on WAL
            database.migrate(self.engine)
        with self.transaction() as session:
            self.id = installation.identify(session, self.storage)
        self.broker = Broker(broker_url or f"sqla+{database.sqlite_url(self.home / 'queue.db')}", self.id)

    def cache_of(self, project_id: str) -> Path:
        """Return a project's cache folder. If projects shared features, a quick job would reveal another's images."""
        return self.cache if project_id == SHARED else self.cache / "features" / f"project-{project_id}"

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        session = Session(self.engine, expire_on_commit=False)
        with self._breaker.guard(), database.explained(), session, session.begin():
            yield session

    @contextmanager
    def scratch_folder(self, prefix: str = "") -> Iterator[Path]:
        with TemporaryDirectory(prefix=prefix, dir=self.scratch, ignore_cleanup_errors=True) as folder:
            yield Path(folder)
