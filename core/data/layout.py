"""How a source's folders, or its table, give each image a class. Reads paths, never pixels."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from core.data.imageset import ImageSet, NamedFile
from core.data.levels import FolderTree, labelled_splits
from core.data.limits import DEFAULT_LIMITS, Limits
from core.data.names import counted, merge_spellings, name_key, quoted
from core.data.tables import read_spellings
from core.errors import AcclimateError

_MOST_OFFERS = 8
"""Of each kind: splits and tables."""


class Layout(BaseModel):
    """A user's corrections. What is left out is chosen."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    level: int | None = Field(None, ge=1, description="The level of folders that names the classes; 1 is the top.")
    splits: tuple[str, ...] | None = Field(
        None, min_length=1, description="The folders above the classes to keep, such as train and val."
    )
    table: str | None = Field(None, description="The path of a table among the files, to take the labels from.")


class Alternative(BaseModel):
    layout: Layout
    description: str


class Reading(BaseModel):
    """How a source was read, for its user to confirm or correct."""

    layout: Layout
    """With the choices filled in."""
    description: str
    notes: list[str]
    alternatives: list[Alternative]


@dataclass(frozen=True)
class _Option:
    layout: Layout
    origin: str
    labels: dict[str, str]
    """Image path → class, as the user spelt it."""

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(merge_spellings(self.labels.values()).values()))

    @property
    def description(self) -> str:
        classes = self.classes
        return f"{self.origin}: {counted(len(self.labels), 'image')} in {len(classes):,} classes ({quoted(classes)})."


_CHOOSE = Layout()


def label_source(
    images: ImageSet, layout: Layout = _CHOOSE, table: Path | None = None, limits: Limits = DEFAULT_LIMITS
) -> tuple[ImageSet, Reading]:
    """Label a scanned set. Images that get no class are left out, with a note. A `table` overrides any layout."""
    tree = FolderTree(image.path for image in images.images)
    if table:
        chosen = _Option(_CHOOSE, "Labels from your table", read_spellings(NamedFile(table.name, table), images))
        options: list[_Option] = []
        faults: list[AcclimateError] = []
    else:
        tables, faults = _found_tables(images, layout.table)
        chosen = _choose(images, tree, layout, tables, faults)
        options = _folder_options(images, tree, chosen.layout) + tables

    if len(chosen.classes) < 2:
        raise _too_few_classes(f"{chosen.origin}, which gives only {quoted(chosen.classes) or 'blank names'}.")
    limits.enforce("classes", len(chosen.classes))
    merged = merge_spellings(chosen.labels.values())
    kept = (image for image in images.images if image.path in chosen.labels)
    labelled = tuple(replace(image, label=merged[chosen.labels[image.path]]) for image in kept)
    return replace(images, images=labelled), Reading(
        layout=chosen.layout,
        description=chosen.description,
        notes=_notes(images, tree, chosen, merged)
        + [f"A table was not used. {fault.message}" for fault in faults if fault.code != "no_header"],
        alternatives=[
            Alternative(layout=option.layout, description=option.description)
            for option in options
            if option.labels != chosen.labels and 2 <= len(option.classes) <= limits.classes
        ],
    )


def _found_tables(images: ImageSet, wanted: str | None) -> tuple[list[_Option], list[AcclimateError]]:
    """Read the highest few tables among the files. The one that labels the most images comes first."""
    options, faults = [], []
    highest_first = sorted(images.tables, key=lambda table: (table.path != wanted, table.path.count("/")))
    for table in highest_first[:_MOST_OFFERS]:
        try:
            labels = read_spellings(table, images)
        except AcclimateError as fault:
            if table.path == wanted:
                raise
            faults.append(fault)
        else:
            options.append(_Option(Layout(table=table.path), f"Labels from '{table.path}'", labels))
    options.sort(key=lambda option: (len(option.classes) < 2, -len(option.labels)))
    return options, sorted(faults, key=lambda fault: fault.code == "no_header")


