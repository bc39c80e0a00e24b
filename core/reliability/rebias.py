"""Rebias: adaptation with no gradient step on the target.

Much of a shift only adds a constant to each class's logit. That constant can be read off the target images of
the *other* classes, so it does not matter how common each class is.
"""

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from core.reliability.neighbours import Floats, Integers, Neighbourhood
from core.reliability.panel import Panel

LOGIT_SPREAD = 3
ROUNDS = 5


def probe_logits(features: Floats, labels: Integers, queries: Floats) -> Floats:
    """Fit a class-balanced logistic probe on unit-length `features`; return its logits for `queries`, `[N, C]`."""
    probe = LogisticRegression(C=10, class_weight="balanced", tol=1e-3, max_iter=300).fit(normalize(features), labels)
    logits = np.asarray(probe.decision_function(normalize(queries)))
    return logits if logits.ndim == 2 else np.stack([-logits, logits], axis=1) / 2


def rebias(panel: Panel) -> Floats:
    """The target's probabilities `[T, C]`: the mean of a run on the class token and one on the whole embedding."""
    runs = []
    for features in (panel.tokens, panel.features)[: panel.parts]:
        source, target = panel.split(probe_logits(panel.split(features)[0], panel.source_labels, features))
        runs.append(_unbiased(source, panel.source_labels, target, panel.neighbourhood))
    return np.asarray(np.mean(runs, axis=0))


def class_means(values: Floats, labels: Integers, classes: int) -> Floats:
    """`[N, D]` → `[C, D]`, with zeros for an empty class."""
    return np.asarray(normalize(np.eye(classes, dtype=values.dtype)[:, labels], "l1") @ values)


def _unbiased(source: Floats, labels: Integers, target: Floats, neighbourhood: Neighbourhood) -> Floats:
    """From logits `[S, C]` and `[T, C]`, alternately label the target and estimate each class's bias."""
    classes = source.shape[1]
    distinct = neighbourhood.representatives

    def predict(bias: Floats) -> Floats:
        logits = target - bias
        logits -= logits.mean(1, keepdims=True)
        return np.asarray(softmax(LOGIT_SPREAD * logits / max(logits.std(), 1e-6), axis=1))

    source_means = class_means(source, labels, classes)
    bias = np.median(target[distinct], axis=0) - [np.median(source[labels != c, c]) for c in range(classes)]
    for _ in range(ROUNDS):
        predicted = neighbourhood.spread(predict(bias)).argmax(1)[distinct]
        counts = np.bincount(predicted, minlength=classes)
        target_means = class_means(target[distinct], predicted, classes)
        margins = [(means.diagonal() - means.mean(1))[counts > 0].mean() for means in (source_means, target_means)]
        differences = target_means - source_means * margins[1] / max(margins[0], 1e-6)
        others = np.sqrt(counts)[:, None] * (1 - np.eye(classes))
        bias = (differences * normalize(others, "l1", axis=0)).sum(0)
    return predict(bias)
