"""Which of a sheet's columns names the images, and which the classes. Its content decides; its header breaks ties."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from acclimate.core.data.images.examining import IMAGES
from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.names import SPLIT, name_key, quoted, suffix
from acclimate.core.data.tables.matching import ClassIndex, PathIndex
from acclimate.core.data.tables.records import SEVERAL
from acclimate.core.data.tables.sheets import Sheet, bad_table
from acclimate.core.errors import AcclimateError

# In order of preference, without case, spaces or punctuation.
_PATH_HEADERS = ("path", "filepath", "imagepath", "filename", "file", "imagename", "image", "img", "imageid", "id")
_LABEL_HEADERS = ("label", "class", "classname", "category", "labels", "choice")
_CLASS_WORDS = re.compile(r".*(label|class|category|choice).*|target|dx|diagnosis|tags?")
_HEADER_LINES = 50
_TRIED_CELLS = 200_000
_ON = re.compile(r"\+?1([.,]0*)?(e[-+]?0+)?|true")
_OFF = re.compile(r"([-+]?0([.,]0*)?(e[-+]?0+)?|false)?")
_NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_MOST_ONE_HOT = 0.8  # two unrelated yes-or-no columns have one yes in half of their rows


@dataclass(frozen=True)
class Wanted:
    """Columns that the user named, by header or by number from 1."""

    path: str | None = None
    label: str | None = None


class UnclearColumn(AcclimateError):
    def __init__(self, table: NamedFile, field: str, choices: list[str], hint: str = "") -> None:
        what = "name the images" if field == "path_column" else "be the class"
        super().__init__(
            "unclear_column",
            f"In '{table.path}', any of the columns {quoted(choices, 10)} could {what}.{hint} "
            f"Keep only one, or choose it for a source: on the page, or with --{field.replace('_', '-')}.",
        )
        self.field, self.choices = field, choices


def is_header_word(cell: str) -> bool:
    return _word(cell) in _PATH_HEADERS + _LABEL_HEADERS


def has_headers(sheet: Sheet, *words: str) -> bool:
    return any(set(words) <= set(map(_word, cells)) for _, cells in sheet.rows[:_HEADER_LINES])


class Columns:
    def __init__(
        self, table: NamedFile, sheet: Sheet, paths: PathIndex, classes: ClassIndex | None, wanted: Wanted
    ) -> None:
        self._table, self._sheet, self._paths, self._classes = table, sheet, paths, classes
        self._hits = self._count_hits()
        header_at = self._find_header()
        self._line, self._header = sheet.rows[header_at] if header_at >= 0 else (0, [])
        self._words = [_word(cell) for cell in self._header]
        self._body = [row for row in sheet.rows[header_at + 1 :] if not self._repeats_header(row[1])]
        widths = Counter(len(cells) for _, cells in self._body)
        self._width = len(self._header) or max(widths, key=widths.__getitem__, default=0)
        self._path = self._named(wanted.path) if wanted.path else self._path_column()
        self._labels = [self._named(wanted.label)] if wanted.label else self._label_columns()
        self.is_named = bool(wanted.label or self._labels[1:] or _CLASS_WORDS.fullmatch(self._word(self._labels[0])))
        """Whether the user or the header says that these are classes, and not just something about each image."""
        is_usual = self._word(self._labels[0]) in _LABEL_HEADERS
        self.origin = "" if is_usual else f"column '{self._name(self._labels[0])}'"
        if self._labels[1:]:
            self.origin = "a column for each class"

    def rows(self) -> Iterable[tuple[int, str, str]]:
        """The line, path and label of each row that has a label."""
        for line, cells in self._body:
            if self._labels[1:]:
                label = SEVERAL.join(self._name(at) for at in self._labels if _is_on(_at(cells, at)))
            else:
                label = _at(cells, self._labels[0])
            if name_key(label):
                if "".join(cells[self._width :]).strip():
                    cause = "has more cells than the others. Quote a cell that holds the separator"
                    raise bad_table(self._table, f"line {line} {cause}. An image cannot have several labels")
                yield line, _at(cells, self._path), label

    def _count_hits(self) -> dict[int, set[str]]:
        """Each column's cells that could name an image, from rows spread over the sheet if that finds any."""
        rows, hits = self._sheet.rows, dict[int, set[str]]()
        step = 1 + sum(len(cells) for _, cells in rows) // _TRIED_CELLS
        for tried in (rows[::step], rows[: _TRIED_CELLS * (step > 1)]):
            for at, cell in {(at, cell) for _, cells in tried for at, cell in enumerate(cells[:64])}:
                if self._paths.could_name(cell):
                    hits.setdefault(at, set()).add(cell)
            if hits:
                break
        return hits

    def _find_header(self) -> int:
        """Its place among the rows, or −1: the last row above the first image that could not be an image's own."""
        top = [cells for _, cells in self._sheet.rows[:_HEADER_LINES]]
        if self._sheet.has_header:
            return 0
        for at, cells in enumerate(top):
            if (words := set(map(_word, cells))) & set(_PATH_HEADERS) and words & set(_LABEL_HEADERS):
                return at
        column = max(self._hits, key=lambda at: (len(self._hits[at]), -at), default=0)
        found = -1
        for at, cells in enumerate(top):
            if self._paths.could_name(name := _at(cells, column)):
                break
            if cells[1:] and _word(name) in _PATH_HEADERS:
                return at
            if len(cells) > max(1, column) and not (re.search(r"\d\s*$", name) or IMAGES.fullmatch(suffix(name))):
                found = at
        return found

    def _repeats_header(self, cells: list[str]) -> bool:
        return bool(self._words) and _word(_at(cells, 0)) == self._words[0] and list(map(_word, cells)) == self._words

    def _path_column(self) -> int:
        def rank(at: int) -> tuple[bool, bool, int, bool, int]:
            hits, word = self._hits.get(at, ()), self._word(at)
            preference = -_PATH_HEADERS.index(word) if word in _PATH_HEADERS else -len(_PATH_HEADERS)
            is_text = any(not _NUMBER.fullmatch(cell) for cell in hits)
            return 2 * len(hits) > most, is_text, preference, not word.startswith("unnamed") and bool(word), len(hits)

        most = max(map(len, self._hits.values()), default=0)
        candidates = [at for at in range(self._width) if at in self._hits or self._word(at) in _PATH_HEADERS]
        if not candidates or not (most or set(self._words) & set(_LABEL_HEADERS)):
            start = self._sheet.rows[0][1] if self._sheet.rows else []
            found = f"it begins with {quoted(start)}" if start else "it is empty"
            raise AcclimateError("no_header", f"No column of '{self._table.path}' names these images: {found}.")
        best = max(candidates, key=rank)
        self._refuse_twins(best, _PATH_HEADERS)
        rivals = [at for at in candidates if rank(at) == rank(best) and (at == best or not self._alike(at, best))]
        if rivals[1:]:
            raise UnclearColumn(self._table, "path_column", list(map(self._name, rivals)))
        return best

    def _alike(self, one: int, other: int) -> bool:
        rows = self._body[:_HEADER_LINES]
        return all(self._paths.find(_at(cells, one))[0] == self._paths.find(_at(cells, other))[0] for _, cells in rows)

    def _label_columns(self) -> list[int]:
        others = [at for at in range(self._width) if at != self._path]
        if usual := next((word for word in _LABEL_HEADERS if word in map(self._word, others)), None):
            self._refuse_twins(self._words.index(usual), _LABEL_HEADERS)
            return [self._words.index(usual)]
        rows = [cells for _, cells in self._body if _at(cells, self._path)]
        values = {at: [name_key(_at(cells, at)) for cells in rows] for at in others}
        values = {at: column for at, column in values.items() if any(column)}
        flags = [at for at in values if _are_flags(values[at]) and not re.search("valid|train", self._word(at))]
        ones = Counter(sum(map(_is_on, row)) for row in zip(*map(values.__getitem__, flags), strict=True))
        if self._header and flags[1:] and ones[1] >= _MOST_ONE_HOT * len(rows):
            return flags
        plausible = [at for at in values if self._could_be_classes(values[at], is_alone=len(values) == 1)]
        named = [at for at in plausible if _CLASS_WORDS.fullmatch(self._word(at))]
        worded = [at for at in named or plausible if not all(map(_NUMBER.fullmatch, filter(None, set(values[at]))))]
        # Without a header, numbers after a name are boxes and sizes. With one, they may be that name's own numbers.
        choices = [
            at
            for at in named or plausible
            if at in worded or not any(not self._header or one_to_one(values[at], values[name]) for name in worded)
        ]
        if not choices:
            raise AcclimateError("no_labels", f"No row of '{self._table.path}' has a cell that looks like a class.")
        if any(not one_to_one(values[at], values[choices[0]]) for at in choices[1:]):
            hint = " If each is a class, some images have several labels, or none." * (len(flags) > 1)
            raise UnclearColumn(self._table, "label_column", list(map(self._name, choices)), hint)
        return choices[:1]

    def _could_be_classes(self, column: list[str], *, is_alone: bool) -> bool:
        counts = Counter(filter(None, column))
        if self._classes:
            return is_alone or 2 * sum(counts[name] for name in counts if self._classes.find(name)) > counts.total()
        if all(map(SPLIT.fullmatch, counts)) or (len(counts) == counts.total() > _HEADER_LINES // 5):
            return False
        if all(map(_NUMBER.fullmatch, counts)):
            if not all(re.fullmatch(r"-?\d{1,18}(\.0)?", name) for name in counts):
                return is_alone and 2 * len(counts) <= counts.total()
            numbers = [int(name.removesuffix(".0")) for name in counts]
            if not is_alone and (min(numbers) > 1 or max(numbers) > 2 * len(counts)):  # not counted from 0 or 1
                return False
        return is_alone or 2 <= len(counts) <= counts.total() / 2

    def _named(self, wanted: str) -> int:
        names = list(map(self._name, range(self._width)))
        for at, name in [*enumerate(names), *((at, str(at + 1)) for at in range(self._width))]:
            if _word(name) == _word(wanted):
                return at
        cause = f"'{self._table.path}' has no column '{wanted}'. It has {quoted(names, 10)}."
        raise AcclimateError("no_column", cause)

    def _refuse_twins(self, at: int, usual: tuple[str, ...]) -> None:
        if self._word(at) in usual and self._words.count(self._word(at)) > 1:
            raise bad_table(self._table, f"line {self._line} has more than one column '{self._word(at)}'. Keep one")

    def _name(self, at: int) -> str:
        return _at(self._header, at).strip() or str(at + 1)

    def _word(self, at: int) -> str:
        return _at(self._words, at)


def one_to_one(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether two labellings of the same images differ only in their names."""
    return len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs))


def _are_flags(column: list[str]) -> bool:
    """A few cells may be slips, units or totals."""
    flags = sum(count for cell, count in Counter(column).items() if _is_on(cell) or _OFF.fullmatch(_plain(cell)))
    return flags >= _MOST_ONE_HOT * len(column)


def _is_on(cell: str) -> bool:
    return bool(_ON.fullmatch(_plain(cell)))


@lru_cache(maxsize=256)
def _plain(cell: str) -> str:
    return unicodedata.normalize("NFKC", name_key(cell))


def _at(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""


def _word(cell: str) -> str:
    return re.sub(r"[\s_\-#*:.\ufeff]", "", cell).casefold()
