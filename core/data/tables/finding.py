"""Which of the files among a set's images may hold its labels."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acclimate.core.data.archives.gathering import written_table
from acclimate.core.data.imageset import ImageRecord, NamedFile
from acclimate.core.data.limits import MOST_TABLES
from acclimate.core.data.names import stem, suffix, without_suffix

_TABLES = {
    "csv",
    "tsv",
    "txt",
    "lst",
    "list",
    "json",
    "jsonl",
    "ndjson",
    "xml",
    "parquet",
    "xlsx",
    "xlsm",
    "xls",
    "ods",
}
_OF_ONE_IMAGE = {"txt", "json", "xml"}
_LARGEST_SIDECAR = 2**16


def find_tables(files: Sequence[NamedFile], images: Sequence[ImageRecord], scratch: Path) -> tuple[NamedFile, ...]:
    """The highest ones. A `.cls` or `.json` beside each image, as in WebDataset, makes a table such as `*.cls`."""
    beside = {without_suffix(image.path): image.path for image in images}
    stems = {stem(image.path) for image in images}
    tables = [
        file
        for file in files
        if suffix(file.path) in _TABLES and not (suffix(file.path) in _OF_ONE_IMAGE and stem(file.path) in stems)
    ]
    for kind in ("cls", "json"):
        sidecars = [file for file in files if suffix(file.path) == kind and without_suffix(file.path) in beside]
        if len(sidecars) > 1:
            rows = (_fields(file) | {"path": beside[without_suffix(file.path)]} for file in sidecars)
            tables.append(written_table(f"*.{kind}", rows, scratch))
    highest = sorted(tables, key=lambda table: (table.path.count("/"), table.path))[:MOST_TABLES]
    return tuple(sorted(highest, key=lambda table: table.path))


def _fields(sidecar: NamedFile) -> dict[str, Any]:
    """Nothing from a broken one, whose image is then left out for want of a label."""
    with suppress(ValueError, TypeError, RecursionError), sidecar.file.open(encoding="utf-8-sig") as stream:
        text = stream.read(_LARGEST_SIDECAR)
        return {"label": text.strip()} if suffix(sidecar.path) == "cls" else {**json.loads(text)}
    return {}
