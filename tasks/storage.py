"""Files by the SHA-256 of their bytes, on any file system that fsspec knows."""

import hashlib
import shutil
from pathlib import Path

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from core.files import written_aside


class Storage:
    def __init__(self, where: str | Path, downloads: Path) -> None:
        """`where` is a URL or a folder. Files that are not on this machine are fetched into `downloads`."""
        self._root: str
        self._files, self._root = url_to_fs(where) if isinstance(where, str) else (LocalFileSystem(), str(where))
        self._is_local = isinstance(self._files, LocalFileSystem)
        self._folder = Path(self._root) if self._is_local else downloads

    def put(self, file: Path) -> str:
        """Keep a copy of `file`, and return its hash."""
        with file.open("rb") as content:
            sha256 = hashlib.file_digest(content, "sha256").hexdigest()
        if not self._files.exists(self._key(sha256)):
            if self._is_local:
                with written_aside(self.place(sha256)) as aside:
                    shutil.copyfile(file, aside)
            else:  # an object store shows a file only once it is whole
                self._files.put_file(str(file), self._key(sha256))
        return sha256

    def place(self, sha256: str) -> Path:
        """Where `fetch` puts a file. It may not be there yet."""
        return self._folder / sha256[:2] / sha256

    def fetch(self, sha256: str) -> Path:
        """Return a file on this machine with those bytes. Callers must not change it."""
        if not self._is_local and not self.place(sha256).exists():
            with written_aside(self.place(sha256)) as aside:
                self._files.get_file(self._key(sha256), str(aside))
        return self.place(sha256)

    def _key(self, sha256: str) -> str:
        return f"{self._root}/{sha256[:2]}/{sha256}"
