"""A folder or an archive of any size, an image at a time. Nothing is unpacked to disk."""

import io
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from acclimate.core.data.archives import parquet, unpacking
from acclimate.core.data.archives.listing import Tally, list_folder
from acclimate.core.data.images.decode import THREADS, decode, decode_to_size
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.images.examining import IMAGES, examine, examine_file
from acclimate.core.data.images.masks import find_masks
from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.limits import Limits
from acclimate.core.data.names import suffix
from acclimate.core.errors import AcclimateError

_NO_LIMITS = Limits(files=sys.maxsize, unpacked_bytes=sys.maxsize, nesting=sys.maxsize)
_LARGEST_IN_MEMORY = 2**25
_MASK = "It is a mask of another image."
_File = NamedFile | Skipped | unpacking.Member
_Result = TypeVar("_Result")


class Picture(NamedTuple):
    path: str
    pixels: NDArray[np.uint8]


Outcome = Picture | Skipped | None
"""None for a file that is no image and need not be one."""


@contextmanager
def stream_images(
    place: Path, size: int, decoding: Decoding, encoding: str | None
) -> Iterator[tuple[int, Iterator[Outcome]]]:
    """Yield the number of files, and each one's outcome: a folder's by path, an archive's in its own order."""
    if not place.is_dir() and not place.is_file():
        raise AcclimateError("not_found", f"There is no folder or file at '{place}'.")
    tally = Tally(_NO_LIMITS, encoding)
    given = NamedFile(tally.disk_name(place.absolute().name), place)

    def picture(path: str, stream: IO[bytes]) -> Picture:
        return Picture(path, decode_to_size(stream, size, decoding))

    with ExitStack() as stack, ThreadPoolExecutor(THREADS) as pool:
        if place.is_file() and parquet.holds_images(given):
            held = ((name, io.BytesIO(content)) for name, content, _ in parquet.images(given))
            work = (pool.submit(examine, name, file, partial(picture, name)) for name, file in held)
            yield parquet.count_rows(given)[0], ahead(work, 2 * THREADS)
            return
        files: Sequence[tuple[str, _File]]
        if place.is_file() and unpacking.is_archive(given):
            files = stack.enter_context(unpacking.opened(given, tally))
        else:
            listing = list_folder(place, tally) if place.is_dir() else [given]
            files = [(file.path, file) for file in sorted(listing, key=lambda file: file.path)]
        masks = _masks(dict(files))
        wanted = ((path, Skipped(path, _MASK) if path in masks else file) for path, file in files)
        work = (pool.submit(_reader(path, file, partial(picture, path))) for path, file in wanted)
        yield len(files), ahead(work, 2 * THREADS)


def ahead(work: Iterable[Future[_Result]], most: int) -> Iterator[_Result]:
    """Yield results in order, with at most `most` started beforehand."""
    started: deque[Future[_Result]] = deque()
    for future in work:
        started.append(future)
        if len(started) > most:
            yield started.popleft().result()
    yield from (future.result() for future in started)


def _masks(files: dict[str, _File]) -> set[str]:
    def picture_of(path: str) -> Image.Image | None:
        outcome = _reader(path, files[path], decode)()
        return None if isinstance(outcome, Skipped) else outcome

    return find_masks([path for path in files if IMAGES.fullmatch(suffix(path)) or not suffix(path)], picture_of)


def _reader(path: str, file: _File, use: Callable[[IO[bytes]], _Result]) -> Callable[[], _Result | Skipped | None]:
    """Return a function that decodes the file on any thread. An archive's member is read now, by this one thread."""
    if not isinstance(file, unpacking.Member):
        return lambda: file if isinstance(file, Skipped) else examine_file(file, use)
    copy = SpooledTemporaryFile(_LARGEST_IN_MEMORY)  # noqa: SIM115
    skipped = unpacking.copy_member(path, file, copy)

    def read() -> _Result | Skipped | None:
        with copy:
            copy.seek(0)
            return skipped or examine(path, copy, use)

    return read
