"""Source images whose labels the rest of the source speaks against."""

import numpy as np

from acclimate.core.arrays import Floats, Integers
from acclimate.core.ensemble.probe import held_out_logits
from acclimate.core.learning.neighbours import directions, nearest

ASKED, AGREEING = 5, 4  # a convention: nearly all of a few neighbours


def suspects(features: Floats, labels: Integers) -> dict[int, int]:
    """Map each suspect's position to the other class that a held-out probe and its neighbours give, surest first.

    A class with too few images to be its own members' neighbours is left alone.
    """
    counts = np.bincount(labels)
    if counts.max() < ASKED:
        return {}
    logits = held_out_logits(features, labels)
    likeliest, neighbours = logits.argmax(1), nearest(directions(features), ASKED)[1]
    is_outvoted = (labels[neighbours] == likeliest[:, None]).sum(1) >= AGREEING
    is_suspect = is_outvoted & (likeliest != labels) & (counts[labels] >= ASKED)
    margins = logits.max(1) - logits[np.arange(len(labels)), labels]
    return {int(at): int(likeliest[at]) for at in np.argsort(-margins, kind="stable") if is_suspect[at]}
