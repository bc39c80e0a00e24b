"""Class shares that the user knows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.ensemble.teacher import Teacher

ROUNDS = 200
SHARPNESS = 10  # so that it is the labels that come in those shares, and not only the probabilities


def with_shares(teacher: Teacher, shares: Mapping[int, float]) -> Teacher:
    """Reweigh the teacher until those classes have their `shares`. The others divide the rest as they would."""
    if not shares:
        return teacher
    known, wanted = list(shares), np.array(list(shares.values()))
    smoothed = teacher.probabilities.astype(float) + 1e-4
    sharp, weights = smoothed**SHARPNESS, np.ones(smoothed.shape[1])
    for _ in range(ROUNDS):
        weighted = sharp * weights
        weights[known] *= wanted / (weighted / weighted.sum(1, keepdims=True))[:, known].mean(0)
        weights /= weights.max()
    weighted = smoothed * weights ** (1 / SHARPNESS)
    return replace(teacher, probabilities=normalize(weighted, "l1").astype(np.float32))
