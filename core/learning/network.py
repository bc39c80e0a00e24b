"""A network that a model can export, as the draft sees it: the neck's output for each image, and a prior for heads.

A head is linear in that output. The job leaves a Gaussian prior over its weights: the mean repeats the teacher, and the
covariance says which images tend to be wrong together. So one answer can rename a whole cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
from scipy.linalg import solve

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.learning.neck import CONSTANT, STRANGE, square_root
from acclimate.core.learning.neighbours import Neighbourhood, normalize
from acclimate.core.measuring.sampling import Holdout

# These were chosen on the whole field shifts, where half or double of any moves the accuracy by under a point.
PENALTY, KERNEL_PENALTY = 0.3, 0.03
SHARPENING = 2
"""The power of the teacher's probabilities. A mean of candidates is too flat for a head to repeat its labels."""
OWN_SHARE_IN_CLUSTER = 0.2
CLUSTER_WEIGHT, LABEL_WEIGHT, COMMON_WEIGHT = 0.4, 0.5, 0.1
"""Beside an image's own looks: its cluster's, its label, and an error that all images share."""
STRANGE_SCORE = 3
"""It outweighs any class's score, so a strange image is unknown."""
FOLDS = 10


@dataclass(frozen=True)
class Network:
    features: Floats
    """`[T, width]`: the neck's output for the whole target."""
    prior: Floats
    """`[width, C + 1]`: the head with no answers. It scores each of the source's classes, and then "none of these"."""
    kernels: Floats
    """`[K, width, width]`: rival square roots of the covariance of the head's weights."""
    unseen: Floats
    """`[sample, C + 1]`: how an image's scores would differ had the prior been fitted without it."""


@dataclass(frozen=True)
class Lesson:
    """A lesson holds what a job has found out about its sample of the target, for a head to learn."""

    teacher: Floats
    """`[N, C]`"""
    unknown: Flags
    aside: Holdout
    neighbourhood: Neighbourhood
    looks: Sequence[Floats] = ()
    """From `rival_looks`, so that one network can learn what another sees. Without, a network has only its own."""


def fit_network(
    target: Floats, source: Floats, source_labels: Integers, lesson: Lesson, *, has_opinion: bool = False
) -> Network:
    """Fit the prior over a network's heads. Test images take no part, so that they stand for later images.

    `target` and `source` are the neck's outputs. If those hold the opinion of a head that the job trained, the prior
    repeats that and not the teacher.
    """
    classes, fitted = lesson.teacher.shape[1], np.flatnonzero(~lesson.aside.is_test)
    groups = lesson.aside.groups
    rows, weights = target[fitted].astype(float), 1 / np.sqrt(np.bincount(groups)[groups[fitted]])
    taught = np.c_[normalize(lesson.teacher**SHARPENING, "l1"), 1.5 * lesson.unknown][fitted]
    gram = (rows.T * weights) @ rows
    source_weight = min(1, max(weights.sum(), 1) / max(len(source), 1))
    both = gram + source_weight * source.T @ source + PENALTY * np.eye(len(gram))
    moments = (rows.T * weights) @ taught + source_weight * source.T @ np.eye(classes + 1)[source_labels]
    prior, unseen = solve(both, moments, assume_a="pos"), np.zeros((len(target), classes + 1), np.float32)
    for fold in range(FOLDS):
        out = groups[fitted] % FOLDS == fold
        left = rows[out].T * weights[out]
        without = solve(both - left @ rows[out], moments - left @ taught[out], assume_a="pos")
        unseen[fitted[out]] = rows[out] @ (without - prior)
    if has_opinion:
        prior[:, :classes], unseen[:, :classes] = np.eye(len(prior), classes, classes - len(prior) - CONSTANT), 0
    prior[STRANGE] = STRANGE_SCORE * np.eye(classes + 1)[classes]

    regression = solve(gram + KERNEL_PENALTY * np.eye(len(gram)), rows.T * weights, assume_a="pos").astype(np.float32)

    def covariance(values: Floats) -> Floats:
        """Return the covariance of the weights that best repeat a Gaussian process with the features `values`."""
        mapping = regression @ values[fitted]
        return np.asarray(mapping @ mapping.T, float)

    shared = LABEL_WEIGHT * covariance(lesson.teacher)
    shared[CONSTANT, CONSTANT] += COMMON_WEIGHT
    kernels = []
    for looks in lesson.looks or [normalize(target[:, :CONSTANT])]:
        cluster = normalize(lesson.neighbourhood.spread(looks, OWN_SHARE_IN_CLUSTER))
        kernels.append(square_root(shared + covariance(looks) + CLUSTER_WEIGHT * covariance(cluster)))
    return Network(target, prior.astype(np.float32), np.array(kernels), unseen)


def rival_looks(aspects: Sequence[Sequence[Floats]]) -> list[Floats]:
    """Join the backbones' `Neck.aspects`: first all of them, and then each aspect alone."""
    alone = [normalize(np.hstack([each for each in same if each is not None])) for same in zip_longest(*aspects)]
    return [normalize(np.hstack(alone)), *alone] if alone[1:] else alone
