"""A few of the job's surest labels stand in for the answers that a user did not give.

People correct only mistakes, or show only the class that they care about. Alone, such answers would suggest that the
model is always wrong, or that every image is of that class. Picked images are no such choice, so they add no anchor.
"""

import numpy as np

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.learning.head import Decisions, Examples

# These were chosen on the whole field shifts.
LOPSIDED, MOST_FOR_BALANCE = 3, 5
"""A class gets one anchor for so many chosen answers of the commonest class, less two for each answer of its own."""
MOST_FOR_MISTAKES = 8
"""It gets two for each further chosen image with its label, less four for each answer that is typical of those."""


def anchored(examples: Examples, is_picked: Flags, features: Floats, prior: Floats, pool: Integers) -> Examples:
    """Return the examples with anchors from `pool`, which is in random order and has no test or answered image."""
    rows, truths, groups = examples
    others, own = Decisions.of(features[pool] @ prior), Decisions.of(features[rows] @ prior)
    commonest, places = np.bincount(truths[~is_picked] + 1, minlength=1).max(), [np.zeros(0, int)]
    for number in np.flatnonzero(np.bincount(others.labels) > 1):
        usual_lead, has_label = np.median(others.leads[others.labels == number]), own.labels == number
        typical = np.sum(has_label & (is_picked | (own.leads >= usual_lead) | (truths == number)))
        for_balance = min(MOST_FOR_BALANCE, commonest // LOPSIDED) - 2 * np.sum(truths == number)
        for_mistakes = min(MOST_FOR_MISTAKES, 2 * (np.sum(has_label & ~is_picked) - 1)) - 4 * typical
        surest = np.flatnonzero((others.labels == number) & (others.leads >= usual_lead))
        places.append(surest[: max(for_balance, for_mistakes, 0)])
    at = np.concatenate(places)
    more = pool[at], others.labels[at], groups.max() + 1 + np.arange(len(at))
    return Examples._make(map(np.concatenate, zip(examples, more, strict=True)))
