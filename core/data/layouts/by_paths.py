"""A source's classes from its folders' names, or its files'."""

import re
from collections import Counter

from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.layouts.levels import FolderTree, labelled_splits, odd_classes
from acclimate.core.data.layouts.reading import MOST_OFFERS, Layout, Option
from acclimate.core.data.names import UNLABELLED, name_key, quoted, stem
from acclimate.core.errors import AcclimateError

_NUMBERED = re.compile(r"^[\W\d_]+|(?<![\W\d_])[\W\d_]+$")
_SAYS_NOTHING = re.compile(r".|img|im|image|dsc.?|pxl|pic(ture)?|photo|frame|scan|screenshot|file|sample|copy")
_FEWEST_NAMED = 3


def by_folders(images: ImageSet, tree: FolderTree, level: int, splits: tuple[str, ...] | None) -> Option:
    if level > tree.depth:
        raise AcclimateError("bad_layout", f"There is no folder level {level}: the deepest is {tree.depth}.")
    split_level = tree.split_level(level)
    available = tree.children(split_level, level) if split_level else {}
    kept = sorted(set(map(name_key, splits)) if splits else labelled_splits(available))
    if missing := [split for split in kept if split not in available]:
        choices = f" Choose from {quoted(sorted(available))}." if available else ""
        raise AcclimateError("bad_layout", f"There is no split {quoted(missing)} above the classes.{choices}")
    labels, wanted = {}, set(kept)
    for image in images.images:
        folders = image.path.split("/")[:-1]
        if len(folders) >= level and (not split_level or name_key(folders[split_level - 1]) in wanted):
            labels[image.path] = folders[level - 1]
    origin = "The top folders name the classes" if level == 1 else f"The folders at level {level} name the classes"
    return Option(
        Layout(level=level, splits=tuple(kept) or None),
        f"{origin}, in {quoted(kept)}" if kept else origin,
        {
            path: label
            for path, label in labels.items()
            if name_key(label) and not UNLABELLED.fullmatch(name_key(label))
        },
    )


def folder_options(images: ImageSet, tree: FolderTree, chosen: Layout) -> list[Option]:
    """Return an option for each level with several folders, and for each choice of splits at the chosen level."""
    levels = [level for level in range(1, tree.depth + 1) if len(tree.names(level)) > 1]
    options = [by_folders(images, tree, level, None) for level in levels]
    if chosen.level and (split_level := tree.split_level(chosen.level)):
        splits = sorted(tree.children(split_level, chosen.level))
        choices: list[tuple[str, ...]] = [(split,) for split in splits[:MOST_OFFERS]]
        choices += [tuple(splits), tuple(split for split in splits if "test" not in split)]
        options += [by_folders(images, tree, chosen.level, choice) for choice in choices if choice]
    return list({option.layout: option for option in options}.values())


def by_file_names(images: ImageSet) -> Option:
    """Label each image with its file name less the numbers, so that `cat.12.jpg` and `012_cat.jpg` give `cat`."""
    labels = {image.path: _NUMBERED.sub("", stem(image.path)) for image in images.images}
    note = "There are no class folders and no table, so the file names were taken for classes. Check them."
    return Option(
        Layout(file_names=True), "The file names give the classes", {p: n for p, n in labels.items() if n}, (note,)
    )


def looks_like_classes(names: Option, images: ImageSet) -> bool:
    """Say whether the file names look like classes, and not like cameras' prefixes or a name for each image."""
    counts = Counter(map(name_key, names.labels.values()))
    is_sound = len(counts) > 1 and min(counts.values()) >= _FEWEST_NAMED and 3 * counts.total() >= len(images.images)
    return is_sound and not odd_classes(counts) and not any(map(_SAYS_NOTHING.fullmatch, counts))
