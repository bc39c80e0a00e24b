"""Reads label tables as people, spreadsheets and labelling tools save them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from acclimate.core.data.imageset import ImageSet, NamedFile
from acclimate.core.data.names import NO_CLASS, class_key, counted, merge_spellings, quoted
from acclimate.core.data.tables import headers
from acclimate.core.data.tables.cells import MAYBE_MISSING, missing_markers, split_cells
from acclimate.core.data.tables.choice import UNCHOSEN, Purpose, SampleRow, TableChoice, TableReading, UnclearColumn
from acclimate.core.data.tables.columns import Columns, Row
from acclimate.core.data.tables.grid import HEADER_LINES, Grid
from acclimate.core.data.tables.matching import ClassIndex, PathIndex
from acclimate.core.data.tables.sheets import bad_table, read_sheets
from acclimate.core.errors import AcclimateError

_STRAY = re.compile(r"[\ufffd\x00]")
_SAMPLE_ROWS = 4


@dataclass
class Table:
    reading: TableReading
    is_named: bool
    """As in `Columns`."""
    labels: dict[str, str] = field(default_factory=dict)
    """Image path → class."""
    absent: list[Row] = field(default_factory=list)
    """Rows about images that the set does not have."""
    several: list[Row] = field(default_factory=list)
    """Rows with more than one label."""


def read_table(
    file: Path,
    images: ImageSet,
    classes: Sequence[str] | None = None,
    choice: TableChoice = UNCHOSEN,
    purpose: Purpose = "truth",
) -> Table:
    """Read a table about a target, and lose no label: a row that cannot be used is refused, or has a note.

    With `classes`, each label is one of them, or `NO_CLASS`, unless the `purpose` allows others.
    """
    table = TableReader(images, classes, purpose).read(NamedFile(file.name, file), choice)
    _refuse(file.name, [*map(_absent, table.absent), *map(_several, table.several)])
    if not classes:
        merged = merge_spellings(table.labels.values(), exact=choice.exact_names)
        table.labels = {path: merged[label] for path, label in table.labels.items()}
    return table


def as_answers(table: Table, classes: Sequence[str] | None) -> dict[str, str | None]:
    """Return the labels with None for `NO_CLASS`, unless a model has a class of that very name."""
    nothing = None if NO_CLASS in (classes or ()) else NO_CLASS
    return {path: None if label == nothing else label for path, label in table.labels.items()}


def is_predictions(file: Path) -> bool:
    """Say whether a table has the columns that only one of Acclimate's models writes."""
    sheets = read_sheets(NamedFile(file.name, file), headers.is_header_word)
    tops = (cells for sheet in sheets for _, cells in sheet.rows[:HEADER_LINES])
    return any({"confidence", "reliability"} <= set(map(headers.word, cells)) for cells in tops)


