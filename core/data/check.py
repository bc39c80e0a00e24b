"""What a user should know about their images before a job starts. Reads hashes, never pixels."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from pydantic import BaseModel

from acclimate.core.data.images.bit_depth import with_scale
from acclimate.core.data.images.decoding import USUAL, Decoding, Remark
from acclimate.core.data.imageset import ImageRecord, ImageSet, Skipped, Traits
from acclimate.core.data.layouts.levels import odd_classes
from acclimate.core.data.layouts.reading import Reading
from acclimate.core.data.names import counted, quoted
from acclimate.core.data.tables.choice import TableReading
from acclimate.core.errors import AcclimateError

FEW_IMAGES = 10
"""A class with fewer different images than this is reported."""
FEW_TARGET_IMAGES = 30  # a convention
MOST_SHRINKING = 4
"""Beyond this, a scratch four pixels wide is thinner than one."""
EXAMPLES = 4

_CHOOSE_BANDS = "To choose others, set the bands, such as to 4,3,2."
_REMARKS: dict[Remark, str] = {
    "extra band": f"bands beyond the first three, which are not used, nor taken for transparency. {_CHOOSE_BANDS}",
    "many bands": f"over three bands or channels, which are averaged in turn into red, green and blue. {_CHOOSE_BANDS}",
    "pages as channels": "a few grey pages, which are read as colour channels. If they are not, set pages to first.",
    "stack": "a stack of slices, of which each pixel's maximum is used. For one slice, set pages to middle.",
    "first page": "pages of other times or kinds, or too many pages. Only the first is used.",
    "frames": "several DICOM frames. Only the middle one is used.",
}


class Copies(BaseModel):
    """These are the paths of files that have the same bytes."""

    sha256: str
    source: list[str]
    target: list[str]
    labels: list[str]
    """The classes that the source gives them."""


class DataCheck(BaseModel):
    rule: str | None
    """How the source's images got their classes."""
    tables: list[TableReading] = []
    """How each table that gave them was read."""
    class_counts: dict[str, int]
    """In the order of the classes."""
    examples: dict[str, list[str]]
    """The SHA-256 of a few images of each class."""
    target_images: int | None
    small_classes: list[str]
    source_duplicates: list[Copies]
    target_duplicates: list[Copies]
    shared: list[Copies]
    """Images that are in both sets."""
    conflicts: list[Copies]
    """Images under more than one label."""
    source_skipped: list[Skipped]
    target_skipped: list[Skipped]
    warnings: list[str]
    """Each finding above, all that was left out, and each choice that was not sure. Empty only if all is well."""


def check_data(
    source: ImageSet,
    target: ImageSet | None,
    reading: Reading | None = None,
    size: int = 224,
    decoding: Decoding = USUAL,
) -> DataCheck:
    """Report on the sets' classes, duplicates and unread files. `size` and `decoding` are the job's settings."""
    in_source, in_target = _by_hash(source), _by_hash(target or ImageSet(()))
    copies = [
        Copies(
            sha256=sha256,
            source=[image.path for image in in_source[sha256]],
            target=[image.path for image in in_target[sha256]],
            labels=sorted({image.label for image in in_source[sha256] if image.label is not None}),
        )
        for sha256 in in_source | in_target
        if len(in_source[sha256]) + len(in_target[sha256]) > 1
    ]
    counts = Counter(image.label for image in source.images)
    different = Counter(label for label, _ in {(image.label, image.sha256) for image in source.images})
    members = defaultdict(list)
    for image in source.images:
        members[image.label].append(image.sha256)
    check = DataCheck(
        rule=reading.description if reading else None,
        tables=reading.tables if reading else [],
        examples={name: sorted(set(members[name]))[:EXAMPLES] for name in source.classes},
        class_counts={name: counts[name] for name in source.classes},
        target_images=len(target.images) if target else None,
        small_classes=[name for name in source.classes if 0 < different[name] < FEW_IMAGES],
        source_duplicates=[group for group in copies if len(group.source) > 1],
        target_duplicates=[group for group in copies if len(group.target) > 1],
        shared=[group for group in copies if group.source and group.target],
        conflicts=[group for group in copies if len(group.labels) > 1],
        source_skipped=list(source.skipped),
        target_skipped=list(target.skipped) if target else [],
        warnings=[],
    )
    check.warnings = [*(reading.notes if reading else []), *_warnings(check)]
    for side, images in (("source", source), ("target", target)):
        check.warnings += _of_images(side, images.traits, size, decoding) if images else []
    return check


def decoding_for(decoding: Decoding, *sets: Traits) -> Decoding:
    """Return the decoding that a job on these sets must store: its bands are checked, and its scale is fixed."""
    fewest = min((count for traits in sets for count in traits.bands), default=None)
    if decoding.bands and fewest and max(decoding.bands) > fewest:
        raise AcclimateError("no_such_band", f"Some images have {fewest} bands, and so no band {max(decoding.bands)}.")
    return with_scale(decoding, *(traits.spans for traits in sets))


def _of_images(side: str, traits: Traits, size: int, decoding: Decoding) -> Iterator[str]:
    yield from (f"In the {side}, {note}" for note in traits.notes)
    for remark, words in _REMARKS.items():
        is_chosen = decoding.bands if "band" in remark else remark != "frames" and decoding.pages != USUAL.pages
        if (count := traits.remarks.get(remark)) and not is_chosen:
            yield f"In the {side}, {counted(count, 'image')} {'has' if count == 1 else 'have'} {words}"
    if traits.side > MOST_SHRINKING * size:
        yield (
            f"The {side}'s images are about {traits.side:,} pixels long, and are shrunk to {size}. Defects or details "
            f"under about {traits.side // size} pixels wide will vanish. If those matter, raise the image size, "
            "or cut the images into tiles."
        )


def _by_hash(images: ImageSet) -> defaultdict[str, list[ImageRecord]]:
    groups = defaultdict(list)
    for image in images.images:
        groups[image.sha256].append(image)
    return groups


def _warnings(check: DataCheck) -> list[str]:
    warnings = []
    if odd := odd_classes(check.class_counts):
        warnings.append(f"The classes {quoted(odd)} look like splits or batches. If they are, correct the reading.")
    if check.target_images is not None and check.target_images < FEW_TARGET_IMAGES:
        few = counted(check.target_images, "image")
        warnings.append(f"The target has only {few}: too few to adapt to well, or to judge a model by.")
    if check.small_classes:
        warnings.append(f"Under {FEW_IMAGES} different images may be too few to learn {quoted(check.small_classes)}.")
    for groups, finding in (
        (check.conflicts, "The source has {} under more than one label. Keep one label for each."),
        (check.source_duplicates, "The source has {} more than once."),
        (check.target_duplicates, "The target has {} more than once."),
        (check.shared, "The source and the target share {}, which makes the target look easier than it is."),
    ):
        if groups:
            warnings.append(finding.format(counted(len(groups), "image")))
    for skipped, side in ((check.source_skipped, "source"), (check.target_skipped, "target")):
        if skipped:
            warnings.append(f"{counted(len(skipped), 'file')} in the {side} could not be read.")
    return warnings
