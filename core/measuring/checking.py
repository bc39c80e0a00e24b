"""Proving a goal on test images, in a way that holds whenever the user stops.

Each claim has a likelihood ratio against "the error is too high". By Ville's inequality, that ever reaches 1/risk with
a chance of at most the risk (Waudby-Smith and Ramdas 2024). The thresholds of a check, and the tries of a model, divide
one risk among them, so a user may also look after every answer, move the goal, teach, and try again.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import xlogy

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.goals import Goal, Rule, Try
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.measuring.sampling import UNANSWERED, Queue

RISK, FIRST_RISK = 0.1, 0.07
"""The chance that any guarantee of a model is false, and the part of it that its first try gets."""
RATES, RATE_WEIGHTS = np.array([0, 0.2, 0.45, 0.7]), np.array([0.45, 0.3, 0.2, 0.05])
"""The true errors that the ratio bets on, as fractions of the allowed one."""
SHARES = {1.0: 0.4, 0.85: 0.35, 0.55: 0.25}  # on the whole field shifts, two or five of them prove less
"""The shares of the images that a model may accept, each with its part of the risk."""
PRIOR_ANSWERS = 20
"""In guessing how a check will go, the reliabilities count as much as so many answers."""
PATIENCE = 12
"""A check aims at a share that takes at most so many times 1/error answers, if there is one."""
_CLEARANCE = 1e-3
"""It keeps a threshold off a test image's own margin, where rounding would decide."""
_ERRORS = np.arange(1, 200) / 200


class ScoredQueue(NamedTuple):
    """Hold what a model says of the images of a `Queue`, each as if it were a later image."""

    queue: Queue
    labels: Integers
    margins: Floats
    """The lead over the runner-up or, under a goal for a class, over that class. It is −1 for an unknown image."""
    reliability: Floats
    asked_by: Floats
    """The margins by which test images were asked. They differ from `margins` in a file of lower precision."""
    sets_thresholds: Flags | bool = True
    """Images that have joined since the job do not, or each arrival would bring other thresholds to try."""


class Outcome(NamedTuple):
    rule: Rule
    counted: Integers
    """The rows of the answered images behind the rule."""
    waiting: Integers
    """The rows to answer next, in order."""


def risk_of(attempt: Try, tries: Sequence[Try]) -> float:
    """Return a try's risk. Later tries share what the first leaves: 1/2, 1/6, 1/12 and so on. A new one is last."""
    number = tries.index(attempt) if attempt in tries else len(tries)
    return (RISK - FIRST_RISK) / (number * (number + 1)) if number else FIRST_RISK


def proves(answers: ArrayLike, errors: ArrayLike, allowed: ArrayLike, risk: float) -> Flags:
    """Say whether so few errors among so many answers prove a rate of at most `allowed`. The arguments broadcast."""
    n, k, limit = (np.asarray(each, float)[..., None] for each in (answers, errors, allowed))
    logs = xlogy(k, RATES) + (n - k) * np.log((1 - RATES * limit) / (1 - limit))
    return np.asarray(np.exp(np.minimum(logs, 100)) @ RATE_WEIGHTS >= 1 / risk)


def check_error(trial: ScoredQueue, error: float, risk: float) -> Outcome:
    """Check an error goal, and accept the largest of `SHARES` in which the answers prove `error`."""
    queue = trial.queue
    levels = [_Level.of(trial, _threshold(trial, share), error, risk * part) for share, part in SHARES.items()]
    best = next((at for at, each in enumerate(levels) if each.is_proved), len(levels))
    hopeful = [each for each in levels[:best] if each.needed <= len(queue.waiting(each.bears))]
    patient = [each for each in hopeful if each.counted.sum() + each.needed <= PATIENCE / error]
    aim = patient[0] if patient else min(hopeful, key=lambda each: each.needed, default=None)
    shown = levels[best] if (is_proved := best < len(levels)) else aim or levels[0]
    is_possible = any(proves(each.bears.sum(), 0, error, each.risk) for each in levels)
    rule = Rule(
        error=error,
        class_name=None,
        threshold=shown.threshold if is_proved else None,
        accepted=shown.bears.mean() if is_proved else 0,
        is_guaranteed=is_proved,
        answers=shown.counted.sum(),
        more_answers=aim.needed if aim else 0 if is_proved else _lacking(shown.counted.sum(), error, shown.risk),
        state="proved" if is_proved else "checking" if aim else "out_of_reach" if is_possible else "too_few_images",
        proved_error=None if is_proved else min(filter(None, (each.proved_error for each in levels)), default=None),
    )
    return Outcome(rule, queue.rows[shown.counted], queue.waiting((aim or levels[0]).bears))


