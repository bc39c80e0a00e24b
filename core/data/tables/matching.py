"""Finding the image and the class that a table's cells mean."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import takewhile
from urllib.parse import unquote

from acclimate.core.data.images.examining import IMAGES
from acclimate.core.data.names import SPLIT, class_key, clean_path, name_key, stem, suffix

_PathsByParts = dict[tuple[str, ...], list[str]]
_LONGEST = 4096


class PathIndex:
    """Match paths that differ in case or separators, start higher or lower, are URLs, or lack the extension."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._exact = set(paths)

    @cached_property
    def _loose(self) -> tuple[_PathsByParts, _PathsByParts]:
        """Index the paths twice: whole, with or without the folders that all share, and by their shorter endings."""
        whole: _PathsByParts = defaultdict(list)
        endings: _PathsByParts = defaultdict(list)
        keys = {path: _parts(path) or ("",) for path in sorted(self._exact)}
        levels = zip(*(parts[:-1] for parts in keys.values()), strict=False)
        wrappers = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        for path, (*folders, name) in keys.items():
            for ending in {name, stem(name), *_as_number(stem(name))}:
                for start in range(len(folders) + 1):
                    index = whole if start <= wrappers else endings
                    index[(*folders[start:], ending)].append(path)
        return whole, endings

    @cached_property
    def _folders(self) -> set[str]:
        return {name_key(folder) for path in self._exact for folder in path.split("/")[:-1]}

    def within(self, place: str) -> set[str]:
        """Return the paths below the folders that a table's name, such as `train_labels`, points to."""
        words = _words(place)
        folders = {name for name in self._folders if _words(name) <= words} or {
            name for name in self._folders if any(map(SPLIT.fullmatch, _words(name) & words))
        }
        found = [{path for path in self._exact if name in _parts(path)[:-1]} for name in folders]
        return set.intersection(*found) if found else set()

    def could_name(self, cell: str) -> bool:
        return len(cell) < _LONGEST and bool(self.find(cell)[0])

    def find(self, cell: str, folder: str = "") -> tuple[list[str], int]:
        """Return the paths that `cell` can mean, and how loosely, from 0. `folder` is where the table lies."""
        for path in (clean_path(f"{folder}/{cell}"), clean_path(cell)):
            if path in self._exact:
                return [path], 0
        whole, endings = self._loose
        for looseness, parts in enumerate(_spellings(cell)):
            if found := whole.get((*_parts(folder), *parts)) or whole.get(parts) or endings.get(parts):
                return found, looseness
            # Foreign folders are dropped from the start, but never one that these images have too.
            for start in range(1, len(parts)):
                is_foreign = parts[start - 1] not in self._folders
                if found := whole.get(parts[start:]) or (endings.get(parts[start:]) if is_foreign else None):
                    return found, looseness + _LONGEST - len(parts[start:])
        return [], 0


class ClassIndex:
    """Match class names that differ only in how they were typed, or that a spreadsheet rewrote as numbers."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._exact = set(classes)
        self._loose: dict[str | Decimal, list[str]] = defaultdict(list)
        for name in classes:
            for key in _class_keys(name):
                self._loose[key].append(name)

    def find(self, cell: str) -> list[str]:
        """Return the classes that `cell` can mean."""
        if cell in self._exact:
            return [cell]
        # Typing an apostrophe first is how people keep 007 as text.
        keys = _class_keys(cell) + _class_keys(cell.removeprefix("'"))
        return next((self._loose[key] for key in keys if key in self._loose), [])


def _words(name: str) -> set[str]:
    words = re.findall(r"[^\W_]+", name_key(name))
    return {re.sub(r"^(train|val|test)(ing|id|idation)$", r"\1", word) for word in words} or {name}


def _parts(path: str) -> tuple[str, ...]:
    return tuple(map(name_key, filter(None, clean_path(path.strip()).split("/"))))


def _spellings(cell: str) -> Iterator[tuple[str, ...]]:
    """Yield the paths that a cell may mean, the strictest first.

    It is read as it is, as a URL, without Label Studio's upload prefix, with any extension, and as a number.
    """
    if not (parts := _parts(cell)):
        return
    yield parts
    *folders, name = _parts(unquote(re.sub(r"\?.*", "", cell.replace("?d=", "")))) or parts
    name = re.sub(r"^[0-9a-f]{8}-", "", plain := name)
    bare = stem(name) if IMAGES.fullmatch(suffix(name)) else name
    for each in dict.fromkeys([plain, name, name.replace("_", " "), bare, *_as_number(name)]):
        yield (*folders, each)


def _as_number(name: str) -> list[str]:
    """Return the key that matches a name as a whole number, if it is one. It starts with `/`, which no name has."""
    return [f"/{number[1]}"] if (number := re.fullmatch(r"0*(\d{1,20})(\.0)?", name)) else []


def _class_keys(name: str) -> list[str | Decimal]:
    keys: list[str | Decimal] = list(dict.fromkeys([name_key(name), class_key(name)]))
    try:
        number = Decimal(name)
    except InvalidOperation:
        return keys
    return [*keys, number] if number.is_finite() else keys
