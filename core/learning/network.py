"""A network that a model can export, as the draft sees it: the neck's output for each image, and a prior for heads.

A head is linear in that output. The job leaves a Gaussian prior over its weights: the mean repeats the teacher, and the
covariance says which images tend to be wrong together. So one answer can rename a whole cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.learning.neck import CONSTANT, STRANGE
from acclimate.core.learning.neighbours import Neighbourhood, normalize
from acclimate.core.measuring.sampling import Aside

PENALTY = 0.3
SHARPENING = 2
"""The power of the teacher's probabilities. A mean of candidates is too flat for a head to repeat its labels."""
SOURCE_WEIGHT = 0.1
OWN_SHARE_IN_CLUSTER = 0.2
LABEL_WEIGHT, COMMON_WEIGHT = 0.5, 0.1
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
    """What a job has found out about its sample of the target, for a head to learn."""

    teacher: Floats
    """`[N, C]`"""
    unknown: Flags
    aside: Aside
    neighbourhood: Neighbourhood
    looks: Sequence[Floats] = ()
    """`[N, any]` of unit length from each backbone, so that one network can learn what another sees."""


def fit_network(
    target: Floats, source: Floats, source_labels: Integers, lesson: Lesson, *, has_opinion: bool = False
) -> Network:
    """`target` and `source` are the neck's outputs. Test images take no part, so they stand for later ones.

    If those outputs hold the opinion of a head that the job trained, the prior repeats that and not the teacher.
    """
    classes, fitted = lesson.teacher.shape[1], np.flatnonzero(~lesson.aside.is_test)
    groups = lesson.aside.groups
    rows, weights = target[fitted].astype(float), 1 / np.sqrt(np.bincount(groups)[groups[fitted]])
    taught = np.c_[normalize(lesson.teacher**SHARPENING, "l1"), 1.5 * lesson.unknown][fitted]
    gram = (rows.T * weights) @ rows + PENALTY * np.eye(rows.shape[1])
    both = gram + SOURCE_WEIGHT * source.T @ source
    moments = (rows.T * weights) @ taught + SOURCE_WEIGHT * source.T @ np.eye(classes + 1)[source_labels]
    prior, unseen = solve(both, moments, assume_a="pos"), np.zeros((len(target), classes + 1), np.float32)
    for fold in range(FOLDS):
        out = groups[fitted] % FOLDS == fold
        left = rows[out].T * weights[out]
        without = solve(both - left @ rows[out], moments - left @ taught[out], assume_a="pos")
        unseen[fitted[out]] = rows[out] @ (without - prior)
    if has_opinion:
        prior[:, :classes], unseen[:, :classes] = np.eye(len(prior), classes, classes - len(prior) - CONSTANT), 0
    prior[STRANGE] = STRANGE_SCORE * np.eye(classes + 1)[classes]

    def covariance(values: Floats) -> Floats:
        """Of the weights that give the process with the features `values`, as far as this network can see them."""
        mapping = solve(gram, (rows.T * weights) @ values[fitted], assume_a="pos")
        return np.asarray(mapping @ mapping.T)

    own = np.diag(np.r_[np.ones(len(prior) - 2), COMMON_WEIGHT, 0])
    looks = normalize(np.hstack(lesson.looks))
    cluster = covariance(normalize(lesson.neighbourhood.spread(looks, OWN_SHARE_IN_CLUSTER)))
    kernels = [own + cluster + LABEL_WEIGHT * covariance(lesson.teacher)]
    return Network(target, prior.astype(np.float32), np.array([_root(each) for each in kernels], np.float32), unseen)


def _root(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0)))
