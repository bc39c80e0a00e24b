"""A job's target under its predicted labels: as a zip of class folders, or as a new source."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from pathlib import PurePosixPath

from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.data.names import member_name, name_key
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets
from acclimate.tasks.downloads.annotations import Labelled, LabelledTarget, fetched
from acclimate.tasks.downloads.zipping import Members, zipped
from acclimate.tasks.jobs import jobs
from acclimate.tasks.store.workspace import Workspace

UNKNOWN_FOLDER = "(unknown)"


def as_zip(
    workspace: Workspace, job_id: str, min_reliability: float = 0, *, with_unknown: bool = False
) -> Iterator[bytes]:
    """Return the archive's bytes as they are written. A refusal comes at once, not with the first bytes."""
    images = reliable(LabelledTarget(workspace, job_id), min_reliability, with_unknown=with_unknown)
    return zipped(fetched(workspace, members(images)))


def as_source(workspace: Workspace, job_id: str, name: str, min_reliability: float = 0) -> datasets.DatasetView:
    images = ImageSet(tuple(reliable(LabelledTarget(workspace, job_id), min_reliability)))
    if len(images.classes) < 2:
        raise AcclimateError(
            "too_few_classes", "A source needs at least two classes, and these images have one. Lower the reliability."
        )
    with workspace.transaction() as session:
        dataset_id = datasets.add_stored(session, images, name, "source", jobs.succeeded(session, job_id))
        jobs.succeeded(session, job_id)  # while it exists, so does its target
    return datasets.get(workspace, dataset_id)


def reliable(
    target: Iterable[Labelled], min_reliability: float, *, with_unknown: bool = False
) -> Iterator[ImageRecord]:
    """An image that seems to be of no class belongs in no class's folder."""
    images = (
        replace(image, label=UNKNOWN_FOLDER) if unknown else image
        for image, reliability, unknown in target
        if (with_unknown if unknown else reliability >= min_reliability)
    )
    if not (first := next(images, None)):
        raise AcclimateError("no_images", f"No image has a reliability of {min_reliability:.0%} or more. Lower it.")
    return chain([first], images)


def members(images: Iterable[ImageRecord]) -> Members:
    """`class/name` for each image, numbered where two would be one file on a disk that ignores case."""
    taken: set[str] = set()
    numbers: defaultdict[str, Iterator[int]] = defaultdict(lambda: count(2))
    for image in images:
        member = wanted = PurePosixPath(member_name(image.label or ""), member_name(image.path.rpartition("/")[2]))
        while name_key(str(member)) in taken:
            member = wanted.with_stem(f"{wanted.stem} ({next(numbers[name_key(str(wanted))])})")
        taken.add(name_key(str(member)))
        yield str(member), image.file
