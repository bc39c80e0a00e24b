"""Checking a file against its SHA-256."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from acclimate.core.features.cache_limit import mark_used
from acclimate.core.files import atomic_write, file_sha256

_LARGE = 2**20
"""A smaller file is hashed within milliseconds."""
_checked: dict[Path, tuple[object, ...]] = {}


def is_whole(file: Path, sha256: str, *, is_cached: bool = False) -> bool:
    """Return whether the file exists and has that hash. With `is_cached`, also mark it as used.

    A process hashes a large file again only if the file has been touched since.
    """

    def state() -> tuple[object, ...]:
        facts = file.stat()
        return sha256, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns

    try:
        seen = state()
        if _checked.get(file) != seen and file_sha256(file) != sha256:
            return False
        if is_cached and mark_used(file):
            seen = state()
        if file.stat().st_size >= _LARGE:
            _checked[file] = seen
    except FileNotFoundError:
        return False
    return True


def cached(file: Path, write: Callable[[Path], object]) -> Path:
    """Return a cached file, calling `write` to make it if it is missing or damaged. Its hash is kept beside it."""
    note = file.with_name(f"{file.name}.sha256")
    with suppress(FileNotFoundError):
        if is_whole(file, note.read_text("latin-1"), is_cached=True) and mark_used(note):
            return file
    with atomic_write(file) as aside:
        write(aside)
        note.write_text(file_sha256(aside))
    return file
