"""Folders for work in progress. If a command is killed, the next one removes them."""

import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from acclimate.app.settings import load_settings

_PREFIX, _LOCK = ".acclimate-", "lock"


@contextmanager
def scratch_folder(near: Path | None = None) -> Iterator[Path]:
    """Yield an empty folder in the cache, which has the room for unpacked archives.

    With `near`, it lies on that path's disk instead, so that a move there is a rename, and the cache has a link to it.
    """
    own, name = load_settings().cache / "commands", _PREFIX + uuid.uuid4().hex
    own.mkdir(parents=True, exist_ok=True)
    parent = next(filter(Path.is_dir, (near.absolute(), *near.absolute().parents))) if near else own
    with ExitStack() as stack:
        with FileLock(own / _LOCK):  # so that no folder is swept before it is claimed
            for each in {own, parent}:
                _sweep(each)
            if parent != own:
                with suppress(OSError):  # Windows may allow no links
                    (own / name).symlink_to(parent / name)
                    stack.callback((own / name).unlink, missing_ok=True)
            (folder := parent / name / "files").mkdir(parents=True)
            stack.callback(shutil.rmtree, parent / name, ignore_errors=True)
            stack.enter_context(FileLock(parent / name / _LOCK, thread_local=False))
        yield folder


def _sweep(parent: Path) -> None:
    """Delete the scratch folders that no process has locked. A lock is freed however its process ends."""
    for entry in parent.glob(f"{_PREFIX}*"):
        with suppress(Timeout, OSError):
            if (folder := entry.resolve()).name == entry.name and folder.is_dir():
                with FileLock(folder / _LOCK, timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
            if entry.is_symlink():
                entry.unlink()
