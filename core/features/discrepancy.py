"""How far apart two domains' features lie."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score

from acclimate.core.arrays import Floats
from acclimate.core.learning.neighbours import directions

FOLDS = 5


def a_distance(source: Floats, target: Floats) -> float | None:
    """d_A = 2(1 − 2ε), ε being a logistic domain classifier's held-out error; shuffled features `[N, D]`.

    It sees equally many of each domain, as imbalance alone would lower ε. None if those are too few.
    """
    each = min(len(source), len(target))
    if each < FOLDS:
        return None
    centred = directions(np.concatenate([source[:each], target[:each]]))
    accuracy = cross_val_score(LogisticRegression(), centred, np.arange(2 * each) < each, cv=FOLDS).mean()
    return max(0.0, float(4 * accuracy - 2))
