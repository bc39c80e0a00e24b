"""What a job found out about each target image, in arrays: a million `Prediction`s would not fit in memory."""

from typing import NamedTuple

import numpy as np

from acclimate.core.ensemble.ensemble import Ensemble, Given
from acclimate.core.ensemble.student import Student
from acclimate.core.features.neighbours import NEAR_DUPLICATE, Flags, Floats, Index, Integers, directions, nearest
from acclimate.core.trust.judging import Trust

SHOWN_CLASSES, SHOWN_NEIGHBOURS = 3, 4
SHOWN_EFFORT = 16  # of the search for neighbours that are only shown, which runs for every image


class Findings(NamedTuple):
    """Each has a row for every image."""

    top_classes: Integers
    confidences: Floats
    reliability: Floats
    served_reliability: Floats
    unknown: Flags
    answered: Flags
    source_neighbours: Integers
    target_neighbours: Integers
    """Positions in the sample."""

    @property
    def labels(self) -> Integers:
        return self.top_classes[:, 0]


def of_sample(ensemble: Ensemble, student: Student, trust: Trust, served: Floats, given: Given) -> Findings:
    (source, target), groups = ensemble.split(directions(ensemble.tokens)), ensemble.neighbourhood.groups
    return Findings(
        *_likeliest(ensemble.split(student.probabilities)[1]),
        trust.reliability,
        served,
        trust.unknown,
        np.isin(groups, groups[list(given)]),
        nearest(source, SHOWN_NEIGHBOURS, target)[1],
        ensemble.neighbourhood.nearest_images(SHOWN_NEIGHBOURS),
    )


class LookAlikes:
    """Finds an image outside the sample its place among those in it, as the student's encoder sees them."""

    def __init__(self, source: Floats, sample: Floats, known: Findings) -> None:
        """The tokens of both, and what was found of the sample."""
        self._known, self._centres = known, (np.vstack([source, sample]).mean(0), sample.mean(0))
        self._source, self._sample = (
            Index(directions(tokens, centre), SHOWN_EFFORT)
            for tokens, centre in zip((source, sample), self._centres, strict=True)
        )

    def findings(self, tokens: Floats, probabilities: Floats, reliability: Floats, served: Floats) -> Findings:
        """It is unknown if most of its neighbours are. A near-duplicate has its twin's neighbours, and its answer."""
        known = self._known
        in_source = self._source.nearest(directions(tokens, self._centres[0]), known.source_neighbours.shape[1])[1]
        cosines, near = self._sample.nearest(directions(tokens, self._centres[1]), SHOWN_NEIGHBOURS + 1)
        is_twin, of_twin = cosines > NEAR_DUPLICATE, known.target_neighbours[near[:, 0]]
        return Findings(
            *_likeliest(probabilities),
            reliability,
            served,
            known.unknown[near].mean(1) > 0.5,
            np.asarray((known.answered[near] & is_twin).any(1)),
            in_source,
            np.where(is_twin[:, :1], of_twin, near[:, : of_twin.shape[1]]),
        )


def merged(parts: list[Findings], positions: Integers) -> Findings:
    """`positions` says where each row of the parts belongs."""
    order = np.argsort(positions)
    return Findings._make(np.concatenate(columns)[order] for columns in zip(*parts, strict=True))


def _likeliest(probabilities: Floats) -> tuple[Integers, Floats]:
    classes = np.argsort(-probabilities, kind="stable")[:, :SHOWN_CLASSES].copy()
    return classes, np.take_along_axis(probabilities, classes, 1)
