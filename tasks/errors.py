"""Kinds of refusal, and failures put into words that a user can act on."""

import errno
import os
import re

from pydantic import BaseModel

from acclimate.core.errors import AcclimateError
from acclimate.core.files import unwritable


class NotFound(AcclimateError):
    def __init__(self, what: str) -> None:
        super().__init__("not_found", f"There is no such {what}.")


class Forbidden(AcclimateError):
    """The caller may see the record, but may not do this to it."""


class Conflict(AcclimateError):
    """The request is valid, but the record's present state does not allow it."""


class Unreachable(AcclimateError):
    """A server that Acclimate depends on does not answer. Trying again may help."""


class Damaged(AcclimateError):
    """A stored file is truncated, changed or missing. `name` is what users know it as."""

    def __init__(self, sha256: str, name: str | None = None) -> None:
        super().__init__(
            "damaged_file",
            f"{name or 'A file'} is damaged or missing in the storage. Restore it from a backup. Or else upload it "
            "again, or start a new job if a job made it. `acclimate check-storage` lists all such files.",
        )
        self.sha256 = sha256


class Problem(BaseModel):
    """An error as it is stored and sent."""

    code: str
    message: str


def disk_full(where: str = "") -> AcclimateError:
    advice = "Make room, as by deleting old jobs or data sets, or use a larger disk. Then try again."
    return AcclimateError("disk_full", f"The disk is full{where}, or its quota is used up. {advice}")


def is_past_limit(error: Exception) -> bool:
    codes = ("upload_too_large", "unpacked_too_large", "too_many_files", "too_many_classes", "nested_too_deep")
    return isinstance(error, AcclimateError) and error.code in codes


def explain(error: Exception, *, with_path: bool = False) -> Problem:
    """Turn any exception into a code and a message. `with_path` adds a file's path, for the local command line only."""
    if isinstance(error, AcclimateError):
        return Problem(code=error.code, message=error.message)
    # torch reports a lack of memory as a RuntimeError, in different words on each device.
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory|_ALLOC_FAILED", str(error)):
        return Problem(
            code="out_of_memory",
            message="Memory ran out. At depth top or full, set images_per_pass below the batch size, such as to 8. "
            "Otherwise lower image_size, or choose a smaller backbone.",
        )
    path, cause = getattr(error, "filename", None), unwritable(error)
    if cause in (errno.ENOSPC, errno.EDQUOT):
        return explain(disk_full(f" at {path}" if path and with_path else ""))
    if cause or (isinstance(error, OSError) and path):
        name = path if path and with_path else "a file" if with_path else "a file on the server"
        words = os.strerror(cause) if cause else getattr(error, "strerror", None)
        advice = " Check the folder's permissions and its disk, and then try again." if cause else ""
        return Problem(code="file_error", message=f"Could not use {name}: {words}.{advice}")
    return Problem(
        code="internal_error",
        message=f"Acclimate met an unexpected error ({type(error).__name__}: {error}). Its log has the details.",
    )