def _choose(
    images: ImageSet, tree: FolderTree, layout: Layout, tables: list[_Option], faults: list[AcclimateError]
) -> _Option:
    if layout.table is not None:
        for option in tables:
            if option.layout.table == layout.table:
                return option
        raise AcclimateError("bad_layout", f"There is no table '{layout.table}' among the files.")
    if level := layout.level or tree.class_level():
        folders = _by_folders(images, tree, level, layout.splits)
        return tables[0] if layout == _CHOOSE and tables and _cuts_across(tables[0], folders) else folders
    if tables:
        return tables[0]
    if faults:
        raise faults[0]
    names = sorted(tree.names(tree.depth)) if tree.depth else []
    if len(names) > 1:
        raise _too_few_classes(f"The folders {quoted(names)} look like splits or batches; if not, choose their level.")
    raise _too_few_classes(f"The images lie only in {quoted(names)}." if names else "The images are in no folders.")


def _cuts_across(table: _Option, folders: _Option) -> bool:
    """Whether the folders are mere batches: the table covers them, has other names, and divides them."""
    pairs = {(folders.labels[path], label) for path, label in table.labels.items() if path in folders.labels}
    return (
        2 * len(table.labels) > len(folders.labels)
        and not set(map(name_key, table.classes)) & set(map(name_key, folders.classes))
        and len(pairs) > len({folder for folder, _ in pairs})
    )


def _by_folders(images: ImageSet, tree: FolderTree, level: int, splits: tuple[str, ...] | None) -> _Option:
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
    return _Option(
        Layout(level=level, splits=tuple(kept) or None),
        f"{origin}, in {quoted(kept)}" if kept else origin,
        {path: label for path, label in labels.items() if name_key(label)},
    )


def _folder_options(images: ImageSet, tree: FolderTree, chosen: Layout) -> list[_Option]:
    """Each level with several folders, and each choice of splits at the chosen level."""
    levels = [level for level in range(1, tree.depth + 1) if len(tree.names(level)) > 1]
    options = [_by_folders(images, tree, level, None) for level in levels]
    if chosen.level and (split_level := tree.split_level(chosen.level)):
        splits = sorted(tree.children(split_level, chosen.level))
        choices: list[tuple[str, ...]] = [(split,) for split in splits[:_MOST_OFFERS]]
        choices += [tuple(splits), tuple(split for split in splits if "test" not in split)]
        options += [_by_folders(images, tree, chosen.level, choice) for choice in choices if choice]
    return list({option.layout: option for option in options}.values())


def _notes(images: ImageSet, tree: FolderTree, chosen: _Option, merged: dict[str, str]) -> list[str]:
    spellings = defaultdict(list)
    for spelling in sorted(merged):
        spellings[merged[spelling]].append(spelling)
    notes = [
        f"{quoted(names)} differ only in case or spaces, and were merged into '{name}'."
        for name, names in spellings.items()
        if len(names) > 1
    ]
    level = chosen.layout.level
    if left_out := [image.path for image in images.images if image.path not in chosen.labels]:
        cause = "outside these class folders" if level else "with no label in the table"
        notes.append(f"Left out {counted(len(left_out), 'image')} {cause}: {quoted(left_out, 3)}.")
    if level:
        lost = FolderTree(file.path for file in images.skipped).names(level).keys() - tree.names(level).keys()
        if lost:
            notes.append(f"No image could be read in {quoted(sorted(lost))}, so there is no such class.")
        inner = list(tree.children(level).values())
        if len(inner) > 1 and len(shared := set.intersection(*inner)) > 1:
            notes.append(
                f"The class folders hold the same subfolders ({quoted(sorted(shared))}). "
                f"If those are the classes, choose level {level + 1}."
            )
    return notes


def _too_few_classes(cause: str) -> AcclimateError:
    return AcclimateError(
        "too_few_classes",
        f"A source needs at least two classes. {cause} Put each class's images in a folder of its own, "
        "or add a table with the columns 'path' and 'label'.",
    )
