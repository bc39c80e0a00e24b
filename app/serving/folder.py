"""The folder in which one server keeps its queue and its live version."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from acclimate.core.errors import AcclimateError

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder, and lock other servers out of it. A folder that already has files keeps its permissions."""
    lock = FileLock(folder / "serving.lock", blocking=False)
    try:
        folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        if not any(folder.iterdir()):
            with suppress(PermissionError):  # A mounted volume may be another user's. Each file is private too.
                folder.chmod(PRIVATE_FOLDER)
        lock.acquire()
    except Timeout:
        raise AcclimateError("folder_taken", f"Another server uses {folder}. Give each its own --folder.") from None
    except OSError as error:
        raise AcclimateError("folder_unusable", f"Cannot use {folder}: {error.strerror}. See --folder.") from None
    try:
        yield
    finally:
        lock.release()
