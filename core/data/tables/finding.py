"""Which of the files among a set's images may hold its labels."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from acclimate.core.data.archives.gathering import written_table
from acclimate.core.data.imageset import ImageRecord, NamedFile
from acclimate.core.data.limits import MOST_TABLES
from acclimate.core.data.names import stem, suffix, without_suffix

_TABLES = re.compile(r"[ct]sv|tab|txt|lst|list|cls|(nd)?json|jsonl|manifest|xml|parquet|xls[xm]?|ods")
_OF_ONE_IMAGE = {"txt", "cls", "json", "xml"}
_LARGEST_SIDECAR = 2**26  # Labelme puts the whole image into it.
_LONGEST_FIELD = 4096


def is_table(path: str) -> bool:
    """Say whether a file has the extension of a table."""
    return bool(_TABLES.fullmatch(suffix(path)))


def find_tables(files: Sequence[NamedFile], images: Sequence[ImageRecord], scratch: Path) -> tuple[NamedFile, ...]:
    """Return the files that may be label tables. If there are too many, keep those in the highest folders.

    A `.cls` or `.json` beside each image, as in WebDataset, makes a table such as `*.cls`.
    """
    beside = {without_suffix(image.path): image.path for image in images}
    stems = {stem(image.path) for image in images}
    tables = [
        file
        for file in files
        if is_table(file.path) and not (suffix(file.path) in _OF_ONE_IMAGE and stem(file.path) in stems)
    ]
    for kind in ("cls", "json"):
        sidecars = [file for file in files if suffix(file.path) == kind and without_suffix(file.path) in beside]
        if len(sidecars) > 1:
            rows = (_fields(file) | {"path": beside[without_suffix(file.path)]} for file in sidecars)
            tables.append(written_table(f"*.{kind}", rows, scratch))
    highest = sorted(tables, key=lambda table: (table.path.count("/"), table.path))[:MOST_TABLES]
    return tuple(sorted(highest, key=lambda table: table.path))


def _fields(sidecar: NamedFile) -> dict[str, Any]:
    """Return a sidecar file's fields. A broken one gives none, so its image is left out for want of a label."""
    with suppress(ValueError, TypeError, RecursionError), sidecar.file.open(encoding="utf-8-sig") as stream:
        text = stream.read(_LARGEST_SIDECAR)
        fields = {"label": text.strip()} if suffix(sidecar.path) == "cls" else json.loads(text)
        return {key: value for key, value in {**fields}.items() if len(str(value)) < _LONGEST_FIELD}
    return {}
