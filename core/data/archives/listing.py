"""The files of one data set, counted against its limits before any of them is read."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.limits import Limits
from acclimate.core.data.names import clean_path, is_junk
from acclimate.core.errors import AcclimateError

Listing = list[NamedFile | Skipped]

_QUICK_TO_SORT = 50_000
_KEPT_BYTES = re.compile(r"[\udc80-\udcff]")
_CODE_PAGES = (
    "cp850 in Western Europe, cp866 for Cyrillic, gbk or cp950 for Chinese, cp932 for Japanese and cp949 for Korean"
)


@dataclass
class Tally:
    """Count the files and bytes of all of a data set's inputs so far, and enforce its limits on them."""

    limits: Limits
    encoding: str | None = None
    """Of the file names whose archive or disk does not say it."""
    _files: int = field(default=0, init=False)
    _entries: int = field(default=0, init=False)
    _unpacked: int = field(default=0, init=False)

    def admit(self, path: str, *, folder: bool = False) -> bool:
        """Count a clean path, and say whether it is worth reading."""
        self._entries += 1
        self.foresee(self._entries)
        if not path or is_junk(path):
            return False
        self._files += not folder
        self.limits.enforce("files", self._files)
        self.limits.enforce("nesting", path.count("/") + folder)
        return True

    def decoded(self, name: bytes) -> str:
        try:
            return name.decode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise AcclimateError(
                "unknown_encoding",
                f"The file name '{name[-60:].decode(errors='replace')}' cannot be read as {self.encoding or 'UTF-8'}. "
                f"You can name its encoding. Windows uses {_CODE_PAGES}.",
            ) from None

    def disk_name(self, name: str) -> str:
        """Decode a name in which Python kept the bytes that were not UTF-8."""
        return self.decoded(name.encode(errors="surrogateescape")) if _KEPT_BYTES.search(name) else name

    def foresee(self, entries: int) -> None:
        """Apply the file limit to all entries, if there are too many to tell the files from the rest quickly."""
        if entries > _QUICK_TO_SORT:
            self.limits.enforce("files", entries)

    def unpack(self, size: int) -> None:
        self._unpacked += size
        self.limits.enforce("unpacked_bytes", self._unpacked)


def list_folder(root: Path, tally: Tally) -> Listing:
    """List a folder in place. Links are followed, as data versioning tools build whole folders from them."""
    files: list[tuple[str, str]] = []
    closed: Listing = []
    waiting = [(root, "", [root.resolve()])]
    while waiting:
        folder, prefix, above = waiting.pop()
        try:
            entries = os.scandir(folder)
        except OSError as error:
            closed.append(Skipped(prefix or root.name, f"The folder cannot be opened: {error.strerror}."))
            continue
        with entries:
            for entry in entries:
                path = clean_path(f"{prefix}/{tally.disk_name(entry.name)}")
                is_folder = Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
                if not tally.admit(path, folder=is_folder):
                    continue
                if not is_folder:
                    files.append((path, entry.path))
                    continue
                real = Path(entry).resolve()
                if not any(parent.is_relative_to(real) for parent in above):
                    waiting.append((Path(entry), path, [*above, real]))
    return closed + [NamedFile(path, Path(file)) for path, file in files]
