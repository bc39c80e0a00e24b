"""Facts about a whole job that say whether agreement among its candidates means anything."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Integers
from acclimate.core.ensemble.candidates import is_voter
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.probe import held_out_accuracy
from acclimate.core.ensemble.teacher import weigh
from acclimate.core.learning.neighbours import class_means

LEAST_SECOND_OPINION = 0.75  # Fleiss's "excellent"; that it suits the field shifts was seen after the fact
LEAST_ALIGNMENT = 0.5  # both were chosen on the field shifts and on jtsc→cellavision, where adapting fails
LEAST_ALIGNMENT_PER_GAP = 0.2  # double either would take the verdict from sound cases of the suite


@dataclass(frozen=True)
class Shift:
    alignment: float
    """From −1 to 1: how far the classes found in the target lie around their centre as the source's do."""
    gap: float
    """The distance between the domains, in units of the distance from a source class to the centre."""
    agreement: float
    """The share of the candidates' votes that go to the teacher's label."""
    source_accuracy: float | None
    """Of a probe on held-out source images."""
    second_opinion: float | None
    """Cohen's κ between the labels of two unlike encoders. None without such a pair."""

    @classmethod
    def of(cls, ensemble: Ensemble, labels: Integers) -> "Shift":
        """Measure the shift between the domains, given the teacher's `labels` `[T]`."""
        votes = [p.argmax(1) for n, p in ensemble.probabilities.items() if is_voter(n) and n not in ensemble.merits]
        distinct = ensemble.neighbourhood.representatives
        source, target = ensemble.split(normalize(ensemble.tokens))
        shares = np.bincount(labels[distinct], minlength=ensemble.classes) / len(distinct)
        before = class_means(source, ensemble.source_labels, ensemble.classes)
        after = class_means(target[distinct], labels[distinct], ensemble.classes)
        offsets = [(np.sqrt(shares)[:, None] * (means - shares @ means)).ravel() for means in (before, after)]
        return cls(
            alignment=float(np.dot(*normalize(offsets))),
            gap=float(np.linalg.norm(shares @ (after - before)) / max(np.sqrt(before.var(0).sum()), 1e-9)),
            agreement=float((np.array(votes) == labels)[:, distinct].mean()),
            source_accuracy=held_out_accuracy(source, ensemble.source_labels),
            second_opinion=_second_opinion(ensemble),
        )

    @property
    def may_share_a_mistake(self) -> bool:
        """Say whether the shift drowns the differences between classes, so that all candidates may err alike."""
        return self.alignment < max(LEAST_ALIGNMENT, LEAST_ALIGNMENT_PER_GAP * self.gap)

    @property
    def backbones_disagree(self) -> bool:
        return self.second_opinion is not None and self.second_opinion < LEAST_SECOND_OPINION

    @property
    def is_in_doubt(self) -> bool:
        return self.may_share_a_mistake or self.backbones_disagree


def _second_opinion(ensemble: Ensemble) -> float | None:
    """Return κ for the unlike encoders that agree best, so that a weak encoder cannot silence two sound ones."""
    families, neighbourhood = {name: each.family for name, each in ensemble.embeddings.items()}, ensemble.neighbourhood
    pairs = [(one, other) for one, other in combinations(families, 2) if families[one] != families[other]]
    if not pairs:
        return None
    labels = {name: neighbourhood.spread(weigh(ensemble.panels[name]).probabilities).argmax(1) for name in families}
    distinct = neighbourhood.representatives
    return max(_kappa(labels[one][distinct], labels[other][distinct], ensemble.classes) for one, other in pairs)


def _kappa(ours: Integers, theirs: Integers, classes: int) -> float:
    """Return Cohen's κ, the agreement beyond chance. With few or unequal classes, chance alone gives much."""
    by_chance = np.bincount(ours, minlength=classes) @ np.bincount(theirs, minlength=classes) / len(ours) ** 2
    return float(1 - np.mean(ours != theirs) / max(1 - by_chance, 1e-9))
