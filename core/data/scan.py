"""Folders, archives and single files in; one set of images that are known to decode out."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from core.data.archives import ARCHIVE_ENDING, is_archive, unpack
from core.data.decode import FORMAT_NAMES, THREADS, verify
from core.data.examining import CAMERA_RAW, IMAGES, examine_file
from core.data.imageset import ImageRecord, ImageSet, NamedFile, Skipped
from core.data.limits import DEFAULT_LIMITS, Limits
from core.data.listing import Listing, Tally, disk_name, list_folder
from core.data.names import clean_path, counted, quoted, suffix
from core.errors import AcclimateError

OnProgress = Callable[[int, int], None]
"""Takes the number of files read so far, and the number in all."""

_TABLES = ("csv", "tsv")
_CHUNK = 256


def scan(
    inputs: Sequence[Path],
    scratch: Path,
    *,
    limits: Limits = DEFAULT_LIMITS,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
) -> ImageSet:
    """Read folders, archives and single images as one unlabelled set, sorted by path.

    Folders are read in place. Archives unpack into `scratch`, which must outlive the set; a refusal leaves nothing
    there. `encoding` is that of file names which are not UTF-8.
    """
    for file in inputs:
        if not file.is_dir() and not file.is_file():
            raise AcclimateError("not_found", f"There is no folder or file at '{file}'.")
    named = [(disk_name(file.absolute().name, encoding), file.absolute()) for file in inputs]
    return scan_files(named, scratch, limits=limits, encoding=encoding, on_progress=on_progress)


def scan_files(
    files: Iterable[tuple[str, Path]],
    scratch: Path,
    *,
    limits: Limits = DEFAULT_LIMITS,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
) -> ImageSet:
    """Like `scan`, for files that arrived one by one, as (the user's relative path, local file).

    A browser starts each path with the chosen folder's name, which is dropped if all share it. An archive whose
    path has no folder is unpacked.
    """
    given = [NamedFile(clean_path(path) or "unnamed", file) for path, file in files]
    limits.enforce("upload_bytes", sum(entry.file.stat().st_size for entry in given if entry.file.is_file()))
    with _emptied_on_failure(scratch) as folder:
        listing = _list(given, folder, Tally(limits), encoding)
        return _collect(list(_read_all(listing, limits, on_progress)), listing)


@contextmanager
def _emptied_on_failure(scratch: Path) -> Iterator[Path]:
    scratch.mkdir(parents=True, exist_ok=True)
    # Hidden, in case it lies inside a folder that is being read.
    folder = Path(tempfile.mkdtemp(prefix=".unpacked-", dir=scratch)).absolute()
    try:
        yield folder
    except BaseException:
        shutil.rmtree(folder)
        raise
    with suppress(OSError):  # It stays if anything was unpacked.
        folder.rmdir()


def _list(given: list[NamedFile], scratch: Path, tally: Tally, encoding: str | None) -> Listing:
    single_files: list[NamedFile] = []
    containers: list[tuple[str, Listing]] = []
    for entry in given:
        if entry.file.is_dir():
            containers.append((entry.path, list_folder(entry.file, tally, encoding)))
        elif "/" not in entry.path and is_archive(entry):
            containers.append((ARCHIVE_ENDING.sub("", entry.path), unpack(entry, scratch, tally, encoding)))
        else:
            single_files.append(entry)

    if len({entry.path.partition("/")[:2] for entry in single_files}) == 1 and not containers:
        single_files = [replace(entry, path=entry.path.split("/", 1)[-1]) for entry in single_files]
    listing: Listing = [entry for entry in single_files if tally.admit(entry.path)]
    for name, entries in containers:
        # Of several, one that holds its images directly is a class or a batch, which only its own name tells apart.
        if len(containers) > 1 and _is_flat(entries):
            entries = [replace(entry, path=clean_path(f"{name}/{entry.path}")) for entry in entries]
        listing += entries
    return listing


def _is_flat(listing: Listing) -> bool:
    likely_images = [entry for entry in listing if IMAGES.fullmatch(suffix(entry.path))] or listing
    return 2 * sum("/" not in entry.path for entry in likely_images) > len(likely_images)


def _read_all(
    listing: Listing, limits: Limits, on_progress: OnProgress | None
) -> Iterator[ImageRecord | Skipped | NamedFile | None]:
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(listing), _CHUNK):
            chunk = pool.map(partial(_read, limits=limits), listing[start : start + _CHUNK])
            for done, outcome in enumerate(chunk, start + 1):
                yield outcome
                if on_progress:
                    on_progress(done, len(listing))


def _read(entry: NamedFile | Skipped, limits: Limits) -> ImageRecord | Skipped | NamedFile | None:
    """Return an image, a file that should have been one, a table, or None for notes and the like."""
    if isinstance(entry, Skipped):
        return entry

    def record(stream: IO[bytes]) -> ImageRecord:
        verify(stream, limits.pixels)
        stream.seek(0)
        return ImageRecord(entry.path, hashlib.file_digest(stream, "sha256").hexdigest(), entry.file)  # type: ignore[call-overload]

    outcome = examine_file(entry, record)
    return entry if outcome is None and suffix(entry.path) in _TABLES else outcome


def _collect(outcomes: list[ImageRecord | Skipped | NamedFile | None], listing: Listing) -> ImageSet:
    images = _with_distinct_paths([outcome for outcome in outcomes if isinstance(outcome, ImageRecord)])
    skipped = sorted((outcome for outcome in outcomes if isinstance(outcome, Skipped)), key=lambda file: file.path)
    # Cameras save a raw file beside each JPEG, and then no picture is missing.
    stems = {image.path.rpartition(".")[0] for image in images}
    skipped = [
        file
        for file in skipped
        if not (CAMERA_RAW.fullmatch(suffix(file.path)) and file.path.rpartition(".")[0] in stems)
    ]
    tables = sorted((outcome for outcome in outcomes if isinstance(outcome, NamedFile)), key=lambda file: file.path)
    examples = " ".join(f"'{file.path}': {file.reason}" for file in skipped[:3])
    if not images:
        if skipped:
            cause = f"{counted(len(skipped), 'file')} could not be read. {examples}"
        elif listing:
            cause = f"There is only {quoted(sorted(entry.path for entry in listing))}. Give {FORMAT_NAMES} files."
        else:
            cause = "The folder or archive is empty, or holds only hidden files."
        raise AcclimateError("no_images", f"No images were found. {cause}")
    total = len(images) + len(skipped)
    if len(skipped) >= 5 and 10 * len(skipped) > total:
        raise AcclimateError(
            "too_many_unreadable",
            f"{len(skipped):,} of {total:,} files cannot be read, which is over 10%. Fix or remove them. {examples}",
        )
    return ImageSet(tuple(images), tuple(skipped), tuple(tables))


def _with_distinct_paths(images: list[ImageRecord]) -> list[ImageRecord]:
    """Keep once an image that came twice under one path, and number different images that share a path."""
    taken = {image.path for image in images}
    distinct: dict[str, ImageRecord] = {}
    numbers = count(2)
    for _, image in sorted({(image.path, image.sha256): image for image in images}.items()):
        if image.path in distinct:
            path = PurePosixPath(image.path)
            renamed = (str(path.with_name(f"{path.stem} ({number}){path.suffix}")) for number in numbers)
            image = replace(image, path=next(name for name in renamed if name not in taken))
            taken.add(image.path)
        else:
            numbers = count(2)
        distinct[image.path] = image
    return [distinct[path] for path in sorted(distinct)]
