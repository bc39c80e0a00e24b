"""A folder or an archive of any size, an image at a time. Each is decoded once, and nothing is unpacked to disk."""

import io
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from acclimate.core.data.archives import parquet, unpacking
from acclimate.core.data.archives.listing import Tally, disk_name, list_folder
from acclimate.core.data.images.decode import THREADS, decode_to_size
from acclimate.core.data.images.decoding import Decoding
from acclimate.core.data.images.examining import examine, examine_file
from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.limits import Limits
from acclimate.core.errors import AcclimateError

_NO_LIMITS = Limits(files=sys.maxsize, unpacked_bytes=sys.maxsize, nesting=sys.maxsize)
_LARGEST_IN_MEMORY = 2**25
_Decode = Callable[[IO[bytes]], NDArray[np.uint8]]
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
    given, tally = NamedFile(disk_name(place.absolute().name, encoding), place), Tally(_NO_LIMITS)
    pixels = partial(decode_to_size, size=size, decoding=decoding)
    with ThreadPoolExecutor(THREADS) as pool:
        if place.is_file() and parquet.holds_images(given):
            held = ((name, io.BytesIO(content)) for name, content, _ in parquet.images(given))
            work = (pool.submit(examine, name, file, partial(_picture, name, pixels)) for name, file in held)
            yield parquet.count_rows(given)[0], ahead(work, 2 * THREADS)
        elif place.is_file() and unpacking.is_archive(given):
            with unpacking.opened(given, tally, encoding) as members:
                work = (pool.submit(_taken_out(path, member, pixels)) for path, member in members)
                yield len(members), ahead(work, 2 * THREADS)
        else:
            files = sorted(list_folder(place, tally, encoding) if place.is_dir() else [given], key=lambda f: f.path)
            yield len(files), ahead((pool.submit(_from_disk, file, pixels) for file in files), 2 * THREADS)


def ahead(work: Iterable[Future[_Result]], most: int) -> Iterator[_Result]:
    """Yield results in order, with at most `most` started beforehand."""
    started: deque[Future[_Result]] = deque()
    for future in work:
        started.append(future)
        if len(started) > most:
            yield started.popleft().result()
    yield from (future.result() for future in started)


def _picture(path: str, pixels: _Decode, stream: IO[bytes]) -> Picture:
    return Picture(path, pixels(stream))


def _from_disk(entry: NamedFile | Skipped, pixels: _Decode) -> Outcome:
    return entry if isinstance(entry, Skipped) else examine_file(entry, partial(_picture, entry.path, pixels))


def _taken_out(path: str, member: unpacking.Member, pixels: _Decode) -> Callable[[], Outcome]:
    """An archive is read by one thread. Only the decoding, which this returns, is for others."""
    copy = SpooledTemporaryFile(_LARGEST_IN_MEMORY)  # noqa: SIM115
    skipped = unpacking.copy_member(path, member, copy)

    def decode() -> Outcome:
        with copy:
            copy.seek(0)
            return skipped or examine(path, copy, partial(_picture, path, pixels))

    return decode
