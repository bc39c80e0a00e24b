"""Which of a job's networks a model exports: the cheapest that is as good as the best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from acclimate.core.arrays import Integers
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.evidence import NetworkFacts
from acclimate.core.learning.head import Head
from acclimate.core.measuring.accuracy import SAME, share_differing


class Rung(NamedTuple):
    """A rung is one network of the ladder, with the head that the model's answers give it."""

    head: Head
    facts: NetworkFacts
    loss: float
    """How badly it predicts each answer without it. It is 0 while there are too few answers to tell."""
    labels: Integers
    """For a random part of the target, as if those were later images."""


class Tolerance(NamedTuple):
    """A tolerance says how far a cheaper network may be behind the best."""

    loss: float
    differing: float
    nearly_the_same: float = 0
    """If under this share of the labels differ, the loss does not matter."""
    least_blocks: int = 0
    """A backbone that is cut shorter is taken only for a wished time."""
    dominant: float = 1
    """So is any cut one if a class has over this share of the labels, since few of the others are left to compare."""

    def allows(self, rung: Rung, best: Rung) -> bool:
        blocks, commonest = rung.facts.exported.first_blocks, np.bincount(best.labels).max() / len(best.labels)
        if blocks and rung is not best and (blocks < self.least_blocks or commonest > self.dominant):
            return False
        differing = share_differing(rung.labels, best.labels)
        return differing < self.nearly_the_same or (differing <= self.differing and rung.loss <= best.loss + self.loss)


# Both were chosen on the whole field shifts, to cost well under one point and under three after 40 answers.
# There three blocks often match in their labels, but a check then proves a tenth less of them.
# Six blocks match on the cracks, which are a quarter of their images, but then raise far more false alarms.
MATCHING, FAST = Tolerance(0.02, SAME, least_blocks=6, dominant=2 / 3), Tolerance(0.03, 0.15, 0.03)


def wished_time(milliseconds: float) -> float | None:
    """Check the milliseconds that a user allows for an image, and return None for 0, which means no limit."""
    if not 0 <= milliseconds < np.inf:
        raise AcclimateError("invalid_request", "Give the milliseconds that an image may take, or 0 for no limit.")
    return milliseconds or None


def is_in_time(network: NetworkFacts, milliseconds: float | None) -> bool:
    return not milliseconds or (network.milliseconds or 0) <= milliseconds


def best_of(rungs: Sequence[Rung]) -> Rung:
    """Return the network with the lowest loss. Until answers can tell, it is the first, which best repeats the teacher.

    A backbone that is cut short cannot beat a whole one: when it wins on the answers, that is mostly by chance.
    """
    return min(rungs, key=lambda each: (bool(each.facts.exported.first_blocks), each.loss))


def choose(rungs: Sequence[Rung], milliseconds: float | None = None, tolerance: Tolerance = MATCHING) -> Rung:
    """Choose the cheapest network within `tolerance` of the best that takes at most `milliseconds` for an image.

    If none is that fast, the cheapest of all is taken.
    """

    def cost(rung: Rung) -> tuple[int, float]:
        return rung.facts.size, rung.loss

    able = [each for each in rungs if is_in_time(each.facts, milliseconds)] or [min(rungs, key=cost)]
    return min((each for each in able if tolerance.allows(each, best_of(able))), key=cost)
