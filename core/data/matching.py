"""Finding the image and the class that a table's cells mean."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal, InvalidOperation
from functools import cached_property
from itertools import takewhile

from core.data.names import clean_path, name_key

_PathsByParts = dict[tuple[str, ...], list[str]]


class PathIndex:
    """Matches paths that differ in case or separators, start higher or lower, or lack the extension."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._exact = set(paths)

    @cached_property
    def _loose(self) -> tuple[_PathsByParts, _PathsByParts]:
        """The paths by their whole, with or without the folders that all share, and by their shorter endings."""
        whole: _PathsByParts = defaultdict(list)
        endings: _PathsByParts = defaultdict(list)
        keys = {path: _parts(path) for path in self._exact}
        levels = zip(*(parts[:-1] for parts in keys.values()), strict=False)
        wrappers = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
        for path, (*folders, name) in keys.items():
            for ending in {name, name.rpartition(".")[0] or name}:
                for start in range(len(folders) + 1):
                    index = whole if start <= wrappers else endings
                    index[(*folders[start:], ending)].append(path)
        return whole, endings

    def find(self, cell: str, folder: str = "") -> list[str]:
        """Return the paths that `cell` can mean. `folder` is where the table lies among the images."""
        for path in (clean_path(f"{folder}/{cell}"), clean_path(cell)):
            if path in self._exact:
                return [path]
        parts = _parts(cell)
        whole, endings = self._loose
        found = whole.get(_parts(f"{folder}/{cell}")) or whole.get(parts) or endings.get(parts)
        shorter = (whole[parts[start:]] for start in range(1, len(parts)) if parts[start:] in whole)
        return found or next(shorter, [])


class ClassIndex:
    """Matches class names that differ in case or outer spaces, or that a spreadsheet rewrote as numbers."""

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


def _parts(path: str) -> tuple[str, ...]:
    return tuple(map(name_key, clean_path(path.strip()).split("/")))


def _class_keys(name: str) -> list[str | Decimal]:
    try:
        number = Decimal(name)
    except InvalidOperation:
        return [name_key(name)]
    return [name_key(name), number] if number.is_finite() else [name_key(name)]
