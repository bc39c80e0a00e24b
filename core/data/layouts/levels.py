"""Which level of a source's folders names its classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from acclimate.core.data.names import SPLIT, merge_spellings, name_key

_CONTAINER = re.compile(
    rf"{SPLIT.pattern}|(part|batch|fold|split|shard|chunk)[ _-]?\d+|.*-\d+-of-\d+(-\w+)?"
    r"|data|dataset|images|imgs?|photos|pictures"
)
"""Names that say where images are kept, not what they show."""
_PREFIXED_CONTAINER = re.compile(rf"(.*[ _.-])?({_CONTAINER.pattern})")
_BATCH = re.compile(
    r"(.*[ _.-])?(part|batch|fold|split|shard|chunk|set|subset|site|cam|camera|day|week|run|lot|session|upload"
    r"|download|export|disk|vol|zip|archive|images|data)[ _-]?(\d+|[ _-][a-z])"
    r"|(.*\D)?(\d{4}[ _.-]\d\d[ _.-]\d\d|20\d{6}).*|(.*[_-])?0\d{3,}"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
"""Names that may also be classes, and so yield only to a table."""


def look_like_batches(names: Collection[str]) -> bool:
    keys = list(map(name_key, names))
    return all(_PREFIXED_CONTAINER.fullmatch(key) or _BATCH.fullmatch(key) for key in keys)


def odd_classes(names: Collection[str]) -> list[str]:
    """Return the names that seem to say where images are kept, not what they show. `train` may be a real class."""
    odd = [name for name in names if re.fullmatch(rf"{_CONTAINER.pattern}|ground.?truth|annotations", name_key(name))]
    return list(names) if look_like_batches(names) else [name for name in odd if name_key(name) != "train"]


class FolderTree:
    """Index the folders that hold images by their `name_key`. Level 1 is the top."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._sizes: Counter[tuple[str, ...]] = Counter()
        self._spelt = Counter(tuple(path.split("/")[:-1]) for path in paths)
        for folders, size in self._spelt.items():
            self._sizes[tuple(map(name_key, folders))] += size
        self.depth = max(map(len, self._sizes), default=0)

    def names(self, level: int) -> Counter[str]:
        """Count the images in and below each folder at `level`."""
        names: Counter[str] = Counter()
        for folders, size in self._sizes.items():
            if len(folders) >= level and folders[level - 1]:
                names[folders[level - 1]] += size
        return names

    def class_level(self) -> int | None:
        """Return the highest level with several folders that are not mere wrappers or splits."""
        for level in range(1, self.depth + 1):
            names = self.names(level)
            # Beside "bus", a folder "train" or "toy train" holds trains, unless it branches and holds most images.
            branches = Counter(folders[level - 1] for folders in self._sizes if len(folders) > level)
            contained = sum(names[name] for name in names if branches[name] > 1 and _PREFIXED_CONTAINER.fullmatch(name))
            spelt = (folders[level - 1] for folders in self._spelt.elements() if len(folders) >= level)
            is_divided = len(names) > 1 or len(set(merge_spellings(spelt).values())) > 1
            if is_divided and not all(map(_CONTAINER.fullmatch, names)) and 2 * contained <= names.total():
                return level
        return None

    def split_level(self, class_level: int) -> int | None:
        """Return the highest level above the classes that has several folders."""
        deep = [folders for folders in self._sizes if len(folders) >= class_level]
        return next((level for level in range(1, class_level) if len({f[level - 1] for f in deep}) > 1), None)

    def children(self, level: int, below: int | None = None) -> dict[str, set[str]]:
        """Map each folder name at `level` to the names within it at the level `below`, by default the next."""
        below = below or level + 1
        children = defaultdict(set)
        for folders in self._sizes:
            if len(folders) >= below:
                children[folders[level - 1]].add(folders[below - 1])
        return children


def labelled_splits(classes_by_split: dict[str, set[str]]) -> Collection[str]:
    """Return the labelled splits, leaving out one like `test/unknown/`, whose only folder is a class nowhere else."""
    splits_by_class = Counter(name for names in classes_by_split.values() for name in names)
    if max(map(len, classes_by_split.values()), default=0) < 2:
        return classes_by_split.keys()
    return [
        split
        for split, names in classes_by_split.items()
        if len(names) > 1 or splits_by_class[min(names)] > 1 or not re.search("test|val|pred|unlabel", split)
    ]
