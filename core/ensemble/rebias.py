"""Rebias: adaptation with no gradient step on the target.

Much of a shift only adds a constant to each class's logit. That constant can be read off the target images of
the *other* classes, so it does not matter how common each class is.
"""

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.encoders import shown_name
from acclimate.core.contract.methods import REBIAS, REBIAS_PLUS
from acclimate.core.ensemble.ensemble import JOINED, Ensemble
from acclimate.core.ensemble.probe import probe_logits
from acclimate.core.learning.neighbours import class_means

LOGIT_SPREAD = 3  # the logits' deviation before the softmax; 6 scores alike on the suite, and 1 a little lower
ROUNDS = 3  # 6 score alike on the suite, and 1 nearly a point lower
VARIANCE_FLOOR = 0.3  # 0.15 to 0.6 score alike on the suite


def add_rebias(ensemble: Ensemble, sites: Integers) -> None:
    """Add the rebias candidates, on each encoder and on all joined. Each site is corrected for its own shift."""
    found: dict[str, Floats] = {}
    several = len(ensemble.embeddings) > 1
    for positions, site in ensemble.by_site(sites):
        readers = {encoder: site.only(encoder) for encoder in site.embeddings} | ({JOINED: site} if several else {})
        for encoder, reader in readers.items():
            for method, probabilities in rebias_candidates(reader).items():
                name = f"{method}, {encoder if encoder == JOINED else shown_name(encoder)}" if several else method
                found.setdefault(name, np.zeros((len(sites), ensemble.classes), np.float32))[positions] = probabilities
                ensemble.reads[name] = encoder
    ensemble.probabilities |= found


def scaled_softmax(logits: Floats, measured_on: Integers | slice = slice(None)) -> Floats:
    """Return probabilities `[T, C]` that are equally sharp, whatever the scale of the logits."""
    centred = logits - logits.mean(1, keepdims=True)
    return np.asarray(softmax(LOGIT_SPREAD * centred / max(centred[measured_on].std(), 1e-6), axis=1), np.float32)


def rebias_candidates(ensemble: Ensemble) -> dict[str, Floats]:
    """Return probabilities `[T, C]` from a plain probe, and from one that leans on what varies in the target."""
    spaces = {REBIAS: normalize(ensemble.tokens), REBIAS_PLUS: _stretched(ensemble, normalize(ensemble.joined.values))}
    return {
        name: _unbiased(
            ensemble, probe_logits(ensemble.split(features)[0], ensemble.source_labels, features, ensemble.classes)
        )
        for name, features in spaces.items()
    }


def _stretched(ensemble: Ensemble, features: Floats) -> Floats:
    """Scale each of the target's principal directions by its standard deviation.

    A ridge probe then avoids cues that tell the source's classes apart but hardly vary in the target, as colour
    in sketches.
    """
    target = ensemble.neighbourhood.pool(ensemble.split(features)[1])
    centred = target - target.mean(0)
    variances, axes = np.linalg.eigh(centred.T @ centred)
    return np.asarray(features @ (axes * np.sqrt(variances.clip(0) / max(variances.mean(), 1e-9) + VARIANCE_FLOOR)))


def _unbiased(ensemble: Ensemble, logits: Floats) -> Floats:
    """Return the target's probabilities, corrected for each class's bias.

    From logits `[S + T, C]`, it alternately labels the target and estimates the biases.
    """
    (source, target), labels, classes = ensemble.split(logits), ensemble.source_labels, ensemble.classes
    distinct = ensemble.neighbourhood.representatives
    source_means = class_means(source, labels, classes)
    bias = np.zeros(classes, dtype=np.float32)
    for _ in range(ROUNDS):
        predicted = ensemble.neighbourhood.spread(scaled_softmax(target - bias, distinct)).argmax(1)[distinct]
        counts = np.bincount(predicted, minlength=classes)
        target_means = class_means(target[distinct], predicted, classes)
        margins = [(means.diagonal() - means.mean(1))[counts > 0].mean() for means in (source_means, target_means)]
        differences = target_means - source_means * margins[1] / max(margins[0], 1e-6)
        others = np.sqrt(counts)[:, None] * (1 - np.eye(classes))
        bias = (differences * normalize(others, "l1", axis=0)).sum(0)
    return scaled_softmax(target - bias, distinct)
