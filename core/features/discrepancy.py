"""How far apart two domains' features lie."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from acclimate.core.arrays import Floats
from acclimate.core.learning.neighbours import directions

FOLDS = 5


def a_distance(source: Floats, target: Floats) -> float | None:
    """Return the A-distance d_A = 2(1 − 2ε) between shuffled features `[N, D]`, or None if they are too few.

    ε is a logistic domain classifier's held-out error. It sees equally many of each domain, as imbalance would lower ε.
    """
    each = min(len(source), len(target))
    if each < FOLDS:
        return None
    centred = directions(np.concatenate([source[:each], target[:each]]))
    accuracy = cross_val_score(LogisticRegression(), centred, np.arange(2 * each) < each, cv=FOLDS).mean()
    return max(0.0, float(4 * accuracy - 2))
