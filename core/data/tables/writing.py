"""CSV files that are safe to open in a spreadsheet."""

import csv
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from acclimate.core.files import atomic_write

# Apostrophes before a formula count as one too, so that adding and dropping one is exact.
_FORMULA = re.compile(r"'*([\t\r\n]|\s*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"[+-][0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")


def write_table(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading `'`."""
    with atomic_write(file) as aside, aside.open("w", encoding="utf-8", newline="") as stream:
        plain, quoting = csv.writer(stream), csv.writer(stream, quoting=csv.QUOTE_ALL)
        plain.writerow(map(_cell, header))
        for row in rows:
            cells = [_cell(value) for value in row]
            # Unquoted, a reader may drop a leading space, or split at its own separator and start a formula there.
            (quoting if any(re.search(r"^ |[;\t]", cell) for cell in cells) else plain).writerow(cells)


def _cell(value: object) -> str:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    text = "" if value is None else str(value)
    return f"'{text}" if _is_formula(text) and not isinstance(value, float | np.floating) else text


def _is_formula(text: str) -> bool:
    return bool(_FORMULA.match(text) and not _NUMBER.fullmatch(text))


def as_read(cell: str) -> str:
    """Return a cell without the `'` that `write_table` put before it."""
    return unicodedata.normalize("NFC", cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell)
