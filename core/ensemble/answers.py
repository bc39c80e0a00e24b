"""Learning from a person's answers, and choosing the images to ask about.

A Gaussian process over the target models what the teacher gets wrong. Images that look alike, lie in one cluster or
have the same label tend to be wrong together, so one answer can rename a whole cluster.
"""

from dataclasses import replace

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from acclimate.core.ensemble.ensemble import Ensemble, Given
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.features.neighbours import Flags, Floats, directions

# All five were chosen on the whole field shifts.
NOISE = 0.3
OWN_SHARE_IN_CLUSTER = 0.2
LABEL_WEIGHT = 0.5
COMMON_WEIGHT = 0.1  # 0 and 0.3 score about a point lower after 20 answers
LEAST_DOUBT = 0.1
QUESTIONS = 60  # two batches for each of three people
POOL = 2000  # images, whose covariances take 16 MB


def learn(teacher: Teacher, ensemble: Ensemble, given: Given) -> Teacher:
    """`teacher` has seen no answer. Its opinion is the process's prior mean."""
    known = {position: label for position, label in given.items() if label is not None}
    if not known:
        return teacher
    likeness, answered = _likeness(teacher, ensemble), list(known)
    errors = np.eye(ensemble.classes)[list(known.values())] - teacher.probabilities[answered]
    corrections = Ridge(NOISE, fit_intercept=False).fit(likeness[answered], errors).predict(likeness)
    corrected = normalize((teacher.probabilities + corrections).clip(0), "l1").astype(np.float32)
    return replace(teacher, probabilities=pinned(corrected, given), unanswered=teacher)


def questions(teacher: Teacher, ensemble: Ensemble, answered: Flags) -> list[int]:
    """Positions of distinct images, the most helpful first.

    Each is the doubtful image whose answer would most lower the variance of other doubtful ones, given all before it.
    So the next comes from another class or cluster.
    """
    distinct = ensemble.neighbourhood.representatives
    known, pool = distinct[answered[distinct]][:POOL], distinct[~answered[distinct]][:POOL]
    likeness = _likeness(teacher.unanswered or teacher, ensemble)
    old, new = likeness[known], likeness[pool]
    across = old @ new.T
    covariance = new @ new.T - across.T @ np.linalg.solve(
        old @ old.T + NOISE * np.eye(len(old), dtype=old.dtype), across
    )
    second, first = np.sort(teacher.probabilities[pool], axis=1)[:, -2:].T
    doubt, chosen = (1 - first + second + LEAST_DOUBT).astype(np.float32), list[int]()
    for _ in range(min(QUESTIONS, len(pool))):
        variance = covariance.diagonal() + NOISE
        gain = doubt * (doubt @ covariance**2) / variance
        gain[chosen] = -1
        chosen.append(best := int(gain.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variance[best])
    return [int(position) for position in pool[chosen]]


def pinned(probabilities: Floats, given: Given) -> Floats:
    """A copy in which the user's labels are certain."""
    known = {position: label for position, label in given.items() if label is not None}
    probabilities = probabilities.copy()
    probabilities[list(known)] = np.eye(probabilities.shape[1])[list(known.values())]
    return probabilities


def _likeness(teacher: Teacher, ensemble: Ensemble) -> Floats:
    """`[T, width]`, whose products are the process's covariances.

    Its parts are an image's looks, its cluster's, its label, and a constant for an error that all images share.
    """
    looks = directions(ensemble.split(ensemble.tokens)[1])
    cluster = normalize(ensemble.neighbourhood.spread(looks, OWN_SHARE_IN_CLUSTER))
    common = np.full((len(looks), 1), np.sqrt(COMMON_WEIGHT))
    return np.hstack([looks, cluster, np.sqrt(LABEL_WEIGHT) * teacher.probabilities, common], dtype=np.float32)
