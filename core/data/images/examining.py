"""Telling what one file is: an image, a file that should have been one, or a note."""

import re
from collections.abc import Callable
from typing import IO, TypeVar

from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.names import suffix
from acclimate.core.errors import AcclimateError

ARCHIVE_ENDING = re.compile(r"(\.tar)?\.(zip|tar|t?gz|t?bz2?|t?xz|zst|7z|rar)$", re.IGNORECASE)
IMAGES = re.compile(r"jpe?g|jpe|jfif|mpo|a?png|tiff?|webp|bmp|gif|avif|hei[cf]|hif|p[bgnp]m|dcm|dicom")
# Most of these are TIFF outside, and Pillow would read their small preview as the image.
CAMERA_RAW = re.compile(r"dng|cr[23]|nef|nrw|arw|orf|raf|rw2|pef|srw")
_OTHER_IMAGES = re.compile(r"nii|czi|nd2|lif|fits|exr|hdr|jp2|j2k|jxl|psd|tga|eps|svg")
_Result = TypeVar("_Result")


def head_of(given: NamedFile) -> bytes:
    try:
        with given.file.open("rb") as stream:
            return stream.read(512)
    except OSError as error:
        raise AcclimateError("unreadable_file", f"'{given.path}' cannot be opened: {error.strerror}.") from error


def pointer_cause(head: bytes) -> str | None:
    """Return the reason to give if a file is a Git LFS or git-annex pointer that was not fetched, or else None."""
    if head.startswith(b"version https://git-lfs"):
        return "It is a Git LFS pointer, not the file itself. Run `git lfs pull` in its clone."
    if re.match(rb"[./]*(git)?/annex/objects/", head):
        return "It is a git-annex pointer, not the file itself. Run `git annex get` in its clone."
    return None


def examine_file(entry: NamedFile, decode: Callable[[IO[bytes]], _Result]) -> _Result | Skipped | None:
    try:
        if not entry.file.is_file():
            return Skipped(entry.path, "It is a broken link, or not a regular file.")
        with entry.file.open("rb") as stream:
            return examine(entry.path, stream, decode)
    except OSError as error:
        return Skipped(entry.path, f"The file cannot be opened: {error.strerror}.")


def examine(path: str, stream: IO[bytes], decode: Callable[[IO[bytes]], _Result]) -> _Result | Skipped | None:
    """Return what `decode` makes of an image, or None for notes and the like."""
    if CAMERA_RAW.fullmatch(suffix(path)):
        return Skipped(path, "Camera raw files are not read. Export it as JPEG or TIFF.")
    head = stream.read(512)
    try:
        return decode(stream)
    except AcclimateError as error:
        return _not_read(path, head, error)


def _not_read(path: str, head: bytes, error: AcclimateError) -> Skipped | None:
    extension = suffix(path)
    if cause := pointer_cause(head):
        return Skipped(path, cause)
    if ARCHIVE_ENDING.search(path):
        return Skipped(path, "An archive that lies among images, or deeper, is not opened. Give it by itself.")
    if _OTHER_IMAGES.fullmatch(extension):
        return Skipped(path, f"{extension.upper()} files are not read. Convert it to PNG or TIFF.")
    if extension in ("dcm", "dicom") and head and error.code == "not_an_image":
        return Skipped(path, "It lacks the header of a DICOM file. Save it again as standard DICOM (Part 10).")
    if IMAGES.fullmatch(extension):
        return Skipped(path, error.message if head else "The file is empty.")
    # A note may begin as an image does, with "BM" or "P1", but holds no NUL.
    if b"\0" in head and (error.code != "not_an_image" or not extension):
        return Skipped(path, error.message)
    return None
