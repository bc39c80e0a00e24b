"""Files by the SHA-256 of their bytes, on any file system that fsspec knows. `holdings` decides which stay."""

import shutil
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from fsspec.implementations.local import LocalFileSystem

from acclimate.core.errors import AcclimateError
from acclimate.core.files import atomic_write, file_sha256, unwritable
from acclimate.tasks.errors import Damaged, Unreachable
from acclimate.tasks.store import remote
from acclimate.tasks.store.circuit_breaker import CircuitBreaker
from acclimate.tasks.store.hashes import is_whole

THREADS = 8
"""For moving many files: an object store's round trips would otherwise add up."""
_FAILING_SECONDS = 120


class Storage:
    def __init__(self, where: str | Path, downloads: Path) -> None:
        """Open `where`, a folder or a URL with any options as its query. Remote files are fetched to `downloads`."""
        self._files, self._root = remote.open_url(where) if isinstance(where, str) else (LocalFileSystem(), str(where))
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._folder = Path(self._root) if self._is_local else downloads
        self._fetching: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._breaker = CircuitBreaker(remote.UNREACHABLE, 5)  # an upload is read for a while before it is stored
        self._failing_since: dict[str, float] = {}

    def put(self, file: Path, sha256: str) -> None:
        """Store a file, replacing a damaged copy. A remote one is always sent, since checking would cost as much."""
        if not self._is_local:
            with self._explained():
                self._send(file, sha256)
        elif not is_whole(self.place(sha256), sha256):
            with atomic_write(self.place(sha256)) as aside:
                shutil.copyfile(file, aside)

    def place(self, sha256: str) -> Path:
        """Return the local path at which `fetch` puts a file. The file may not be there yet."""
        return self._folder / sha256[:2] / sha256

    def fetch(self, sha256: str, name: str | None = None) -> Path:
        """Return a file on this machine with those bytes, or raise `Damaged`. Callers must not change it."""
        with self._fetching.setdefault(sha256, threading.Lock()):  # so that it is downloaded and hashed once
            if is_whole(place := self.place(sha256), sha256, is_cached=not self._is_local):
                return place
            if not self._is_local and self._download(sha256, place):
                return place
        if self.read_mark() is None:
            raise AcclimateError(
                "storage_refused", "The whole storage is gone. Check that its disk is mounted, or its bucket exists."
            )
        raise Damaged(sha256, name)

    def size(self, sha256: str) -> int:
        """Return a stored file's size in bytes, or 0 if it is missing."""
        with self._explained(), suppress(FileNotFoundError):
            return int(self._files.size(self._key(sha256)))
        return 0

    def is_intact(self, sha256: str, scratch: Path) -> bool:
        """Return whether the stored file matches its hash. It ignores earlier checks and any cached copy."""
        try:
            if self._is_local:
                return file_sha256(self.place(sha256)) == sha256
            return self._download(sha256, scratch / sha256)
        except FileNotFoundError:
            return False
        finally:
            (scratch / sha256).unlink(missing_ok=True)

    def delete(self, hashes: Sequence[str]) -> None:
        for sha256 in hashes:
            self.place(sha256).unlink(missing_ok=True)
        if hashes and not self._is_local:
            with self._explained():
                self._files.rm([self._key(sha256) for sha256 in hashes])

    def read_mark(self) -> str | None:
        """Return the id of the installation that this storage belongs to, or None if it is not marked."""
        with self._explained():
            try:
                return str(self._files.cat_file(f"{self._root}/installation").decode())
            except FileNotFoundError:
                return None

    def write_mark(self, installation_id: str) -> None:
        if self._is_local:
            self._folder.mkdir(parents=True, exist_ok=True)
        with self._explained():
            self._files.pipe_file(f"{self._root}/installation", installation_id.encode())

    def _download(self, sha256: str, file: Path) -> bool:
        """Download a stored file, and return whether it matches its hash. A damaged download is deleted."""
        with self._explained(), suppress(FileNotFoundError), atomic_write(file) as aside:
            self._files.get_file(self._key(sha256), str(aside))
        if not (is_good := is_whole(file, sha256)):
            file.unlink(missing_ok=True)
        return is_good

    def _key(self, sha256: str) -> str:
        return f"{self._root}/{sha256[:2]}/{sha256}"

    @contextmanager
    def _explained(self) -> Iterator[None]:
        with self._breaker.guard():
            try:
                yield
            except Exception as error:  # each file system has its own exceptions
                is_from_this_disk = unwritable(error) and not remote.status_of(error)
                if self._is_local or is_from_this_disk or isinstance(error, AcclimateError):
                    raise
                raise remote.explained(error) from error

    def _send(self, file: Path, sha256: str) -> None:
        """Upload a file. If the server keeps failing the write but answers reads, report it as full.

        Some full servers only answer 500, or nothing. Unlike a server that is down, they still answer reads.
        """
        if since := self._failing_since.pop(sha256, None):
            self._files.exists(self._key(sha256))
        try:
            self._files.put_file(str(file), self._key(sha256))  # an object store shows a file only once it is whole
        except Exception as error:
            self._failing_since[sha256] = since or time.monotonic()
            is_unexplained = isinstance(remote.explained(error), Unreachable)
            if is_unexplained and since and time.monotonic() - since > _FAILING_SECONDS:
                raise remote.full("it answers reads, but keeps failing a write") from error
            raise
