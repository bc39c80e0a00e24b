"""Chooses how a source's folders, tables or file names give each image a class. Reads paths, never pixels."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from acclimate.core.data.imageset import ImageSet, NamedFile
from acclimate.core.data.layouts.by_paths import by_file_names, by_folders, folder_options, looks_like_classes
from acclimate.core.data.layouts.by_tables import FoundTables
from acclimate.core.data.layouts.levels import FolderTree, look_like_batches
from acclimate.core.data.layouts.reading import MOST_OFFERS, Layout, Option, Reading, Unclear
from acclimate.core.data.limits import DEFAULT_LIMITS, Limits
from acclimate.core.data.names import NO_CLASS, class_key, counted, merge_spellings, quoted
from acclimate.core.errors import AcclimateError

_CHOOSE = Layout()


def label_source(
    images: ImageSet, layout: Layout = _CHOOSE, table: Path | None = None, limits: Limits = DEFAULT_LIMITS
) -> tuple[ImageSet, Reading]:
    """Label a scanned set. Images that get no class are left out, with a note. A `table` overrides any layout."""
    tree = FolderTree(image.path for image in images.images)
    options: list[Option] = []
    if table:
        # One that lies among the images may name them from its own folder.
        given = next((each for each in images.tables if each.file.resolve() == table.resolve()), None)
        chosen = _only(images, given or NamedFile(table.name, table), layout)
        chosen = replace(chosen, layout=chosen.layout.changed(table=None, level=None, splits=None))
    else:
        chosen, tables = _choose(images, tree, layout)
        options = folder_options(images, tree, chosen.layout) + tables[:MOST_OFFERS]
        options += [names] if looks_like_classes(names := by_file_names(images), images) else []

    options = [replace(each, layout=each.layout.changed(exact_names=layout.exact_names)) for each in options]
    chosen = replace(chosen, layout=chosen.layout.changed(exact_names=layout.exact_names))
    if len(chosen.classes) < 2:
        raise _too_few_classes(f"{chosen.origin}, which gives only {quoted(chosen.classes) or 'blank names'}.")
    limits.enforce("classes", len(chosen.classes))
    merged = merge_spellings(chosen.labels.values(), exact=layout.exact_names)
    # Under its own name, an answer of this class could not be told from one of no class.
    merged = {text: name.strip("()") if class_key(name) == NO_CLASS else name for text, name in merged.items()}
    kept = (image for image in images.images if image.path in chosen.labels)
    labelled = tuple(replace(image, label=merged[chosen.labels[image.path]]) for image in kept)
    return replace(images, images=labelled, tables=()), Reading(
        layout=chosen.layout,
        description=chosen.description,
        tables=list(chosen.tables),
        notes=[*_notes(images, tree, chosen, merged), *chosen.notes],
        alternatives=[
            each.offered
            for each in options
            if each.labels != chosen.labels and 2 <= len(each.classes) <= limits.classes
        ],
    )


def _only(images: ImageSet, table: NamedFile, layout: Layout) -> Option:
    found = FoundTables(images, [table], layout)
    if found.faults:
        raise found.refusal()
    return found.options[0]


def _choose(images: ImageSet, tree: FolderTree, layout: Layout) -> tuple[Option, list[Option]]:
    """Choose how to label the images. Also return the option that each table gives."""
    found = FoundTables(images, images.tables, layout.changed(table=None, level=None, splits=None, file_names=False))
    if layout.table is not None:
        if not (table := next((each for each in images.tables if each.path == layout.table), None)):
            others = f" Choose from {quoted([each.path for each in images.tables])}." * bool(images.tables)
            raise AcclimateError("bad_layout", f"There is no table '{layout.table}' among the files.{others}")
        return _only(images, table, layout), found.options
    if layout.file_names:
        return replace(by_file_names(images), notes=()), found.options
    level = layout.level or tree.class_level()
    folders = by_folders(images, tree, level, layout.splits) if level else None
    if folders and (layout.level or layout.splits):
        return folders, found.options
    # Folders that may well be classes are never refused for a table's sake.
    is_open = not folders or look_like_batches(folders.classes) or bool(layout.path_column or layout.label_column)
    try:
        tables = found.joined()
    except Unclear:
        if is_open:
            raise
        tables = None
    if folders and not (layout.path_column or layout.label_column):
        if not tables and is_open and found.faults and isinstance(refusal := found.refusal(), Unclear):
            raise Unclear(refusal.code, refusal.message, [*refusal.alternatives, folders.offered])
        chosen = _folders_or_tables(folders, tables) if tables else folders
    elif tables:
        chosen = tables
    else:
        chosen = _last_resort(images, tree, found)
    rivals = [
        each
        for each in found.options
        if each.contradicts(chosen) and 2 * len(each.paired_labels(chosen)[0]) > len(chosen.labels)
    ]
    doubts = [
        f"'{each.layout.table}' gives these images other classes. Choose it if those are meant." for each in rivals[:2]
    ]
    return replace(chosen, notes=(*chosen.notes, *doubts, *found.notes)), found.options


def _folders_or_tables(folders: Option, tables: Option) -> Option:
    """Choose between folders and tables, or join them.

    Tables win over folders that are mere batches, and add the images that lie outside class folders.
    """
    ours, theirs = folders.paired_labels(tables)
    if tables.shares_a_class(folders):
        if len(ours) == len(tables.labels):
            return folders
        origin = f"{folders.origin}; the others have {tables.origin[0].lower()}{tables.origin[1:]}"
        names = {class_key(name): name for name in folders.classes}  # A table's 7 is the folder 007.
        spelt = {text: text if text in folders.classes else names.get(class_key(text), text) for text in tables.classes}
        labels = {path: spelt.get(label, label) for path, label in tables.labels.items()} | folders.labels
        return replace(tables, layout=tables.layout.changed(table=None), origin=origin, labels=labels)
    divides = len(set(zip(ours, theirs, strict=True))) > len(set(ours))
    are_batches = look_like_batches(set(ours)) and folders.contradicts(tables)
    aside = {name for name in set(map(class_key, folders.classes)) - set(ours) if look_like_batches([name])}
    is_most = 2 * len(tables.labels) > sum(class_key(name) not in aside for name in folders.labels.values())
    return tables if is_most and (are_batches or (divides and tables.is_named)) else folders


def _last_resort(images: ImageSet, tree: FolderTree, found: FoundTables) -> Option:
    if found.notes:
        raise found.refusal()
    if looks_like_classes(names := by_file_names(images), images):
        return names
    folders = sorted(tree.names(tree.depth)) if tree.depth else []
    cause = f"The images lie only in {quoted(folders)}." if folders else "The images are in no folders."
    if len(folders) > 1:
        cause = f"The folders {quoted(folders)} look like splits or batches; if not, choose their level."
    cause += "".join(f" '{file.path}': {file.reason}" for file in images.skipped[:1])
    cause += "".join(f" {fault.message}" for fault in found.faults[:1])
    cause += "".join(
        f" '{each.layout.table}' seems to hold dummy labels; if not, choose it." for each in found.options[:1]
    )
    offers = [*found.options[:MOST_OFFERS], *[names] * (2 <= len(names.classes) <= len(names.labels) / 2)]
    if names in offers:
        cause += f" If the file names give the classes ({quoted(names.classes, 3)}), take the classes from the names."
    refusal = _too_few_classes(cause)
    raise Unclear(refusal.code, refusal.message, [each.offered for each in offers])


def _notes(images: ImageSet, tree: FolderTree, chosen: Option, merged: dict[str, str]) -> list[str]:
    spellings = defaultdict(list)
    for spelling in sorted(merged):
        spellings[merged[spelling]].append(spelling)
    notes = [
        f"{quoted(names)} differ only in how they were typed, and were merged into '{name}'. "
        "To keep them apart, take the names exactly."
        for name, names in spellings.items()
        if len(names) > 1
    ]
    if any(class_key(text) == NO_CLASS for text in merged):
        notes.append(f"The class '{NO_CLASS}' lost its brackets, since that name is kept for an image of no class.")
    level = chosen.layout.level
    if left_out := [image.path for image in images.images if image.path not in chosen.labels]:
        cause = "outside these class folders" if level else "with no label"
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
        "or add a table of the images' names and classes.",
    )
