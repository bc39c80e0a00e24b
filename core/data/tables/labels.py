"""Label tables, as people, spreadsheets and labelling tools save them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from acclimate.core.data.imageset import ImageSet, NamedFile
from acclimate.core.data.names import UNLABELLED, counted, merge_spellings, name_key, quoted
from acclimate.core.data.tables.columns import Columns, UnclearColumn, Wanted, has_headers, is_header_word
from acclimate.core.data.tables.matching import ClassIndex, PathIndex
from acclimate.core.data.tables.records import SEVERAL
from acclimate.core.data.tables.sheets import bad_table, read_sheets
from acclimate.core.data.tables.writing import as_read
from acclimate.core.errors import AcclimateError

NO_CLASS = "(none of these)"

_STRAY = re.compile(r"[\ufffd\x00]")
_LIST = re.compile(r"""\s*(\{\s*"choices":\s*)?\[\s*(["'].*["']|[\d, ]*)\s*\]\s*\}?\s*""")
_ANY_COLUMNS = Wanted()


class _Row(NamedTuple):
    line: int
    path: str
    label: str


@dataclass
class Table:
    path: str
    is_named: bool
    origin: str
    """Both as in `Columns`."""
    labels: dict[str, str] = field(default_factory=dict)
    """Image path → class, as it is spelt."""
    absent: list[_Row] = field(default_factory=list)
    """Rows about images that the set does not have."""
    several: list[_Row] = field(default_factory=list)
    """Rows with more than one label."""


def read_labels(
    file: Path, images: ImageSet, classes: Sequence[str] | None = None, encoding: str | None = None
) -> dict[str, str]:
    """Return image path → class, and lose no label: only rows about skipped files are passed over.

    With `classes`, each label must be one of them. Without, spellings that differ in case or outer spaces merge.
    """
    table = TableReader(images, classes, encoding).read(NamedFile(file.name, file))
    _refuse(table.path, [*map(_absent, table.absent), *map(_several, table.several)])
    merged = merge_spellings(table.labels.values())
    return table.labels if classes is not None else {path: merged[label] for path, label in table.labels.items()}


def read_answers(
    file: Path, images: ImageSet, classes: Sequence[str] | None, encoding: str | None = None
) -> dict[str, str | None]:
    """`read_labels` for a target, whose images may be of `NO_CLASS`."""
    labels = read_labels(file, images, classes and [*classes, NO_CLASS], encoding)
    return {path: None if label == NO_CLASS else label for path, label in labels.items()}


def is_predictions(file: Path) -> bool:
    """Whether it has the columns that only a model writes."""
    sheets = read_sheets(NamedFile(file.name, file), None, is_header_word)
    return any(has_headers(sheet, "confidence", "reliability") for sheet in sheets)


class TableReader:
    def __init__(self, images: ImageSet, classes: Sequence[str] | None, encoding: str | None) -> None:
        self._readable = {image.path for image in images.images}
        self._paths = PathIndex([*self._readable, *(file.path for file in images.skipped)])
        self._classes, self._encoding = classes, encoding

    def read(self, file: NamedFile, wanted: Wanted = _ANY_COLUMNS) -> Table:
        """Its paths may be relative to its place among the images. A workbook's sheets about them are joined."""
        sheets = read_sheets(file, self._encoding, lambda cell: is_header_word(cell) or self._paths.could_name(cell))
        known = ClassIndex(self._classes) if self._classes else None
        found, faults = [], []
        for sheet in sheets:
            try:
                found.append(Columns(file, sheet, self._paths, known, wanted))
            except AcclimateError as fault:
                faults.append(fault)
        found = [each for each in found if each.is_named] or found
        if not found:
            raise max(
                faults, key=lambda fault: isinstance(fault, UnclearColumn), default=bad_table(file, "it is empty")
            )
        table = Table(file.path, found[0].is_named, found[0].origin)
        rows = [_Row(line, as_read(path), as_read(label)) for each in found for line, path, label in each.rows()]
        self._match(file, self._with_one_label(rows, table), table)
        if not table.labels or len(table.several) > len(table.labels):
            _refuse(file.path, [*map(_several, table.several), *map(_absent, table.absent)])
            raise AcclimateError("no_labels", f"No row of '{file.path}' gives a label to a readable image.")
        return table

    def _with_one_label(self, rows: list[_Row], table: Table) -> list[_Row]:
        """A cell has several if it is a list, has a `|`, or is made of what other cells have alone."""
        classes, cells = set(self._classes or ()), {row.label for row in rows}
        alone, parts = set(map(name_key, classes or cells)), {}
        for cell in cells - classes:
            pieces = re.split(r"\s*[,;+/]\s*" if re.search("[,;+/]", cell) else r"\s+", cell.strip())
            if listed := _LIST.fullmatch(cell):
                parts[cell] = [a or b or c for a, b, c in re.findall(r"""'([^']*)'|"([^"]*)"|(\d+)""", listed[2])]
            elif SEVERAL in cell or (pieces[1:] and alone.issuperset(map(name_key, pieces))):
                parts[cell] = cell.split(SEVERAL) if SEVERAL in cell else pieces
            elif UNLABELLED.fullmatch(name_key(cell)):
                parts[cell] = []
        single = []
        for row in rows:
            if len(labels := list(filter(name_key, parts.get(row.label, [row.label])))) == 1:
                single.append(row._replace(label=labels[0]))
            elif labels:
                table.several.append(row)
        return single

    def _match(self, file: NamedFile, rows: list[_Row], table: Table) -> None:
        classes, folder = self._classes, file.path.rpartition("/")[0]
        known = ClassIndex(classes or sorted(set(merge_spellings(row.label for row in rows).values())))
        matches = [self._paths.find(row.path, folder) for row in rows]
        # Where `train/1.jpg` has a row of its own, `test/1.jpg` is about another image.
        closest: dict[str, int] = defaultdict(lambda: 2**31)
        for found, looseness in matches:
            if len(found) == 1:
                closest[found[0]] = min(closest[found[0]], looseness)
        first: dict[str, tuple[int, str]] = {}
        faults: list[tuple[str, str]] = []
        for row, (found, looseness) in zip(rows, matches, strict=True):
            meant, where = known.find(row.label), f"Line {row.line}:"
            # Stray bytes were read as U+FFFD, which a real file's or class's name may hold too.
            if _STRAY.search((row.path if not found else "") + (row.label if not (classes and meant) else "")):
                cause = f"line {row.line} is not {self._encoding or 'UTF-8'} text. Save the table as CSV UTF-8, "
                raise bad_table(file, cause + "or name its encoding, such as --encoding cp1252")
            if not found or looseness > closest[found[0]]:
                table.absent.append(row)
            elif len(found) > 1:
                faults.append(("ambiguous_path", f"{where} '{row.path}' could be {quoted(found)}; add its folder."))
            elif len(meant) != 1:
                choices = quoted(meant or classes or [], 10)
                faults.append(
                    ("unknown_class", f"{where} {quoted([row.label])} is not a class; choose from {choices}.")
                )
            elif (earlier := first.setdefault(found[0], (row.line, meant[0])))[1] != meant[0]:
                clash = f"'{found[0]}' is '{meant[0]}' here, but '{earlier[1]}' on line {earlier[0]}"
                faults.append(("conflicting_labels", f"{where} {clash}, and an image cannot have several labels."))
            elif found[0] in self._readable:
                table.labels[found[0]] = meant[0] if classes else row.label
        _refuse(file.path, faults)


def _absent(row: _Row) -> tuple[str, str]:
    return "unknown_path", f"Line {row.line}: no image has the path {quoted([row.path])}."


def _several(row: _Row) -> tuple[str, str]:
    return "several_labels", f"Line {row.line}: {quoted([row.label])} is several labels, and an image takes one."


def _refuse(table: str, faults: list[tuple[str, str]]) -> None:
    if faults:
        shown = " ".join(fault for _, fault in faults[:5])
        raise AcclimateError(faults[0][0], f"Fix or remove {counted(len(faults), 'row')} of '{table}'. {shown}")
