"""The rule by which a model's label is accepted, or left for a person to review. Imports no torch."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import scipy
from numpy.typing import NDArray

from acclimate.core.contract.result import Recalibration, Rule
from acclimate.core.data.names import quoted
from acclimate.core.data.tables.matching import ClassIndex
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.measuring import fit_correction

RISK = 0.1  # a convention
"""The chance, over the draw of the answers, that a guarantee does not hold."""
FIRST_ERRORS = 1  # with 0, one early error would end the search; not tuned
"""The first threshold that is tested accepts enough answers to bear this many errors, if there are so many."""
EVERYTHING, NOTHING = 1e-4, 1.0
"""Thresholds. An unknown image has the score 0, and is never accepted."""

Scores = NDArray[np.float64]


class RuleFinder:
    def __init__(
        self,
        classes: Sequence[str],
        labels: Sequence[str],
        scores: Sequence[float | None],
        truths: Mapping[int, str | None],
    ) -> None:
        """For each image that did not train, its label and its served reliability. `truths` are random answers."""
        if not scores or None in scores:
            raise AcclimateError(
                "no_rule",
                "A rule needs a model of this release, and target images that it did not learn from. Run a new job.",
            )
        self._classes, self._numbers = classes, {name: number for number, name in enumerate(dict.fromkeys(labels))}
        given = np.array(scores, dtype=float)
        order = np.argsort(-given)
        self._scores, self._labels = given[order], np.fromiter(map(self._numbers.__getitem__, labels), int)[order]
        """Both from the highest score down."""
        self._drawn, self._truths = given[list(truths)], np.array(list(truths.values()), dtype=object)
        """The score and the answer of each image that was drawn."""
        self._is_wrong = np.array([labels[at] != truth for at, truth in truths.items()], dtype=bool)
        known = self._drawn > 0
        self._correction = (
            fit_correction(self._drawn[known].tolist(), (~self._is_wrong[known]).tolist())
            if known.any()
            else Recalibration()
        )
        distinct, which = np.unique(self._scores, return_inverse=True)
        self._doubts = 1 - np.array([self._correction.of(score) for score in distinct])[which]

    def rule(self, error: float, class_name: str | None = None) -> Rule:
        """The most generous one that keeps `error`: among the accepted images, or among those of that class."""
        if not 0 < error < 1:
            raise AcclimateError("invalid_request", "The error is a share between 0 and 1, such as 0.05 for 5%.")
        if class_name is not None:
            if len(meant := ClassIndex(self._classes).find(class_name)) != 1:
                choices = quoted(self._classes, 10)
                raise AcclimateError("unknown_class", f"'{class_name}' is not a class; choose from {choices}.")
            class_name = meant[0]
        scores, is_of_class = self._drawn, self._labels == self._numbers.get(class_name or "", -1)
        counts = scores > 0 if class_name is None else self._truths == class_name
        if is_guaranteed := bool(counts.sum() >= answers_for(error)):
            certify = _tested if class_name is None else _ranked
            threshold = certify(scores[counts], self._is_wrong[counts], error)
        else:
            threshold = self._estimated(error, None if class_name is None else is_of_class)
        is_exempt = is_of_class & (self._scores > 0)
        share = max(np.mean(self._scores > 0 if class_name is None else is_of_class), 1 / len(is_exempt))
        lacking = answers_for(error / 2 if is_guaranteed else error) - counts.sum()
        return Rule(
            error=error,
            class_name=class_name,
            threshold=threshold,
            accepted=np.mean(is_exempt | (self._scores >= threshold)),
            is_guaranteed=is_guaranteed,
            answers=len(self._drawn),
            more_answers=max(0, math.ceil(lacking / share)),
            correction=self._correction,
        )

    def _estimated(self, error: float, is_of_class: NDArray[np.bool_] | None) -> float:
        """The lowest threshold at which the reliabilities themselves promise no more than `error`."""
        scores, labels, doubts = self._scores, self._labels, self._doubts
        if is_of_class is None:
            expected = np.cumsum(doubts) / np.arange(1, len(scores) + 1)
        else:  # a wrong label is shared among the other classes as the model's labels are
            others = len(labels) - np.bincount(labels)[labels] + len(self._classes) - 1
            missed = np.where(is_of_class, 0, doubts * (is_of_class.sum() + 1) / others)
            expected = np.cumsum(missed) / max(missed.sum() + (1 - doubts)[is_of_class].sum(), 1e-9)
        kept = scores[(expected <= error) & (scores > np.r_[scores[1:], 0])]  # equal scores go together
        return float(kept.min(initial=NOTHING))


def answers_for(error: float, errors: int = 0) -> int:
    """The fewest answers that can guarantee `error`, if so many of them show an error."""
    return int(scipy.stats.nbinom.ppf(1 - RISK, errors + 1, error)) + errors + 1


def _tested(scores: Scores, is_wrong: NDArray[np.bool_], error: float) -> float:
    """Learn then Test (Angelopoulos et al. 2021): binomial tests of ever lower thresholds, until one fails.

    Their order depends on the scores alone. Each is the first that can bear one more error than the last.
    """
    ranked, passed = np.sort(scores)[::-1], NOTHING
    errors = FIRST_ERRORS if len(ranked) >= answers_for(error, FIRST_ERRORS) else 0
    while passed > EVERYTHING:
        size = answers_for(error, errors)
        threshold = ranked[size - 1] if size < len(ranked) else EVERYTHING
        accepted = scores >= threshold
        if scipy.stats.binom.cdf(is_wrong[accepted].sum(), accepted.sum(), error) > RISK:
            break
        passed, errors = float(threshold), errors + 1
    return passed


def _ranked(scores: Scores, is_wrong: NDArray[np.bool_], error: float) -> float:
    """For the answers of one class. A higher threshold never misses more, so one test serves for all of them."""
    bearable = int((scipy.stats.binom.cdf(np.arange(len(scores)), len(scores), error) <= RISK).sum()) - 1
    missed = np.sort(scores[is_wrong])[::-1]
    return EVERYTHING if len(missed) <= bearable else min(NOTHING, float(missed[max(bearable, 0)]) + EVERYTHING)
