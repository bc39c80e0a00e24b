"""Weighs the candidates without labels, and combines them into one distribution for each target image."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.methods import REBIAS, REBIAS_PLUS, SOURCE_ONLY
from acclimate.core.ensemble.candidates import is_voter, method_of
from acclimate.core.ensemble.ensemble import JOINED, Ensemble

NAMES_WEIGHT, MERIT_POWER = 0.5, 4  # from the field shifts and PACS: names help only where they sort the source well
REBIAS_PLUS_VOTES = 2  # where the others have one; 1 to 4 score alike on the suite
SEEBS_SHARPENING = 3  # 1 to 6 score alike on the suite
COHERENCE_GAIN = 20  # chosen on the suite, whose mean is 0.5 higher at 10 and 0.6 lower at 40
SUPPORT_POWER = 8  # chosen on the suite, whose mean is 0.4 lower at 4 and 0.7 higher at 16
ENOUGH_PER_CLASS = 5  # chosen on small parts of the suite's targets
"""With fewer distinct target images a class than this, source-only takes over."""
DOMINANT_SHARES = (0.65, 0.85)  # chosen on one-sided parts of the suite's targets
"""As one class's share rises between these, rebias takes over: the others would split it, and κ loses its meaning."""


@dataclass(frozen=True)
class Teacher:
    opinions: dict[str, Floats]
    """Each candidate's probabilities `[T, C]`, spread among neighbours."""
    weights: dict[str, float]
    reasons: dict[str, str]
    probabilities: Floats
    """`[T, C]`"""


def combine_sites(ensemble: Ensemble, sites: Integers) -> Teacher:
    """Build the teacher, weighing the candidates at each site apart. The weights shown are means over the images."""
    parts = [(positions, combine(site)) for positions, site in ensemble.by_site(sites)]
    order = np.argsort(np.concatenate([positions for positions, _ in parts]))
    largest = max(parts, key=lambda part: len(part[0]))[1]
    where = "At the largest site: " if len(parts) > 1 else ""
    return Teacher(
        {name: np.concatenate([each.opinions[name] for _, each in parts])[order] for name in largest.opinions},
        {name: sum(len(at) * each.weights[name] for at, each in parts) / len(sites) for name in largest.weights},
        {name: where + reason for name, reason in largest.reasons.items()},
        np.concatenate([each.probabilities for _, each in parts])[order],
    )


def combine(ensemble: Ensemble) -> Teacher:
    """Combine the candidates into a teacher.

    Each encoder weighs the same, and their joined features as much as all of them. Class names weigh by their merit.
    """
    opinions, weights, reasons = dict[str, Floats](), dict[str, float](), dict[str, str]()
    encoders = len(ensemble.embeddings)
    for reader, panel in ensemble.panels.items():
        own, say = weigh(panel), (encoders if reader == JOINED else 1) / (2 * encoders if encoders > 1 else 1)
        opinions, reasons = opinions | own.opinions, reasons | own.reasons
        weights |= {name: say * weight for name, weight in own.weights.items()}
    for name in ensemble.merits.keys() & ensemble.probabilities.keys():
        merit = ensemble.merits[name]
        opinions[name], weights[name] = _opinion(ensemble, name), NAMES_WEIGHT * merit**MERIT_POWER
        reasons[name] = f"The names alone sort the source {merit:.0%} of the way from guessing to perfect."
    total = sum(weights.values())
    weights = {name: weights[name] / total for name in ensemble.probabilities}
    return _mixed({name: opinions[name] for name in weights}, weights, reasons)


def weigh(ensemble: Ensemble) -> Teacher:
    """Weigh the candidates in one of `Ensemble.panels`, favouring those that cut few clusters and agree with rebias.

    Forcing equal classes on an unequal target cuts through clusters. A collapse cuts none, but is implausible.
    Any other method that the user chose gets no weight, so that it cannot vouch for itself.
    """
    neighbourhood = ensemble.neighbourhood
    distinct = neighbourhood.representatives
    opinions = {name: _opinion(ensemble, name) for name in ensemble.probabilities}
    rebias, plus = (next(name for name in opinions if method_of(name) == each) for each in (REBIAS, REBIAS_PLUS))
    anchor = (opinions[rebias] + opinions[plus])[distinct]
    scarcity = (ENOUGH_PER_CLASS * ensemble.classes / len(distinct)) ** 2
    scores, reasons = {}, {}
    for name, opinion in opinions.items():
        labels = opinion.argmax(1)
        coherence = neighbourhood.coherence(labels)
        support = anchor[np.arange(len(distinct)), labels[distinct]].sum() / anchor.max(1).sum()
        prior = (REBIAS_PLUS_VOTES if name == plus else is_voter(name) or 1e-12) + scarcity * (name == SOURCE_ONLY)
        scores[name] = np.log(prior) + COHERENCE_GAIN * coherence + SUPPORT_POWER * np.log(support + 1e-9)
        reasons[name] = (
            f"It keeps look-alike images together {max(coherence, 0):.0%} of the time beyond chance, "
            f"and its labels are {support:.0%} as plausible as the likeliest."
        )
    if scarcity > 1 and SOURCE_ONLY in reasons:
        reasons[SOURCE_ONLY] += " It counts extra because the target has few images for each class."
    largest_share = np.bincount(opinions[rebias].argmax(1)[distinct]).max() / len(distinct)
    dominance = float(np.interp(largest_share, DOMINANT_SHARES, (0, 1)))
    if dominance > 0:
        reasons[rebias] += " It counts extra because one class fills most of the target, which misleads the others."
    weights = {
        name: (1 - dominance) * float(weight) + dominance * (name == rebias)
        for name, weight in zip(scores, softmax(list(scores.values())), strict=True)
    }
    return _mixed(opinions, weights, reasons)


def _mixed(opinions: dict[str, Floats], weights: dict[str, float], reasons: dict[str, str]) -> Teacher:
    mixed = np.sum([weights[name] * opinion for name, opinion in opinions.items()], axis=0)
    return Teacher(opinions, weights, reasons, mixed)


def _opinion(ensemble: Ensemble, name: str) -> Floats:
    probabilities = ensemble.probabilities[name]
    if name.startswith("seebs+"):  # SCON gives its logits unit variance, which leaves it under-confident
        probabilities = normalize(probabilities**SEEBS_SHARPENING, "l1")
    # With under two images a class, an image's neighbours are of other classes.
    per_class = len(ensemble.neighbourhood.representatives) / ensemble.classes
    return ensemble.neighbourhood.spread(probabilities) if per_class >= 2 else probabilities
