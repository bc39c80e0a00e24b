"""Made-up features whose true classes are known."""

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.probe import probe_logits
from acclimate.core.ensemble.rebias import add_rebias
from acclimate.core.features.embeddings import Embeddings


def shifted_blobs(counts, *, classes=5, noise=0.7, bias=0.8, seed=0, width=48):
    """Gaussian classes; the target, with `counts` of each, is pushed towards class 0. Counts past `classes` are new."""
    random = np.random.default_rng(seed)
    centres = random.normal(size=(max(classes, len(counts)), width))
    labels, truth = np.repeat(np.arange(classes), 40), np.repeat(np.arange(len(counts)), counts)
    source = centres[labels] + noise * random.normal(size=(len(labels), width))
    target = centres[truth] + bias * centres[0] + noise * random.normal(size=(len(truth), width))
    return source, labels, target, truth


def ensemble_of(source, labels, target, *, second=None, sites=None):
    """A probe for source-only, and rebias on two encoders. The second sees the target as `second`, or else alike."""
    first, second = (
        np.concatenate([source, each], dtype=np.float32) for each in (target, target if second is None else second)
    )
    embeddings = {"one": Embeddings(first, family="one"), "other": Embeddings(second, family="other")}
    logits = probe_logits(normalize(source), labels, normalize(target), labels.max() + 1)
    ensemble = Ensemble(embeddings, labels, {"source-only": softmax(8 * logits, axis=1)})
    add_rebias(ensemble, np.zeros(len(target), int) if sites is None else sites)
    return ensemble
