"""Finds the columns that take a row's label back, such as `Confidence` 0, `rejected` true or `status` wrong."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from acclimate.core.data.names import class_key, counted, quoted
from acclimate.core.data.tables import headers
from acclimate.core.data.tables.grid import Grid, cell

MOSTLY = 0.8  # Two unrelated yes-or-no columns have one yes in half of their rows.
_MOST_WORDS = 50  # A column of verdicts has only a few, in all their spellings.
_ON = re.compile(r"\+?1([.,]0*)?(e[-+]?0+)?|true|yes|[tyx✓]")
_OFF = re.compile(r"([-+]?0([.,]0*)?(e[-+]?0+)?|-1(\.0*)?|false|no|[fn])?")
_KEEPS = re.compile(r"(is|label)*(confidence|present|presence|correct|accepted|approved|keep|use|usable|included?)")
_REJECTS = re.compile(
    r"(is|was)?(reject|delete|remove|ignore|exclude|discard|skip|skipp|cancel|cancell|absent|wrong|incorrect|invalid"
    r"|negated|mislabel|mislabell)(e?d)?(flag)?"
)
_STATUS = re.compile(r".*(status|state|review|verdict|decision|verif|check|qa|qc).*")
_REJECTED = re.compile(r"(reject|declin|delet|remov|exclud|discard|skipp|cancell?|disapprov|refus)e?d?|wrong|incorrect")
_HARMLESS = re.compile(r".*(valid|train|test).*|selected|unknown|accept")
"""Matches splits, and the columns of `predictions.csv`."""


@lru_cache(maxsize=256)
def is_on(text: str) -> bool:
    return bool(_ON.fullmatch(class_key(text)))


def are_flags(texts: Iterable[str]) -> bool:
    """Say whether a column holds yes and no. A few cells may be slips, units or totals."""
    counts = Counter(texts)
    common = counts.most_common(_MOST_WORDS)
    flags = sum(count for text, count in common if is_on(text) or _OFF.fullmatch(class_key(text)))
    return flags >= MOSTLY * counts.total()


def is_verdict(grid: Grid, at: int) -> bool:
    """Say whether a header tells that its column is about the row, and is no class of its own."""
    return any(pattern.fullmatch(_own_word(grid, at)) for pattern in (_KEEPS, _REJECTS, _HARMLESS))


def rejected_lines(grid: Grid, columns: Iterable[int], label: int) -> tuple[set[int], list[str]]:
    """Return the lines whose labels these columns reject, with a note on each column that does so or might."""
    lines, notes = set[int](), []
    for at in columns:
        word, counts = _own_word(grid, at), Counter(cell(cells, at) for _, cells in grid.rows)
        if len(counts) > _MOST_WORDS:
            continue
        against = [text for text in counts if _REJECTED.fullmatch(class_key(text))]
        # In an inspection, "rejected" may be said of the part, and then no class is on both sides.
        sides = {(cell(cells, label), cell(cells, at) in against) for _, cells in grid.rows} if against else set()
        is_sure = bool(_STATUS.fullmatch(word)) and len(sides) > len(dict(sides))
        if not against and not _HARMLESS.fullmatch(word) and are_flags(counts.elements()):
            is_sure = is_verdict(grid, at)
            noes = [text for text in counts if class_key(text) and _OFF.fullmatch(class_key(text))]
            against = list(filter(is_on, counts)) if _REJECTS.fullmatch(word) else noes
            against = against if is_sure or any(map(is_on, counts)) else []
        if against:
            rows = f"{counted(sum(map(counts.__getitem__, against)), 'row')} of '{grid.table.path}'"
            where = f"'{grid.name(at)}' is {quoted(against, 3)}"
            if is_sure:
                lines |= {line for line, cells in grid.rows if cell(cells, at) in against}
                notes.append(f"Passed over {rows} in which {where}, as that takes the label back.")
            else:
                notes.append(f"In {rows}, {where}. If that means that the label is wrong, remove those rows.")
    return lines, notes


def _own_word(grid: Grid, at: int) -> str:
    return headers.word(cell(grid.header, at).rpartition(".")[2])
