"""A few of the job's surest labels stand in for the answers that a user did not give.

People correct only mistakes, or show only the class that they care about. Alone, such answers would suggest that the
model is always wrong, or that every image is of that class.
"""

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.learning.head import Reading

# All three were chosen on the whole field shifts, where they cost picked answers about 0.2 points.
MOST = 5
"""For one class."""
LOPSIDED = 3
"""A class with no answer gets one anchor for so many answers of the commonest class."""
REPLACED = 2
"""A fitting answer replaces so many anchors."""


def anchored(
    features: Floats, prior: Floats, pool: Integers, rows: Integers, truths: Integers, groups: Integers
) -> tuple[Integers, Integers, Integers]:
    """Return the answered `rows`, their `truths` and their `groups`, each followed by those of the anchors.

    `pool` has images in a random order, none of them a test image or in an answered group.
    """
    others, own = Reading.of(features[pool] @ prior), Reading.of(features[rows] @ prior)
    counts = np.bincount(truths % prior.shape[1], minlength=prior.shape[1])
    places = [np.zeros(0, int)]
    for number in np.flatnonzero(np.bincount(others.labels) > 1):
        usual_lead, is_given = np.median(others.leads[others.labels == number]), own.labels == number
        fitting = np.sum(is_given & ((own.leads >= usual_lead) | (truths == number)))
        for_one_class = min(MOST, counts.max() // LOPSIDED) - REPLACED * counts[number]
        for_mistakes = min(MOST, is_given.sum() - 1) - REPLACED * fitting
        surest = np.flatnonzero((others.labels == number) & (others.leads >= usual_lead))
        places.append(surest[: max(for_one_class, for_mistakes, 0)])
    at = np.concatenate(places)
    return np.r_[rows, pool[at]], np.r_[truths, others.labels[at]], np.r_[groups, groups.max() + 1 + np.arange(len(at))]
