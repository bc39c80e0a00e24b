"""Finds the column of a sheet that holds the classes. Where two are plausible, the user is asked."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from acclimate.core.data.names import SPLIT, class_key, name_key, quoted
from acclimate.core.data.tables import headers
from acclimate.core.data.tables.choice import Purpose, TableReading, UnclearColumn
from acclimate.core.data.tables.grid import NUMBER, Grid, cell
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.data.tables.records import SEVERAL
from acclimate.core.data.tables.sheets import bad_table
from acclimate.core.data.tables.verdicts import MOSTLY, are_flags, is_on, is_verdict, rejected_lines
from acclimate.core.data.tables.writing import as_read
from acclimate.core.errors import AcclimateError

_FEWEST_UNIQUE = 10
"""A column with more cells than this, all different, holds names and not classes."""


class Row(NamedTuple):
    line: int
    path: str
    label: str
    place: str
    """The name of its sheet or file, which may tell the folder that it is about."""


class Columns:
    def __init__(self, grid: Grid, label_column: str | None, classes: ClassIndex | None, purpose: Purpose) -> None:
        self._grid, self._classes, self._purpose = grid, classes, purpose
        rows = [cells for _, cells in grid.rows if cell(cells, grid.path)]
        self._values = {
            at: [class_key(cell(cells, at)) for cells in rows]
            for at in range(grid.width)
            if at not in (grid.path, grid.folder)
        }
        filled = [at for at, column in self._values.items() if any(column)]
        self._plausible = [at for at in filled if self._could_be_classes(self._values[at], is_alone=not filled[1:])]
        self._labels = [grid.named(label_column)] if label_column else self._label_columns()
        first = self._labels[0]
        self.is_named = bool(label_column or self._labels[1:] or self._says_class(first))
        """Whether the user or the header says that these are classes, and not just something about each image."""
        others = [at for at in self._plausible if at not in self._labels]
        # A model's labels all count, however sure of them it was.
        beside = [at for at in filled if at not in self._labels and purpose != "predictions"]
        beside = [at for at in beside if is_verdict(grid, at) or self._differ(at, first)]
        self._rejected, notes = rejected_lines(grid, beside, first)
        if not label_column and not self._labels[1:]:
            notes += self._doubts(first, others)
        self.reading = TableReading(
            table=grid.table.path,
            path_column=grid.name(grid.path),
            folder_column=None if grid.folder is None else grid.name(grid.folder),
            label_columns=list(map(grid.name, self._labels)),
            columns=list(map(grid.name, range(grid.width))),
            other_label_columns=list(map(grid.name, others)),
            notes=notes,
        )

    def rows(self) -> Iterator[Row]:
        """Yield each row that has a label, unless another column rejects it."""
        grid, names = self._grid, self.reading.label_columns
        if len(groups := {name.rpartition(".")[0] for name in names}) == 1 and not NUMBER.fullmatch(min(groups)):
            names = [name.rpartition(".")[2] for name in names]  # The columns `flags.oak` and `flags.ash`.
        for line, cells in grid.rows:
            label = cell(cells, self._labels[0])
            if self._labels[1:]:
                label = SEVERAL.join(
                    name for at, name in zip(self._labels, names, strict=True) if is_on(cell(cells, at))
                )
            if name_key(label) and line not in self._rejected:
                if "".join(cells[grid.width :]).strip():
                    cause = "has more cells than the others. Quote a cell that holds the separator"
                    raise bad_table(grid.table, f"line {line} {cause}. An image cannot have several labels")
                yield Row(line, as_read(grid.image_in(cells)), as_read(label), grid.sheet.name)

    def _label_columns(self) -> list[int]:
        grid = self._grid
        guesses = [at for at in self._plausible if headers.PREDICTION.fullmatch(grid.word(at))]
        if self._purpose == "predictions" and (meant := guesses or list(filter(self._says_prediction, self._values))):
            return self._one_of(meant)
        plausible = [at for at in self._plausible if at not in guesses]
        if usual := [at for word in headers.LABELS for at in self._values if grid.word(at) == word]:
            grid.refuse_twins(best := usual[0])
            rivals = [at for at in plausible if self._rivals(at, best)]
            return self._one_of([best, *sorted({*rivals, *self._corrections(best)} - {best})])
        flags = [at for at, column in self._values.items() if any(column) and are_flags(column)]
        flags = [at for at in flags if not grid.word(at).endswith("ignore")]
        best_flags = max([at for at in flags if not is_verdict(grid, at)], flags, key=self._share_with_one)
        if grid.header and self._share_with_one(best_flags) >= MOSTLY:
            return best_flags
        plausible = plausible or guesses
        named = [at for at in plausible if self._says_class(at)]
        if named:
            plausible = [at for at in plausible if at in named or self._rivals(at, named[0])]
        else:
            plausible = [at for at in plausible if not grid.word(at).endswith("confidence")]
            plausible = [at for at in plausible if not is_verdict(grid, at)] or plausible
        worded = list(filter(self._is_worded, plausible))
        # Without a header, numbers after a name are boxes and sizes. With one, they may be that name's own numbers.
        choices = [
            at
            for at in plausible
            if at in worded or not any(not grid.header or not self._differ(at, name) for name in worded)
        ]
        if not choices:
            raise AcclimateError("no_labels", f"No row of '{grid.table.path}' has a cell that looks like a class.")
        return self._one_of(choices, " If each is a class, some images have several labels, or none." * bool(flags[1:]))

    def _share_with_one(self, flags: list[int]) -> float:
        """Return the share of the rows that have one yes in these columns."""
        ones = Counter(sum(map(is_on, row)) for row in zip(*map(self._values.__getitem__, flags), strict=True))
        return ones[1] / ones.total() if flags[1:] else 0

    def _corrections(self, best: int) -> Iterator[int]:
        """Yield the columns that name the same classes, though perhaps in only a few rows."""
        names = {"", *self._values[best]}
        for at, column in self._values.items():
            if (
                self._is_worded(at)
                and names.issuperset(column)
                and not headers.PREDICTION.fullmatch(self._grid.word(at))
            ):
                yield at

    def _one_of(self, choices: list[int], hint: str = "") -> list[int]:
        if rivals := [at for at in choices[1:] if self._differ(at, choices[0])]:
            names = list(map(self._grid.name, sorted([choices[0], *rivals])))
            raise UnclearColumn(self._grid.table.path, "label_column", names, hint)
        return choices[:1]

    def _rivals(self, at: int, best: int) -> bool:
        """Say whether column `at` is as likely as `best`, whose header names it. Only `label` and `class` are sure."""
        is_sure = self._grid.word(best) in ("label", "labels", "class", "classname", "choice") and not self._classes
        if headers.ASIDE.fullmatch(self._grid.word(at)) and not (self._classes and self._is_worded(at)):
            return False
        is_likely = self._is_worded(at) or bool(self._classes and self._purpose == "predictions")
        return self._says_class(at) or (is_likely and not is_sure and not is_verdict(self._grid, at))

    def _doubts(self, chosen: int, others: list[int]) -> Iterator[str]:
        grid = self._grid
        start = f"In '{grid.table.path}', the column '{grid.name(chosen)}' was taken"
        if (headers.TRUTH if self._purpose == "predictions" else headers.PREDICTION).fullmatch(grid.word(chosen)):
            meant = "the true classes" if self._purpose == "predictions" else "a model's guesses"
            yield f"{start}, though its name suggests {meant}."
        doubted = [
            grid.name(at)
            for at in others
            if self._is_worded(at) and self._differ(at, chosen) and not self._classes
            if not any(pattern.fullmatch(grid.word(at)) for pattern in (headers.ASIDE, headers.PREDICTION))
        ]
        if doubted:
            yield f"{start} for the classes. If {quoted(doubted)} holds them, choose that as the label column."

    def _says_class(self, at: int) -> bool:
        return bool(headers.CLASS.fullmatch(self._grid.word(at)))

    def _says_prediction(self, at: int) -> bool:
        word = self._grid.word(at)
        is_varied = len(set(self._values[at])) > 1 and not headers.ASIDE.fullmatch(word)
        return is_varied and bool(headers.PREDICTION.fullmatch(word))

    def _is_worded(self, at: int) -> bool:
        texts = set(filter(None, self._values[at]))
        return not all(map(NUMBER.fullmatch, texts)) and not texts <= {"true", "false", "yes", "no"}

    def _differ(self, one: int, other: int) -> bool:
        """Say whether two columns disagree. With the same classes they must be equal, and otherwise one-to-one.

        The second case allows for a class's number beside its name.
        """
        ours, theirs = self._values[one], self._values.get(other, self._values[one])
        if {"", *theirs} >= set(ours) or (self._classes and {one, other} <= set(self._plausible)):
            return ours != theirs
        return not one_to_one(ours, theirs)

    def _could_be_classes(self, column: list[str], *, is_alone: bool) -> bool:
        counts = Counter(filter(None, column))
        if self._classes:
            return is_alone or 2 * sum(counts[name] for name in counts if self._classes.find(name)) > counts.total()
        if all(map(SPLIT.fullmatch, counts)) or len(counts) == counts.total() > _FEWEST_UNIQUE:
            return False
        if all(map(NUMBER.fullmatch, counts)):
            if not all(re.fullmatch(r"-?\d{1,18}", name) for name in counts):
                return is_alone and 2 * len(counts) <= counts.total()
            numbers = list(map(int, counts))
            if not is_alone and (min(numbers) > 1 or max(numbers) > 2 * len(counts)):  # not counted from 0 or 1
                return False
        return is_alone or 2 <= len(counts) <= counts.total() / 2


def one_to_one(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Say whether two labellings of the same images differ only in their names."""
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))
