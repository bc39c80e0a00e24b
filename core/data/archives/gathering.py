"""Folders, archives, shards and single files in; one listing of files out."""

import json
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from acclimate.core.data.archives import parquet
from acclimate.core.data.archives.listing import Listing, Tally, list_folder
from acclimate.core.data.archives.unpacking import is_archive, unpack
from acclimate.core.data.images.examining import ARCHIVE_ENDING, IMAGES
from acclimate.core.data.imageset import NamedFile, Skipped
from acclimate.core.data.names import clean_path, suffix


@dataclass(frozen=True)
class Gatherer:
    scratch: Path
    tally: Tally

    def gather(self, given: list[NamedFile], earlier: Sequence[tuple[str, Listing]] = ()) -> Listing:
        """List the given folders, archives and files as one. Each `earlier` listing joins as an archive of its name."""
        single_files: list[NamedFile] = []
        containers = [(name, [each for each in files if self.tally.admit(each.path)]) for name, files in earlier]
        for entry in given:
            if entry.file.is_dir():
                containers.append((entry.path, list_folder(entry.file, self.tally)))
            elif "/" not in entry.path and (parquet.holds_images(entry) or is_archive(entry)):
                containers.append((_plain_name(entry.path), self._unpack(entry)))
            else:
                single_files.append(entry)

        folders = {entry.path.partition("/")[0] for entry in single_files if "/" in entry.path}
        if len(folders) == 1 and (containers or all("/" in entry.path for entry in single_files)):
            inside = [replace(each, path=each.path.partition("/")[2]) for each in single_files if "/" in each.path]
            containers.append((min(folders), [entry for entry in inside if self.tally.admit(entry.path)]))
            single_files = [entry for entry in single_files if "/" not in entry.path]
        listing: Listing = [entry for entry in single_files if self.tally.admit(entry.path)]
        return self._with_shards_opened(listing + _joined(containers))

    def _with_shards_opened(self, listing: Listing) -> Listing:
        """Unpack the archives in a listing if they are all that it has. Archives among images are taken for backups."""
        if sum(bool(IMAGES.fullmatch(suffix(entry.path))) for entry in listing) > 1:
            return listing
        rest: Listing = []
        shards = defaultdict(list)
        for entry in listing:
            if (
                isinstance(entry, NamedFile)
                and entry.file.is_file()
                and (ARCHIVE_ENDING.search(entry.path) or parquet.holds_images(entry))
            ):
                folder, _, name = entry.path.rpartition("/")
                shards[folder].append((_plain_name(name), self._unpack(entry)))
            else:
                rest.append(entry)
        return rest + [entry for folder, each in shards.items() for entry in _within(folder, _joined(each))]

    def _unpack(self, entry: NamedFile) -> Listing:
        if not parquet.holds_images(entry):
            return unpack(entry, self.scratch, self.tally)
        self.tally.limits.enforce("files", parquet.count_rows(entry)[0])
        folder, rows, size = Path(tempfile.mkdtemp(dir=self.scratch)), [], 0
        listing: Listing = []
        for number, (name, content, row) in enumerate(parquet.images(entry)):
            self.tally.unpack(len(content))
            self.tally.limits.enforce_expansion(size := size + len(content), entry.file)
            if not content:
                listing.append(Skipped(name, "The Parquet file names this image, but does not hold it."))
            elif self.tally.admit(name):
                (folder / str(number)).write_bytes(content)
                listing.append(NamedFile(name, folder / str(number)))
                rows.append(row | {"path": name})
        return [*listing, written_table(entry.path.rpartition("/")[2], rows, folder)]


def written_table(path: str, rows: Iterable[dict[str, Any]], scratch: Path) -> NamedFile:
    """Write labels that came in no table to a JSON Lines file in `scratch`, and return it under the name `path`."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as file:
        file.writelines(json.dumps(row, default=lambda _: None) + "\n" for row in rows)
    return NamedFile(path, Path(file.name))


def _plain_name(name: str) -> str:
    return ARCHIVE_ENDING.sub("", name).removesuffix(".parquet")


def _joined(containers: list[tuple[str, Listing]]) -> Listing:
    """Merge the listings of folders and archives into one.

    Of several, one that holds its images directly is a class or a batch, so its name is kept as their folder.
    """
    if len(containers) == 1:
        return containers[0][1]
    listings = [_within(name, entries) if _is_flat(entries) else entries for name, entries in containers]
    tops = [_top_folders(entries) for entries in listings]
    everywhere = set().union(*tops)
    return [
        entry for entries, own in zip(listings, tops, strict=True) for entry in _unwrapped(entries, everywhere - own)
    ]


def _unwrapped(listing: Listing, others: set[str]) -> Listing:
    """Strip the folders that wrap a whole listing, if that uncovers a top folder that the other uploads have."""
    inner = listing
    while len(_top_folders(inner)) == 1:
        inner = [replace(entry, path=entry.path.split("/", 1)[-1]) for entry in inner]
        if _top_folders(inner) & others:
            return inner
    return listing


def _within(folder: str, listing: Listing) -> Listing:
    return [replace(entry, path=clean_path(f"{folder}/{entry.path}")) for entry in listing]


def _top_folders(listing: Listing) -> set[str]:
    return {entry.path.partition("/")[0] for entry in listing if "/" in entry.path}


def _is_flat(listing: Listing) -> bool:
    likely_images = [entry for entry in listing if IMAGES.fullmatch(suffix(entry.path))] or listing
    return 2 * sum("/" not in entry.path for entry in likely_images) > len(likely_images)
