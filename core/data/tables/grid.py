"""Finds a sheet's header, and the column that names its images. Content decides, and the header breaks ties."""

import re
from collections import Counter
from itertools import pairwise

from acclimate.core.data.images.examining import IMAGES
from acclimate.core.data.imageset import NamedFile
from acclimate.core.data.names import quoted, suffix
from acclimate.core.data.tables import headers
from acclimate.core.data.tables.choice import UnclearColumn
from acclimate.core.data.tables.matching import PathIndex
from acclimate.core.data.tables.sheets import Sheet, bad_table
from acclimate.core.errors import AcclimateError

HEADER_LINES = 50
NUMBER = re.compile(r"[-+]?[\d.,]*\d([eE][-+]?\d+)?")
_TRIED_CELLS, _TRIED_ROWS, _TRIED_COLUMNS = 200_000, 200, 64


class Grid:
    """Hold the rows below a sheet's header, and find the image that each one names."""

    def __init__(self, table: NamedFile, sheet: Sheet, paths: PathIndex, path_column: str | None) -> None:
        self.table, self.sheet, self._paths = table, sheet, paths
        self._hits = self._count_hits()
        header_at = self._find_header()
        self._line, self.header = sheet.rows[header_at] if header_at >= 0 else (0, [])
        self._words = list(map(headers.word, self.header))
        self.rows = [row for row in sheet.rows[header_at + 1 :] if not self._repeats_header(row[1])]
        self._sample = [cells for _, cells in self.rows[:: 1 + len(self.rows) // _TRIED_ROWS]]
        widths = Counter(len(cells) for _, cells in self.rows)
        self.width = len(self.header) or max(widths, key=widths.__getitem__, default=0)
        self.path = self.named(path_column) if path_column else self._path_column()
        self.folder = self._folder_column()

    def image_in(self, cells: list[str]) -> str:
        name = cell(cells, self.path)
        return name if self.folder is None else f"{cell(cells, self.folder).strip()}/{name.strip()}"

    def name(self, at: int) -> str:
        """Return the header, or the number from 1 of a column that has none."""
        return cell(self.header, at).strip() or str(at + 1)

    def word(self, at: int) -> str:
        return cell(self._words, at)

    def named(self, wanted: str) -> int:
        names = list(map(self.name, range(self.width)))
        for key in (str.strip, headers.word):
            for at, name in [*enumerate(names), *((at, str(at + 1)) for at in range(self.width))]:
                if key(name) == key(wanted):
                    return at
        cause = f"'{self.table.path}' has no column '{wanted}'. It has {quoted(names, 10)}."
        raise AcclimateError("no_column", cause)

    def refuse_twins(self, at: int) -> None:
        if headers.is_header_word(self.word(at)) and self._words.count(self.word(at)) > 1:
            raise bad_table(self.table, f"line {self._line} has more than one column '{self.word(at)}'. Keep one")

    def _count_hits(self) -> dict[int, set[str]]:
        """Collect each column's cells that could name an image, from rows spread over the sheet if that finds any."""
        rows, hits = self.sheet.rows, dict[int, set[str]]()
        step = 1 + sum(len(cells) for _, cells in rows) // _TRIED_CELLS
        for tried in (rows[::step], rows[: _TRIED_CELLS * (step > 1)]):
            for at, text in {each for _, cells in tried for each in enumerate(cells[:_TRIED_COLUMNS])}:
                if self._paths.could_name(text):
                    hits.setdefault(at, set()).add(text)
            if hits:
                break
        return hits

    def _find_header(self) -> int:
        """Return the header's index, or −1: the last row above the first image that cannot be about an image."""
        top = [cells for _, cells in self.sheet.rows[:HEADER_LINES]]
        if self.sheet.has_header:
            return 0
        for at, cells in enumerate(top):
            if (words := set(map(headers.word, cells))) & set(headers.PATHS) and words & set(headers.LABELS):
                return at
        column = max(self._hits, key=lambda at: (self._names_in_words(at), len(self._hits[at]), -at), default=0)
        found = -1
        for at, cells in enumerate(top):
            if self._paths.could_name(name := cell(cells, column)):
                break
            if cells[1:] and headers.word(name) in headers.PATHS:
                return at
            if len(cells) > max(1, column) and not (re.search(r"\d\s*$", name) or IMAGES.fullmatch(suffix(name))):
                found = at
        return found

    def _repeats_header(self, cells: list[str]) -> bool:
        is_alike = bool(self._words) and headers.word(cell(cells, 0)) == self._words[0]
        return is_alike and list(map(headers.word, cells)) == self._words

    def _names_in_words(self, at: int) -> bool:
        return any(not NUMBER.fullmatch(text.strip()) for text in self._hits.get(at, ()))

    def _path_column(self) -> int:
        """Find the column that names the images.

        Any number may happen to be a file's name, so a name wins over an id, and other numbers are asked about.
        """
        hits = {at: len(self._hits.get(at, ())) for at in range(self.width) if self.word(at) not in headers.LABELS}
        most = max(hits.values(), default=0)
        headed = [at for at in hits if self.word(at) in headers.PATHS]
        if not most and not (headed and set(self._words) & set(headers.LABELS)):
            found = f"it begins with {quoted(self.sheet.rows[0][1])}" if self.sheet.rows else "it is empty"
            raise AcclimateError("no_header", f"No column of '{self.table.path}' names these images: {found}.")
        matching = [at for at in hits if 2 * hits[at] > most] or headed
        if worded := [at for at in matching if self._names_in_words(at)]:
            numbered = [at for at in matching if self.header and not headers.ROW_NUMBER.fullmatch(self.word(at))]
            numbered = [at for at in numbered if at not in worded and self.word(at) != "id"]
            matching = [at for at in worded if at in headed] or worded + numbered
        preference = {at: [*headers.PATHS, self.word(at)].index(self.word(at)) for at in matching}
        matching.sort(key=lambda at: (at not in worded, self._counts_rows(at), preference[at]))
        best = matching[0]
        self.refuse_twins(best)
        rivals = [at for at in matching[1:] if not self._alike(at, best)]
        if not worded:
            rivals = [at for at in rivals if not self._is_row_number(at)]
            rivals += [at for at in hits if at not in matching and self._holds_files(at)]
        if rivals or (most and self._is_row_number(best)):
            hint = f" '{self.name(best)}' may only count the rows." * self._counts_rows(best)
            raise UnclearColumn(self.table.path, "path_column", list(map(self.name, sorted([best, *rivals]))), hint)
        return best

    def _counts_rows(self, at: int) -> bool:
        texts = [cell(cells, at).strip() for _, cells in self.rows[:_TRIED_ROWS]]
        numbers = [int(text) for text in texts if re.fullmatch(r"0|[1-9]\d{0,8}", text)]
        return len(numbers) > max(2, len(texts) // 2) and all(one < other for one, other in pairwise(numbers))

    def _is_row_number(self, at: int) -> bool:
        return bool(self.header and headers.ROW_NUMBER.fullmatch(self.word(at))) and self._counts_rows(at)

    def _holds_files(self, at: int) -> bool:
        """Say whether a column seems meant to name the images, though few or none of these."""
        return self.word(at) in headers.PATHS[:-1] or any(IMAGES.fullmatch(suffix(cell(c, at))) for c in self._sample)

    def _alike(self, one: int, other: int) -> bool:
        pairs = ([set(self._paths.find(cell(cells, at))[0]) for at in (one, other)] for cells in self._sample)
        return all(ours & theirs for ours, theirs in pairs if ours and theirs)

    def _folder_column(self) -> int | None:
        """Find the column that tells files of one name apart. A class never does, as folders would give it away."""

        def single(folder: int) -> int:
            joined = (f"{cell(cells, folder).strip()}/{cell(cells, self.path).strip()}" for cells in unclear)
            return sum(len(self._paths.find(path)[0]) == 1 for path in joined)

        unclear = [cells for cells in self._sample if self._paths.find(cell(cells, self.path))[0][1:]]
        others = [
            at
            for at in range(min(self.width, _TRIED_COLUMNS) if unclear and self.width > 2 else 0)
            if at != self.path and not headers.CLASS.fullmatch(self.word(at))
            if not headers.PREDICTION.fullmatch(self.word(at)) and 2 * single(at) > len(unclear)
        ]
        return max(others, key=lambda at: (bool(headers.FOLDER.fullmatch(self.word(at))), single(at)), default=None)


def cell(cells: list[str], at: int) -> str:
    return cells[at] if at < len(cells) else ""
