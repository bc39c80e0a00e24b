"""A job's images as numbered rows, and the one door through which target labels reach training."""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from acclimate.core.arrays import Integers
from acclimate.core.contract.arrivals import FIRST_IMAGES, UPLOADED, History, period_of
from acclimate.core.contract.job import Job, Labels
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.sites import sites_of
from acclimate.core.errors import AcclimateError
from acclimate.core.measuring.sampling import shares_set_aside


@dataclass(frozen=True)
class Rows:
    """Number the source's images, then the target's. Both are in order of their hashes, so names change nothing."""

    source: list[ImageRecord]
    target: list[ImageRecord]
    classes: list[str]
    given: dict[int, int | None]
    """The user's labels that train: position in `target` → class, or None for no class."""
    site_level: int | None = None
    history: History = field(default_factory=History)

    @classmethod
    def of(cls, job: Job) -> "Rows":
        source = sorted(job.source.images, key=lambda image: (image.sha256, image.label))
        target = sorted(job.target.images, key=lambda image: image.sha256)
        rows = cls(source, target, job.source.classes, {}, job.config.site_level, job.history)
        return replace(rows, given=rows.positions(job.target_labels))

    @property
    def images(self) -> list[ImageRecord]:
        return self.source + self.target

    @cached_property
    def source_labels(self) -> NDArray[np.int64]:
        numbers = {name: number for number, name in enumerate(self.classes)}
        return np.array([numbers[str(image.label)] for image in self.source], np.int64)

    @cached_property
    def sites(self) -> tuple[list[str], NDArray[np.intp]]:
        """Return the sites' names, and each target image's site number. With no sites, there is one with no name.

        Unless the user's folders name the sites, each period between two drifts is one.
        """
        arrivals, came = self.history.arrivals, [self.history.of(image.sha256) for image in self.target]
        if self.site_level is not None:
            paths = [image.path for image, (_, why) in zip(self.target, came, strict=True) if why in UPLOADED]
            folders = iter(sites_of(paths, self.site_level))
            sites = [next(folders) if why in UPLOADED else arrivals[at - 1].name for at, why in came]
        elif period_of(arrivals):
            periods = [period_of(arrivals[:number]) for number in range(len(arrivals) + 1)]
            titles = [f"{arrivals[at - 1].name} ({at})" if at else FIRST_IMAGES for at in periods]
            sites = [titles[number] for number, _ in came]
        else:
            return [], np.zeros(len(self.target), dtype=np.intp)
        names, numbers = np.unique(sites, return_inverse=True)
        return names.tolist(), numbers

    @cached_property
    def test_shares(self) -> NDArray[np.floating]:
        """Return each target image's chance of being a test image."""
        arrivals, reasons = zip(*(self.history.of(image.sha256) for image in self.target), strict=True)
        shares = zip(self.target, shares_set_aside(reasons, np.array(arrivals)), strict=True)
        return np.array([self.history.is_test.get(image.sha256, share) for image, share in shares], float)

    def positions(self, answers: Labels) -> dict[int, int | None]:
        """Turn answers by path and class name into answers by position in `target` and class number."""
        positions = {image.path: position for position, image in enumerate(self.target)}
        numbers = {None: None} | {name: number for number, name in enumerate(self.classes)}
        for path, label in answers.items():
            if path not in positions:
                raise AcclimateError("unknown_path", f"A label is given for '{path}', which is not in the target.")
            if label not in numbers:
                raise AcclimateError("unknown_class", f"'{path}' is labelled '{label}', which is not a source class.")
        return dict(sorted((positions[path], numbers[label]) for path, label in answers.items()))


def balanced(rows: Rows, count: int) -> Integers:
    """Take up to `count` of the source's images, from each class in turn."""
    order, places = np.argsort(rows.source_labels, kind="stable"), np.empty(len(rows.source), int)
    places[order] = np.arange(len(order)) - rows.source_labels[order].searchsorted(rows.source_labels[order])
    return np.argsort(places, kind="stable")[:count]


def digest(images: list[ImageRecord]) -> str:
    """Return a digest that identifies a set by its images' contents and labels."""
    return hashlib.sha256("".join(f"{image.sha256} {image.label}\n" for image in images).encode()).hexdigest()
