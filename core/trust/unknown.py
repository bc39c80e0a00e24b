"""Which target images seem to be of no source class."""

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.learning.neighbours import NEIGHBOURS, class_means, nearest

UNKNOWN_BELOW = 0.17  # chosen on PACS with two classes withheld from the source
UNKNOWN_BELOW_SHARE = 0.3  # chosen on PACS with two classes withheld from the source
MOST_FAMILIAR = 0.1  # chosen on PACS with two classes withheld from the source
OWN_SHARE_IN_FAMILIARITY = 0.1  # chosen on PACS with two classes withheld from the source
"""A missing class is a whole cluster, so the neighbours count for much more than the image itself."""


def familiarity(ensemble: Ensemble, labels: Integers) -> Floats:
    """Return each target image's mean cosine `[T]` to its nearest source images, once the domain shift is taken out.

    It averages two estimates of that shift. The difference of the domains' means is misled by unequal classes;
    the difference class by class is misled by the unknown images themselves.
    """
    source, target = ensemble.split(normalize(ensemble.tokens))
    distinct = ensemble.neighbourhood.representatives
    source_means = class_means(source, ensemble.source_labels, ensemble.classes)
    shifts = class_means(target[distinct], labels[distinct], ensemble.classes) - source_means
    by_class = np.average(shifts, axis=0, weights=np.sqrt(np.bincount(labels[distinct], minlength=ensemble.classes)))
    centre = source_means.mean(0)
    known, count = normalize(source - centre), min(NEIGHBOURS, np.bincount(ensemble.source_labels).min())
    cosines = [
        nearest(known, count, normalize(target - origin).astype(known.dtype))[0].mean(1)
        for origin in (target[distinct].mean(0), centre + by_class)
    ]
    return ensemble.neighbourhood.spread(np.mean(cosines, axis=0), OWN_SHARE_IN_FAMILIARITY)


def seems_unknown(scores: Floats) -> Flags:
    """Mark the images whose `familiarity` is low in itself, or beside that of the target's most familiar tenth."""
    return np.asarray(scores < max(UNKNOWN_BELOW, UNKNOWN_BELOW_SHARE * float(np.quantile(scores, 1 - MOST_FAMILIAR))))
