"""Kinds of refusal, and failures put into words that a user can act on."""

import errno
import re

from pydantic import BaseModel

from core.errors import AcclimateError


class NotFound(AcclimateError):
    def __init__(self, what: str) -> None:
        super().__init__("not_found", f"There is no such {what}.")


class Conflict(AcclimateError):
    """The request is sound, but not in the record's present state."""


class Unreachable(AcclimateError):
    """A server that Acclimate depends on does not answer. Trying again may help."""


class Damaged(AcclimateError):
    """A stored file is cut, changed or missing. `name` is what users know it as."""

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


def disk_full() -> AcclimateError:
    return AcclimateError(
        "disk_full", "The disk is full. Delete old jobs or data sets, or move ACCLIMATE_HOME to a larger disk."
    )


def is_past_limit(error: Exception) -> bool:
    codes = ("upload_too_large", "unpacked_too_large", "too_many_files", "too_many_classes", "nested_too_deep")
    return isinstance(error, AcclimateError) and error.code in codes


def explain(error: Exception) -> Problem:
    if isinstance(error, AcclimateError):
        return Problem(code=error.code, message=error.message)
    # torch reports a lack of memory as a RuntimeError, in different words on each device.
    if isinstance(error, MemoryError) or re.search("out of memory|can't allocate memory|_ALLOC_FAILED", str(error)):
        return Problem(
            code="out_of_memory",
            message="Memory ran out. At depth top or full, set images_per_pass below the batch size, such as to 8. "
            "Otherwise lower image_size, or choose a smaller backbone.",
        )
    # safetensors and others give the system's words, but no number.
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left on device" in str(error):
        return explain(disk_full())
    if isinstance(error, OSError) and error.filename:
        return Problem(code="file_error", message=f"Could not use {error.filename}: {error.strerror}.")
    return Problem(
        code="internal_error",
        message=f"Acclimate met an unexpected error ({type(error).__name__}: {error}). Its log has the details.",
    )