class TableReader:
    def __init__(self, images: ImageSet, classes: Sequence[str] | None = None, purpose: Purpose = "truth") -> None:
        self._hashes = {image.path: image.sha256 for image in images.images}
        self._paths = PathIndex([*self._hashes, *(file.path for file in images.skipped)])
        self._classes, self._purpose = classes, purpose
        self._known = ClassIndex(list(dict.fromkeys([*classes, NO_CLASS]))) if classes else None

    def read(self, file: NamedFile, choice: TableChoice) -> Table:
        """Read a table, joining a workbook's sheets about the images. Its paths may be relative to its own folder."""
        sheets = read_sheets(file, lambda c: headers.is_header_word(c) or self._paths.could_name(c), choice.encoding)
        found, faults = [], []
        for sheet in sheets:
            try:
                grid = Grid(file, sheet, self._paths, choice.path_column)
                found.append(Columns(grid, choice.label_column, self._known, self._purpose))
            except AcclimateError as fault:
                faults.append(fault)
        found = [each for each in found if each.is_named] or found
        unclear = [fault for fault in faults if isinstance(fault, UnclearColumn)]
        if not found:
            raise [*unclear, *faults, bad_table(file, "it is empty")][0]
        notes = [note for each in found for note in each.reading.notes]
        notes += [f"A sheet was not used. {fault.message}" for fault in unclear]
        table = Table(found[0].reading.model_copy(update={"notes": notes}), found[0].is_named)
        rows = [row for each in found for row in each.rows()]
        self._match(file, rows if choice.exact_names else self._with_one_label(rows, table), table)
        if not table.labels or len(table.several) > len(table.labels):
            _refuse(file.path, [*map(_several, table.several), *map(_absent, table.absent)])
            cause = f"No row of '{file.path}' gives a label to a readable image."
            raise AcclimateError("no_labels", " ".join([cause, *table.reading.notes]))
        return table

    def _with_one_label(self, rows: list[Row], table: Table) -> list[Row]:
        counts, name = Counter(row.label for row in rows), table.reading.table
        # A model that gives no class has still given its answer.
        missing = set() if self._purpose == "predictions" else missing_markers(counts, self._known)
        parts = split_cells(counts, self._known) | {text: list[str]() for text in missing}
        if missing:
            table.reading.notes.append(
                f"Passed over {counted(sum(counts[text] for text in missing), 'row')} of '{name}' with "
                f"{quoted(sorted(missing))}, which marks a missing value."
                + " If it is a class, take the names exactly."
                * (not self._known)
            )
        doubted = sorted(text for text in counts.keys() - missing if MAYBE_MISSING.fullmatch(class_key(text)))
        if doubted and not self._known and len(counts) < 99:  # Among more classes, 99 is just a number.
            table.reading.notes.append(
                f"In '{name}', {quoted(doubted)} was taken for a class. If it marks a missing value, empty those cells."
            )
        single = []
        for row in rows:
            if len(labels := parts.get(row.label, [row.label])) == 1:
                single.append(row._replace(label=labels[0]))
            elif labels:
                table.several.append(row)
        return single

    def _meanings(self, rows: list[Row], table: Table) -> dict[str, list[str]]:
        """Return the classes that each label can mean."""
        texts = Counter(row.label for row in rows)
        if not self._known:
            return {text: [name] for text, name in merge_spellings(texts.elements()).items()}
        meant = {text: self._known.find(text) for text in texts}
        used = {name for names in meant.values() for name in names}
        # Until a model's table has named every class, a strange label may be its own name for one of them.
        is_open = self._purpose == "evaluation" or used.issuperset(self._classes or ())
        others = [text for text in texts if not meant[text] and (is_open or MAYBE_MISSING.fullmatch(class_key(text)))]
        if self._purpose == "truth" or not others or not used:
            return meant
        table.reading.notes.append(
            f"'{table.reading.table}' has {counted(sum(map(texts.__getitem__, others)), 'row')} with a label that is "
            f"none of the classes: {quoted(others)}. Each counts as an error."
        )
        return meant | {text: [name] for text, name in merge_spellings(others).items()}

    def _match(self, file: NamedFile, rows: list[Row], table: Table) -> None:
        meanings, matches = self._meanings(rows, table), self._find(rows, file.path.rpartition("/")[0])
        # Where `train/1.jpg` has a row of its own, `test/1.jpg` is about another image.
        closest: dict[str, int] = defaultdict(lambda: 2**31)
        for found, looseness in matches:
            if len(found) == 1:
                closest[found[0]] = min(closest[found[0]], looseness)
        first: dict[str, Row] = {}
        faults: list[tuple[str, str]] = []
        for row, (found, looseness) in zip(rows, matches, strict=True):
            meant, where = meanings[row.label], f"Line {row.line}:"
            # Stray bytes were read as U+FFFD, which a real file's or class's name may hold too.
            is_known = bool(self._known and self._known.find(row.label))
            if _STRAY.search((row.path if not found else "") + (row.label if not is_known else "")):
                cause = f"line {row.line} is not UTF-8 text, or not in the given encoding. Save the table as CSV UTF-8"
                raise bad_table(file, f"{cause}, or name its encoding, such as cp1252")
            if not found or looseness > closest[found[0]]:
                table.absent.append(row)
            elif len(found) > 1:
                faults.append(("ambiguous_path", f"{where} '{row.path}' could be {quoted(found)}; add its folder."))
            elif len(meant) != 1:
                cause = f"{quoted([row.label])} is not a class; choose from {quoted(meant or self._classes or [], 10)}."
                faults.append(("unknown_class", f"{where} {cause}"))
            elif meanings[(earlier := first.setdefault(found[0], row)).label] != meant:
                clash = f"'{found[0]}' is '{meant[0]}' here, but '{earlier.label}' on line {earlier.line}"
                faults.append(("conflicting_labels", f"{where} {clash}, and an image cannot have several labels."))
            elif found[0] in self._hashes:
                table.labels[found[0]] = meant[0] if self._known else row.label
        _refuse(file.path, faults)
        of_each_class = {label: path for path, label in reversed(table.labels.items())}
        shown = list(dict.fromkeys([*of_each_class.values(), *islice(table.labels, _SAMPLE_ROWS)]))[:_SAMPLE_ROWS]
        for path in sorted(shown, key=first.__getitem__):
            line, cell, label = first[path].line, first[path].path, table.labels[path]
            table.reading.rows.append(
                SampleRow(line=line, cell=cell, path=path, sha256=self._hashes[path], label=label)
            )

    def _find(self, rows: list[Row], folder: str) -> list[tuple[list[str], int]]:
        """Find each row's images. Where names repeat, `train.csv` or a sheet `train` means the folder `train`."""
        matches = [self._paths.find(row.path, folder) for row in rows]
        places = {row.place for row, (found, _) in zip(rows, matches, strict=True) if found[1:]}
        homes = {place: home for place in places if (home := self._paths.within(place))}
        return [
            ([path for path in found if path in homes[row.place]] if row.place in homes else found, looseness)
            for row, (found, looseness) in zip(rows, matches, strict=True)
        ]


def _absent(row: Row) -> tuple[str, str]:
    return "unknown_path", f"Line {row.line}: no image has the path {quoted([row.path])}."


def _several(row: Row) -> tuple[str, str]:
    return "several_labels", f"Line {row.line}: {quoted([row.label])} is several labels, and an image takes one."


def _refuse(table: str, faults: list[tuple[str, str]]) -> None:
    if faults:
        shown = " ".join(fault for _, fault in faults[:5])
        raise AcclimateError(faults[0][0], f"Fix or remove {counted(len(faults), 'row')} of '{table}'. {shown}")
