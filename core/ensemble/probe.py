"""A linear classifier in closed form, for the steps that need one in a moment."""

import warnings

import numpy as np
from sklearn.linear_model import Ridge
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import normalize
from sklearn.utils.class_weight import compute_sample_weight

from acclimate.core.arrays import Floats, Integers

PENALTY = 0.3  # 0.15 to 0.6 score alike on the suite
"""In units of the features' mean variance."""
FOLDS = 5  # scikit-learn's default


def probe_logits(features: Floats, labels: Integers, queries: Floats, classes: int) -> Floats:
    """Fit class-balanced ridge regression to one-hot `labels`, and return its scores `[N, C]` for `queries`."""
    weights = compute_sample_weight("balanced", labels) / len(labels)
    variance = weights @ ((features - weights @ features) ** 2).mean(1)
    probe = Ridge(PENALTY * max(variance, 1e-9)).fit(features, np.eye(classes)[labels], sample_weight=weights)
    return np.asarray(probe.predict(queries), dtype=np.float32)


def held_out_accuracy(features: Floats, labels: Integers) -> float | None:
    """Return the probe's cross-validated accuracy, as a mean over the classes with at least two images."""
    if (counts := np.bincount(labels)).max() < 2:
        return None
    right = held_out_logits(features, labels).argmax(1) == labels
    return float((np.bincount(labels, right) / counts)[counts > 1].mean())


def held_out_logits(features: Floats, labels: Integers) -> Floats:
    """Return logits `[N, C]`, each row from a probe that did not see it. Some class must have two images."""
    features, counts = normalize(features), np.bincount(labels)
    logits = np.zeros((len(labels), len(counts)), np.float32)
    with warnings.catch_warnings(action="ignore"):  # a class may have fewer images than there are folds
        folds = list(StratifiedKFold(min(FOLDS, counts.max())).split(features, labels))
    for seen, unseen in folds:
        logits[unseen] = probe_logits(features[seen], labels[seen], features[unseen], len(counts))
    return logits
