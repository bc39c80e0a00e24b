"""Which level of a source's folders names its classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from core.data.names import name_key

_SPLIT = re.compile(
    r"(.*[ _.-])?(train(ing)?|val(id(ation)?)?|test(ing)?|dev|eval|holdout)([ _-]?(set|data|images|\d+))?"
    r"|(part|batch|fold|split)[ _-]?\d+"
)
_WRAPPER = re.compile(r"data|dataset|images|imgs?|photos|pictures")


class FolderTree:
    """The folders that hold images. Level 1 is the top."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._sizes = Counter(tuple(path.split("/")[:-1]) for path in paths)
        self.depth = max(map(len, self._sizes), default=0)

    def names(self, level: int, *, nested: bool = False) -> Counter[str]:
        """Count images by the `name_key` of their folder at `level`; with `nested`, only those in its subfolders."""
        names: Counter[str] = Counter()
        for folders, size in self._sizes.items():
            if len(folders) >= level + nested and folders[level - 1].strip():
                names[name_key(folders[level - 1])] += size
        return names

    def class_level(self) -> int | None:
        """The highest level with several folders that are not mere wrappers or splits."""
        for level in range(1, self.depth + 1):
            names = self.names(level)
            containers = {name for name in names if _SPLIT.fullmatch(name) or _WRAPPER.fullmatch(name)}
            # Beside other names, a folder "train" may hold pictures of trains.
            nested = self.names(level, nested=True)
            holds_most = 2 * sum(nested[name] for name in containers) > names.total()
            holds_classes = holds_most and any(len(self.children(level)[name]) > 1 for name in containers)
            if len(names) > 1 and len(containers) < len(names) and not holds_classes:
                return level
        return None

    def split_level(self, class_level: int) -> int | None:
        """The highest level above the classes at which their folders branch."""
        deep = [folders for folders in self._sizes if len(folders) >= class_level]
        return next((level for level in range(1, class_level) if len({name_key(f[level - 1]) for f in deep}) > 1), None)

    def children(self, level: int, below: int | None = None) -> dict[str, set[str]]:
        """For each name at `level`, the names in it at the level `below`, by default the next."""
        below = below or level + 1
        children = defaultdict(set)
        for folders in self._sizes:
            if len(folders) >= below:
                children[name_key(folders[level - 1])].add(name_key(folders[below - 1]))
        return children


def labelled_splits(classes_by_split: dict[str, set[str]]) -> Collection[str]:
    """Leave out a split such as `test/unknown/`, whose one folder is a class nowhere else."""
    splits_by_class = Counter(name for names in classes_by_split.values() for name in names)
    if max(map(len, classes_by_split.values())) < 2:
        return classes_by_split.keys()
    return [
        split
        for split, names in classes_by_split.items()
        if len(names) > 1 or splits_by_class[min(names)] > 1 or not re.search("test|val|pred|unlabel", split)
    ]
