"""Tells what a label's cell holds: one class, several, or a marker of a missing value."""

import re
from collections import Counter

from acclimate.core.data.names import UNLABELLED, class_key, name_key
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.data.tables.records import SEVERAL

_LIST = re.compile(r"""\s*(\{\s*"choices":\s*)?\[\s*(["'].*["']|[\d, ]*)\s*\]\s*\}?\s*""")
_MISSING = re.compile(r"n[./]? ?a|<na>|nan|null|\\n|#[a-z/0]+[!?]?|[-–—?._]+|tbd|todo|undefined|\(blank\)")
_NEGATIVE = re.compile(r"-(1|100|9+)")
MAYBE_MISSING = re.compile(rf"{_MISSING.pattern}|none|nil|unknown|unsure|missing|skip(ped)?|99+|255")
"""Also matches the words that are a marker in one table and a class in another."""


def missing_markers(counts: Counter[str], classes: ClassIndex | None) -> set[str]:
    """Return the cells that mean no label. A known class never does, nor one of a column's only two values."""
    keys = {text: class_key(text) for text in counts}
    signs = {text for text, key in keys.items() if _MISSING.fullmatch(key) or _NEGATIVE.fullmatch(key)}
    if classes:
        signs = {text for text in signs if not classes.find(text)}
    elif len({key for text, key in keys.items() if text not in signs}) == 1 == len(set(map(keys.get, signs))):
        signs = set()
    elif any(re.fullmatch(r"-[\d.]+", key) and text not in signs for text, key in keys.items()):
        signs = {text for text in signs if not _NEGATIVE.fullmatch(keys[text])}  # It is one step of a scale.
    unlabelled = {text for text, key in keys.items() if UNLABELLED.fullmatch(key)}
    return signs | {text for text in unlabelled if not (classes and classes.find(text))}


def split_cells(counts: Counter[str], classes: ClassIndex | None) -> dict[str, list[str]]:
    """Split each cell that holds several labels: a list, a text with `|`, or one made of other cells' labels."""
    alone: Counter[str] = Counter()
    for text, count in counts.items():
        alone[name_key(text)] += count
    parts = {}
    for text, count in counts.items():
        if classes and classes.find(text):
            continue
        is_spaced = not re.search("[,;+/]", text)
        pieces = re.split(r"\s+" if is_spaced else r"\s*[,;+/]\s*", text.strip())
        if listed := _LIST.fullmatch(text):
            parts[text] = [a or b or c for a, b, c in re.findall(r"""'([^']*)'|"([^"]*)"|(\d+)""", listed[2])]
        elif SEVERAL in text:
            parts[text] = text.split(SEVERAL)
        elif pieces[1:] and classes:
            parts |= {text: pieces} if all(map(classes.find, pieces)) else {}
        elif pieces[1:] and (rarest := min(alone[name_key(piece)] for piece in pieces)):
            # "orange juice" is a class of its own if it is about as common as "orange" or "juice".
            parts |= {} if is_spaced and 2 * count > rarest else {text: pieces}
    return {text: list(filter(name_key, labels)) for text, labels in parts.items()}
