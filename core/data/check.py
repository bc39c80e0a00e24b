"""What a user should know about their images before a job starts. Reads hashes, never pixels."""

from collections import Counter, defaultdict

from pydantic import BaseModel

from core.data.imageset import ImageRecord, ImageSet, Skipped
from core.data.names import counted, quoted

FEW_IMAGES = 10
"""A class with fewer different images than this is reported."""


class Copies(BaseModel):
    """The paths of files with the same bytes."""

    sha256: str
    source: list[str]
    target: list[str]
    labels: list[str]
    """The classes that the source gives them."""


class DataCheck(BaseModel):
    class_counts: dict[str, int]
    """In the order of the classes."""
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
    """A sentence for each kind of finding above."""


def check_data(source: ImageSet, target: ImageSet | None) -> DataCheck:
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
    check = DataCheck(
        class_counts={name: counts[name] for name in source.classes},
        target_images=len(target.images) if target else None,
        small_classes=[name for name in source.classes if different[name] < FEW_IMAGES],
        source_duplicates=[group for group in copies if len(group.source) > 1],
        target_duplicates=[group for group in copies if len(group.target) > 1],
        shared=[group for group in copies if group.source and group.target],
        conflicts=[group for group in copies if len(group.labels) > 1],
        source_skipped=list(source.skipped),
        target_skipped=list(target.skipped) if target else [],
        warnings=[],
    )
    check.warnings = _warnings(check)
    return check


def _by_hash(images: ImageSet) -> defaultdict[str, list[ImageRecord]]:
    groups = defaultdict(list)
    for image in images.images:
        groups[image.sha256].append(image)
    return groups


def _warnings(check: DataCheck) -> list[str]:
    warnings = []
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
