"""Keeping the cache folder below its size, without taking anything from under a running job."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_KINDS = ("features", "graphs", "checkpoints", "downloads", "thumbnails")
_BLOCK = 4096
_CLOCK_SLACK = 0.05
"""A file's time comes from a coarser clock than Python's."""


def mark_used(file: Path) -> bool:
    """Mark a cached file as just used, so that it is deleted last, and say whether it exists."""
    try:
        os.utime(file)
    except FileNotFoundError:
        return False
    return True


@contextmanager
def cache_in_use(cache: Path, limit: int) -> Iterator[None]:
    """Protect what the block writes or marks as used until it ends, and then trim the cache to `limit` bytes."""
    claim = cache / "users" / f"{time.time() - _CLOCK_SLACK}-{uuid.uuid4().hex}"
    claim.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(claim):
            yield
    finally:
        trim(cache, limit)


def trim(cache: Path, limit: int) -> None:
    """Delete the files that were used longest ago."""
    protected_from = min([time.time(), *_starts_of_users(cache)])
    files = sorted(_files(cache))
    excess = sum(size for _, size, _ in files) - limit
    for _, size, name in files:
        if excess <= 0:
            break
        with suppress(OSError):
            if (file := Path(name)).stat().st_mtime < protected_from:
                file.unlink()
                excess -= size


def _files(cache: Path) -> Iterator[tuple[float, int, str]]:
    """Yield each cached file's time of last use, its size on the disk, and its path."""
    for file in (file for kind in _KINDS for file in (cache / kind).rglob("*")):
        with suppress(FileNotFoundError):
            if file.is_file():
                facts = file.stat()
                yield facts.st_mtime, facts.st_size + -facts.st_size % _BLOCK, str(file)


def _starts_of_users(cache: Path) -> Iterator[float]:
    """Yield the start time of each running job's claim. Delete unheld claims, whose jobs ended or were killed."""
    for claim in (cache / "users").glob("*"):
        try:
            with FileLock(claim, timeout=0):
                pass
            claim.unlink(missing_ok=True)
        except Timeout:
            yield float(claim.name.partition("-")[0])
