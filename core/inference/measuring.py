"""What randomly drawn answers say of a model: its accuracy, its verdict, and how reliable its labels really are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from acclimate.core.contract.result import Accuracy, AgainstBaseline, Measurement, Recalibration, Verdict
from acclimate.core.data.names import counted
from acclimate.core.inference.scoring import labelled_accuracy

SURE = 0.95  # a convention
"""The chance of being the better one from which a model is called so."""
SAME = 0.03  # a convention
"""Two models that differ on no more than this share of the images count as the same."""
SLOPE_SPREAD, INTERCEPT_SPREAD = 2, 1.5  # chosen on the field shifts, where a job in doubt needs a flat slope
"""How far a correction may be expected to lie from none: in the slope's logarithm, and in logits."""
_DRAWS = 20_000  # which give a chance to within half a point


class Claim(NamedTuple):
    """What a job said of itself without labels."""

    verdict: Verdict
    reason: str
    estimate: Accuracy


class Contest(NamedTuple):
    """Of the images that two models label differently, those with an answer."""

    won: int
    lost: int
    drawn: int
    """Neither model was right."""
    unanswered: int

    @classmethod
    def of(cls, ours: Sequence[object], theirs: Sequence[object], truth: Sequence[object], differing: int) -> "Contest":
        """The three run over randomly drawn images. In all, the models differ on `differing`."""
        disputed = [(a == true, b == true) for a, b, true in zip(ours, theirs, truth, strict=True) if a != b]
        won, lost = disputed.count((True, False)), disputed.count((False, True))
        return cls(won, lost, len(disputed) - won - lost, max(0, differing - len(disputed)))

    @property
    def chances(self) -> tuple[float, float]:
        """That the first model is right on more images than the second, and on fewer. The prior is Jeffreys's."""
        random = np.random.default_rng(0)
        rest = random.multinomial(self.unanswered, random.dirichlet(np.add(self[:3], 0.5), _DRAWS))
        lead = self.won - self.lost + rest[:, 0] - rest[:, 1]
        return float(np.mean(lead > 0)), float(np.mean(lead < 0))


def measure(
    labels: Sequence[object], unadapted: Sequence[object], truth: Sequence[object], changed: int, of: int, claim: Claim
) -> Measurement:
    """The first three run over randomly drawn images. Adaptation `changed` so many labels `of` the target's."""
    right, before = (sum(a == b for a, b in zip(each, truth, strict=True)) for each in (labels, unadapted))
    accuracy, contest = labelled_accuracy(right, len(truth)), Contest.of(labels, unadapted, truth, changed)
    is_contrary = claim.verdict != "uncertain" and not accuracy.low <= claim.estimate.value <= accuracy.high
    better, worse = contest.chances
    found = f"On {counted(len(truth), 'measured image')}, adapting mended {contest.won} and spoilt {contest.lost}"
    verdict: Verdict
    if changed <= SAME * of:
        verdict, reason = (
            "unchanged",
            f"Adapting changed {changed / of:.0%} of the labels, so the two models are about equal.",
        )
    elif max(better, worse) >= SURE:
        verdict, reason = "improved" if better > worse else "worse", f"{found}."
    elif not contest.unanswered:
        verdict, reason = "unchanged", f"{found}."
    elif is_contrary or claim.verdict == "uncertain" or (claim.verdict, worse > better) == ("improved", True):
        verdict, reason = "uncertain", f"{found}. It takes more answers to tell which model is the better."
    else:
        verdict, reason = claim.verdict, f"{claim.reason} {found}, too few to confirm that."
    return Measurement(
        images=len(truth),
        accuracy=accuracy,
        source_only_accuracy=before / len(truth),
        verdict=verdict,
        verdict_reason=reason,
        contradicts_estimate=is_contrary,
    )


def against_baseline(
    labels: Sequence[object],
    baseline: Sequence[object],
    truth: Sequence[object],
    differing: int,
    names: tuple[str, str] = ("the new model", "yours"),
) -> AgainstBaseline:
    """The first three run over randomly drawn images. In all, the two models differ on `differing`."""
    contest = Contest.of(labels, baseline, truth, differing)
    better, worse = contest.chances
    found = f"On {counted(len(truth), 'measured image')}, only {names[0]} is right on {contest.won}, "
    found += f"and only {names[1]} on {contest.lost}."
    verdict: Verdict = "improved" if better >= SURE else "worse" if worse >= SURE else "unchanged"
    if verdict == "unchanged" and contest.unanswered:
        verdict, found = "uncertain", f"{found} It takes more answers to tell which is the better."
    right = sum(label == true for label, true in zip(baseline, truth, strict=True))
    return AgainstBaseline(verdict=verdict, verdict_reason=found, accuracy=right / len(truth))


def fit_correction(reliability: Sequence[float], right: Sequence[bool]) -> Recalibration:
    """Platt's scaling, held towards no change, since there are few answers."""
    logits, signs = scipy.special.logit(np.clip(reliability, 0.001, 0.999)), np.where(right, 1, -1)

    def loss(values: Sequence[float]) -> float:
        prior = (values[0] / SLOPE_SPREAD) ** 2 + (values[1] / INTERCEPT_SPREAD) ** 2
        return float(prior / 2 - scipy.special.log_expit(signs * (np.exp(values[0]) * logits + values[1])).sum())

    log_slope, intercept = scipy.optimize.minimize(loss, [0, 0], bounds=[(-2, 2), (-8, 8)]).x
    return Recalibration(slope=np.exp(log_slope), intercept=intercept)
