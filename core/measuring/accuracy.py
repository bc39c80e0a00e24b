"""What test images say of a model: its accuracy, each class's scores, and whether it beats another model."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from acclimate.core.arrays import Integers
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import AgainstBaseline, Cell, ClassMeasure, Measurement, Scores, Verdict
from acclimate.core.data.names import counted
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.measuring.sampling import UNANSWERED

LEAST_IMAGES = 10  # with fewer, even a perfect score may mean two thirds
WRONG_WINNER = 0.05  # a convention
"""The chance that a winner is ever named between two equal models, however often a user looks."""
SAME = 0.03  # a convention
"""Two models that differ on no more than this share of the images count as the same."""


class Claim(NamedTuple):
    """A claim is what is said of a model without test images."""

    verdict: Verdict
    reason: str
    estimate: Accuracy | None


class Contest(NamedTuple):
    """Count the test images that only the first of two models gets right, and those that only the second does."""

    won: int
    lost: int

    @classmethod
    def of(cls, ours: Integers, theirs: Integers, truths: Integers) -> "Contest":
        first, second = ours == truths, theirs == truths
        return cls(int(np.sum(first & ~second)), int(np.sum(second & ~first)))

    @property
    def confidence(self) -> float:
        """Return 1 less the p-value of "they are equal", by a likelihood ratio that is valid at any stop (Ville)."""
        ratio = (self.won + self.lost) * math.log(2) + betaln(self.won + 0.5, self.lost + 0.5) - betaln(0.5, 0.5)
        return 1 - math.exp(-max(ratio, 0))

    @property
    def verdict(self) -> Verdict | None:
        """Return `improved` or `worse` for the first model, or None while the answers cannot tell."""
        return None if self.confidence < 1 - WRONG_WINNER else "improved" if self.won > self.lost else "worse"


def measure(
    labels: Integers, unadapted: Integers, truths: Integers, changed: float, claim: Claim, *, is_complete: bool
) -> Measurement | None:
    """Measure a model on test images, and compare it with the unadapted one. Return None if they are too few.

    The arrays run over the test images. `changed` is the share of the unadapted model's labels that the model changed.
    `unadapted` is `UNANSWERED` for a later image, and for all images of a model with no source.
    """
    if len(truths) < LEAST_IMAGES:
        return None
    accuracy, is_shared = labelled_accuracy(int(np.sum(labels == truths)), len(truths)), unadapted != UNANSWERED
    contest = Contest.of(labels[is_shared], unadapted[is_shared], truths[is_shared])
    estimate = None if claim.verdict == "uncertain" else claim.estimate
    is_contrary = bool(estimate and not accuracy.low <= estimate.value <= accuracy.high)
    found = f"On {counted(int(is_shared.sum()), 'test image')}, only this model is right on {contest.won}, "
    found += f"and only the unadapted one on {contest.lost}."
    verdict: Verdict
    if not is_shared.any():
        verdict, reason = "uncertain", "No unadapted model has labelled these images, so there is none to compare with."
    elif contest.verdict:
        verdict, reason = contest.verdict, found
    elif changed <= SAME:
        verdict, reason = (
            "unchanged",
            f"Adapting changed {changed:.0%} of the labels, so the two models are about equal.",
        )
    elif is_contrary or claim.verdict == "uncertain" or (claim.verdict == "improved" and contest.lost > contest.won):
        verdict, reason = "uncertain", f"{found} {_undecided(is_complete)}"
    else:
        verdict, reason = claim.verdict, f"{claim.reason} {found} Those are too few to confirm it."
    return Measurement(
        images=len(truths),
        accuracy=accuracy,
        source_only_accuracy=np.mean(unadapted == truths) if is_shared.all() else None,
        verdict=verdict,
        verdict_reason=reason,
        contradicts_estimate=is_contrary,
    )


def compare(
    ours: Integers, theirs: Integers, truths: Integers, differing: float, names: tuple[str, str], *, is_complete: bool
) -> AgainstBaseline:
    """Give the first model's verdict against the second, which labels the share `differing` otherwise."""
    contest = Contest.of(ours, theirs, truths)
    found = f"On {counted(len(truths), 'test image')}, only {names[0]} is right on {contest.won}, "
    found += f"and only {names[1]} on {contest.lost}."
    verdict = contest.verdict or ("unchanged" if differing <= SAME else "uncertain")
    reason = f"{found} {_undecided(is_complete)}" if verdict == "uncertain" else found
    return AgainstBaseline(verdict=verdict, verdict_reason=reason)


def _undecided(is_complete: bool) -> str:
    return f"It takes more {'images' if is_complete else 'answers'} to tell which model is the better."


def class_scores(names: Sequence[str], rows: Integers, labels: Integers, truths: Integers) -> Scores:
    """Give each class's recall and precision, and list the images behind them by their `rows`."""

    def share(number: int, among: Integers) -> Accuracy | None:
        total = int(np.sum(among == number))
        return labelled_accuracy(int(np.sum((labels == number) & (truths == number))), total) if total else None

    cells = [
        Cell(
            answer=names[truth] if truth >= 0 else None,
            label=names[label],
            positions=sorted(rows[(truths == truth) & (labels == label)].tolist()),
        )
        for truth, label in sorted(set(zip(truths.tolist(), labels.tolist(), strict=True)))
    ]
    return Scores(
        classes=[
            ClassMeasure(name=name, images=np.sum(truths == at), recall=share(at, truths), precision=share(at, labels))
            for at, name in enumerate(names)
            if at in truths or at in labels
        ],
        confusion=sorted(cells, key=lambda cell: -len(cell.positions)),
    )


def share_differing(labels: Integers, others: Integers) -> float:
    """Return the share of the labels that differ.

    Its mean over the classes of `others` is taken if that is larger, so that a rare class counts too.
    """
    differs, counts = labels != others, np.bincount(others)
    by_class = np.bincount(others, differs)[counts > 0] / counts[counts > 0]
    return float(max(differs.mean(), by_class.mean()))
