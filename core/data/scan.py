"""Folders, archives and single files in; one set of images that are known to decode out."""

import hashlib
import shutil
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from typing import IO

from acclimate.core.data.archives.gathering import Gatherer
from acclimate.core.data.archives.listing import Listing, Tally
from acclimate.core.data.images.bit_depth import joined
from acclimate.core.data.images.decode import FORMAT_NAMES, THREADS, decode, verify
from acclimate.core.data.images.decoding import Facts
from acclimate.core.data.images.examining import CAMERA_RAW, examine_file
from acclimate.core.data.images.masks import find_masks
from acclimate.core.data.imageset import ImageRecord, ImageSet, NamedFile, Skipped, Traits
from acclimate.core.data.limits import DEFAULT_LIMITS, Limits
from acclimate.core.data.names import clean_path, counted, quoted, suffix, without_suffix
from acclimate.core.data.tables.finding import find_tables
from acclimate.core.errors import AcclimateError

OnProgress = Callable[[int, int], None]
"""Takes the number of files read so far, and the number in all."""

_Outcome = tuple[ImageRecord, Facts] | Skipped | NamedFile
"""An image, a file that should have been one, or any other file."""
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
    named = [(Tally(limits, encoding).disk_name(file.absolute().name), file.absolute()) for file in inputs]
    return scan_files(named, scratch, limits=limits, encoding=encoding, on_progress=on_progress)


def scan_files(
    files: Iterable[tuple[str, Path]],
    scratch: Path,
    *,
    limits: Limits = DEFAULT_LIMITS,
    encoding: str | None = None,
    on_progress: OnProgress | None = None,
    earlier: Sequence[tuple[str, Listing]] = (),
) -> ImageSet:
    """Read files that arrived one by one as `scan` would. Each is a pair of the user's relative path and a local file.

    A browser starts each path with the chosen folder's name, which is dropped if all share it. An archive whose
    path has no folder is unpacked. `earlier` has the name and the files of a data set that these are added to.
    """
    given = [NamedFile(clean_path(path) or "unnamed", file) for path, file in files]
    limits.enforce("upload_bytes", sum(entry.file.stat().st_size for entry in given if entry.file.is_file()))
    with _emptied_on_failure(scratch) as folder:
        listing = Gatherer(folder, Tally(limits, encoding)).gather(given, earlier)
        return _collect(list(_read_all(listing, limits, on_progress)), listing, folder)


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


def _read_all(listing: Listing, limits: Limits, on_progress: OnProgress | None) -> Iterator[_Outcome]:
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(listing), _CHUNK):
            chunk = pool.map(partial(_read, limits=limits), listing[start : start + _CHUNK])
            for done, outcome in enumerate(chunk, start + 1):
                yield outcome
                if on_progress:
                    on_progress(done, len(listing))


def _read(entry: NamedFile | Skipped, limits: Limits) -> _Outcome:
    if isinstance(entry, Skipped):
        return entry

    def record(stream: IO[bytes]) -> tuple[ImageRecord, Facts]:
        facts = verify(stream, limits.pixels)
        stream.seek(0)
        return ImageRecord(entry.path, hashlib.file_digest(stream, "sha256").hexdigest(), entry.file), facts  # type: ignore[call-overload]

    return examine_file(entry, record) or entry


def _collect(outcomes: list[_Outcome], listing: Listing, scratch: Path) -> ImageSet:
    read = [outcome for outcome in outcomes if isinstance(outcome, tuple)]
    images = _with_distinct_paths([image for image, _ in read])
    skipped = sorted((outcome for outcome in outcomes if isinstance(outcome, Skipped)), key=lambda file: file.path)
    # Cameras save a raw file beside each JPEG, and then no picture is missing.
    stems = {without_suffix(image.path) for image in images}
    skipped = [
        file for file in skipped if not (CAMERA_RAW.fullmatch(suffix(file.path)) and without_suffix(file.path) in stems)
    ]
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
    tables = find_tables([outcome for outcome in outcomes if isinstance(outcome, NamedFile)], images, scratch)
    files = {image.path: image.file for image in images}
    masks = find_masks(list(files), lambda path: decode(files[path]))
    traits = _traits([facts for image, facts in read if image.path not in masks], sorted(masks))
    return ImageSet(tuple(image for image in images if image.path not in masks), tuple(skipped), tables, traits)


def _traits(facts: list[Facts], masks: list[str]) -> Traits:
    deep = [each.spans for each in facts if each.spans is not None]
    return Traits(
        spans=joined([span for spans in deep for span in spans]) if deep else None,
        side=statistics.median_high(each.side for each in facts),
        bands=tuple(sorted({each.bands for each in facts if each.bands > 3})),
        remarks=dict(Counter(remark for each in facts for remark in each.remarks)),
        notes=(f"masks were left out: {counted(len(masks), 'file')}, namely {quoted(masks, 3)}.",) * bool(masks),
    )


def _with_distinct_paths(images: list[ImageRecord]) -> list[ImageRecord]:
    """Drop repeats of an image under one path, and number different images that share a path."""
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