def check_recall(
    trial: ScoredQueue, goal: Goal, number: int, name: str, proofs: Sequence[tuple[float, float]]
) -> Outcome:
    """Check a recall goal: accept another label only from a lead at which few enough of class `number` are missed.

    A higher threshold never misses more, so one ratio serves for all thresholds. `proofs` are pairs of an error and
    its risk: first the goal's, and then those of earlier tries with less error.
    """
    queue, counted, risk = trial.queue, trial.queue.counted(), proofs[0][1]
    members = counted & (queue.truths == number)
    missed = np.sort(trial.margins[members & (trial.labels != number) & (trial.margins >= 0)])[::-1]
    bearable = max(int(proves(members.sum(), np.arange(members.sum()), *proof).sum()) for proof in proofs) - 1
    threshold = None if bearable < 0 else float(missed[bearable]) + _CLEARANCE if bearable < len(missed) else 0.0
    accepted = accepts(trial.labels, trial.margins, threshold, number)
    flagged = (~accepted | (trial.labels == number))[counted & ~members]
    lacking, is_open = _lacking(members.sum(), goal.error, risk), queue.truths == UNANSWERED
    share = (members.sum() + PRIOR_ANSWERS * np.mean(trial.labels == number) + 0.5) / (
        counted.sum() + PRIOR_ANSWERS + 1
    )
    is_proved, provable = threshold is not None, _ERRORS[proves(members.sum(), 0, _ERRORS, risk)]
    rule = Rule(
        error=goal.error,
        class_name=name,
        threshold=threshold,
        accepted=accepted.mean() if is_proved else 0,
        is_guaranteed=is_proved,
        answers=counted.sum(),
        more_answers=0 if is_proved else np.ceil(lacking / share),
        state="proved" if is_proved else "checking" if lacking <= share * is_open.sum() else "too_few_images",
        proved_error=None if is_proved or not len(provable) else provable[0],
        false_alarms=labelled_accuracy(int(flagged.sum()), len(flagged)) if is_proved and len(flagged) else None,
    )
    return Outcome(rule, queue.rows[counted], queue.waiting())


def accepts(labels: Integers, margins: Floats, threshold: float | None, number: int | None) -> Flags:
    """Say which labels are accepted. A label of the goal's class `number` misses nothing, so any lead will do."""
    if threshold is None:
        return np.zeros(len(labels), bool)
    return np.asarray(margins >= np.where(labels == number, 0, threshold))


class _Level(NamedTuple):
    """Hold how a check stands at one threshold."""

    threshold: float
    risk: float
    bears: Flags
    counted: Flags
    is_proved: bool
    needed: float
    """The further answers that would prove it if errors came at their likely rate. It may be infinite."""
    proved_error: float | None

    @classmethod
    def of(cls, trial: ScoredQueue, threshold: float, error: float, risk: float) -> "_Level":
        bears = trial.margins >= threshold
        counted = trial.queue.counted(bears)
        answers, errors = counted.sum(), np.sum(counted & (trial.labels != trial.queue.truths))
        expected = 1 - trial.reliability[bears].mean() if bears.any() else 1
        rate, more = (errors + PRIOR_ANSWERS * expected) / (answers + PRIOR_ANSWERS), np.arange(1, bears.sum() + 1)
        enough = more[proves(answers + more, errors + np.floor(rate * more), error, risk)]
        provable = _ERRORS[proves(answers, errors, _ERRORS, risk)]
        return cls(
            threshold,
            risk,
            bears,
            counted,
            bool(proves(answers, errors, error, risk)),
            enough[0] if len(enough) else np.inf,
            provable[0] if len(provable) else None,
        )


def _threshold(trial: ScoredQueue, share: float) -> float:
    """Return the threshold that accepts about `share` of the images.

    It depends on no answer, and lets in no image that was passed over in asking.
    """
    if share == 1 or not (is_known := (trial.asked_by >= 0) & trial.sets_thresholds).any():
        return 0.0
    cut = np.quantile(trial.asked_by[is_known], 1 - share, method="midpoint")
    return float(max(cut, trial.margins[trial.asked_by < cut].max(initial=0))) + _CLEARANCE


def _lacking(answers: int, error: float, risk: float) -> int:
    """Return how many answers are missing from the fewest that can prove `error`."""
    enough = int(min(np.log(risk * RATE_WEIGHTS[0]) / np.log1p(-error), 1e12)) + 1
    return max(1, bisect_left(range(enough), True, key=lambda n: bool(proves(n, 0, error, risk))) - int(answers))
