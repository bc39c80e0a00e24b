"""The model as it is now: a pure, quick function of the evidence, the classes and the answers.

A version is a draft that was saved.
"""

import hashlib
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.answers import Answer, Standing, standing
from acclimate.core.contract.classes import Classes, names_of, numbers_of
from acclimate.core.contract.goals import Accuracy, Goal, Rule, Try
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.anchors import anchored
from acclimate.core.learning.evidence import ABSENT, Evidence
from acclimate.core.learning.head import Decisions, Examples, Fit, Head, fit_head, margins, probabilities
from acclimate.core.learning.ladder import Rung, choose
from acclimate.core.learning.neighbours import class_means
from acclimate.core.learning.network import Network
from acclimate.core.measuring import reliability
from acclimate.core.measuring.checking import Outcome, ScoredQueue, accepts, check_error, check_recall, risk_of
from acclimate.core.measuring.reliability import Calibration
from acclimate.core.measuring.sampling import NONE, UNANSWERED, Queue

POOL = 4000
"""A share of the target is counted on so many of its images."""
COMPARED = 2000
"""Networks are compared on so many."""
_AT_ONCE = 50_000


class Answered(NamedTuple):
    """Hold the answers that stand, in the order of the images' hashes. Files with the same bytes have a row each."""

    rows: Integers
    truths: Integers
    """A class's number, or `NONE`."""
    teaches: Flags
    is_random: Flags
    released: Flags
    is_picked: Flags
    times: Floats
    """Of each image's first answer."""

    @classmethod
    def of(cls, evidence: Evidence, classes: Classes, answers: Mapping[str, Standing]) -> "Answered":
        """Find the answers' rows. One that names another model's class counts as an error, and teaches nothing."""
        numbers = numbers_of(classes)
        found = [(row, answers[key]) for key, rows in evidence.rows(sorted(answers)).items() for row in rows.tolist()]
        return cls(
            np.array([row for row, _ in found], int),
            np.array([numbers.get(each.label or "", NONE) for _, each in found], int),
            np.array([each.teaches and (each.label is None or each.label in numbers) for _, each in found], bool),
            np.array([each.is_random for _, each in found], bool),
            np.array([each.released for _, each in found], bool),
            np.array([each.is_picked for _, each in found], bool),
            np.array([each.first_at.timestamp() for _, each in found]),
        )


class Labels(NamedTuple):
    """Hold what is shown of each image: its answer if it has one, and otherwise what `model.onnx` gives it."""

    labels: Integers
    confidence: Floats
    reliability: Floats
    unknown: Flags
    accept: Flags
    answered: Flags


@dataclass(frozen=True)
class Draft:
    evidence: Evidence
    classes: Classes
    head: Head
    answers: Mapping[str, Standing]
    goal: Goal | None = None
    tries: Sequence[Try] = ()
    saved: tuple[Calibration, Rule | None] | None = None
    """A version keeps the calibration and the rule that it was saved with."""
    lapsed: Sequence[str] = ()
    """The images whose "none of these" was given before the newest class was added. They are asked again first."""
    since: int | None = None
    """The first arrival whose test images count. By default, only those that stand for today's images do."""
    milliseconds: float | None = None
    """The time for an image that its user wishes for."""
    is_old: ClassVar[bool] = False
    """Whether an earlier release made it. Its labels and files are then stored, and not made from its head."""

    def revisited(self, answers: Sequence[Answer], goal: Goal | None = None, tries: Sequence[Try] = ()) -> "Draft":
        """Return the same head, as later answers measure it and under another goal."""
        return replace(self, answers=standing(answers, self.classes), goal=goal, tries=tries, saved=None)

    def checked(self, goal: Goal) -> "Draft":
        """Return the same head under `goal`, with one more try unless it has had that one.

        Test answers may have led the user to wish for this network, so the usual one then counts as tried before it.
        """
        if self.evidence.has_drifted:
            raise AcclimateError("images_drifted", "Later images have drifted. Adapt the model again, then check it.")
        attempt = Try.of(self.head.key, goal)
        is_picked = self.milliseconds and attempt not in self.tries and (self.queue.truths != UNANSWERED).any()
        passed_over = [Try.of(choose(self.ladder).head.key, goal)] if is_picked else []
        tries = list(dict.fromkeys([*self.tries, *passed_over, attempt]))
        return replace(self, goal=goal, tries=tries, saved=None)

    @property
    def names(self) -> list[str]:
        return names_of(self.classes)

    @cached_property
    def ladder(self) -> list[Rung]:
        """Return each of the job's networks as the answers teach it. The draft's own network keeps the draft's head."""
        networks, number = self.evidence.facts.networks, self.head.network
        if not networks[1:]:
            return [Rung(self.head, networks[0], 0, np.zeros(1, int))]
        rungs = _rungs(self.evidence, self.classes, self.answers)
        if rungs[number].head.key != self.head.key:  # It is a version that has had later answers.
            labels = Decisions.of(self.unseen_scores(self.evidence.sample[:COMPARED])).labels
            rungs[number] = rungs[number]._replace(head=self.head, labels=labels)
        return rungs

    def on(self, rung: Rung) -> "Draft":
        """Return the same model on one network of its ladder. Another network has proved nothing yet."""
        return self if rung.head.network == self.head.network else replace(self, head=rung.head, saved=None)

    @cached_property
    def answered(self) -> Answered:
        return Answered.of(self.evidence, self.classes, self.answers)

    def scores(self, rows: Integers | slice) -> Floats:
        """Return the head's scores `[N, C + 1]` for `rows`, as `model.onnx` computes them."""
        return np.asarray(self.evidence.network(self.head.network).features[rows] @ self.head.weights)

    def untaught_scores(self, rows: Integers) -> Floats:
        """Return the scores that those images would get without their own answers and their near-duplicates'."""
        scores, groups = self.scores(rows), self.evidence.groups[rows]
        is_taught = np.isin(groups, self.head.taught_groups)
        scores[is_taught] += self.head.untaught[self.head.taught_groups.searchsorted(groups[is_taught])]
        return scores

    def unseen_scores(self, rows: Integers) -> Floats:
        """Return the scores that `rows` would get as later images. A test image's scores stay as they are."""
        scores, places = self.untaught_scores(rows), self.evidence.places[rows]
        is_fitted = (places != ABSENT) & ~np.isin(self.evidence.groups[rows], self.head.taught_groups)
        unseen = self.evidence.network(self.head.network).unseen[places[is_fitted]]
        scores[is_fitted] += unseen @ class_map(self.evidence, self.classes)
        return scores

    @cached_property
    def queue(self) -> Queue:
        """Return the images that measure the model. Each group of near-duplicates counts once."""
        evidence, answered = self.evidence, self.answered
        drawn = answered.rows[answered.is_random | _left_out_by_teaching(answered, evidence.is_test)]
        drawn = drawn[~evidence.is_trained[drawn] & evidence.is_fair[drawn]]
        drawn = drawn[np.sort(np.unique(evidence.groups[drawn], return_index=True)[1])]
        by_group = dict(zip(evidence.groups[drawn].tolist(), drawn.tolist(), strict=True))
        is_released = np.isin(evidence.groups[evidence.tests], evidence.groups[answered.rows[answered.released]])
        tests = evidence.tests[~is_released & ~evidence.is_trained[evidence.tests]]
        rows = [
            by_group.pop(group, row) for row, group in zip(tests.tolist(), evidence.groups[tests].tolist(), strict=True)
        ]
        since = evidence.current_from if self.since is None else self.since
        rows = [row for row in (*rows, *by_group.values()) if evidence.arrivals[row] >= since]
        truths = dict(zip(answered.rows.tolist(), answered.truths.tolist(), strict=True))
        stood = np.array([truths.get(row, UNANSWERED) for row in rows], int)
        return Queue(np.array(rows, int), stood, np.isin(rows, drawn), evidence.arrivals[rows])

    @cached_property
    def held_out(self) -> tuple[Integers, Integers]:
        """Return the calibrating rows and their answers: those since the last drift that teach or count as tests."""
        answered, queue = self.answered, self.queue
        counted = queue.counted()
        is_recent = self.evidence.arrivals[answered.rows] >= self.evidence.period
        taught = answered.teaches & ~self.evidence.is_trained[answered.rows] & is_recent
        rows = np.r_[queue.rows[counted], answered.rows[taught]]
        once = np.unique(self.evidence.groups[rows], return_index=True)[1]
        return rows[once], np.r_[queue.truths[counted], answered.truths[taught]][once]

    @property
    def is_calibrated(self) -> bool:
        """Say whether the reliabilities are probabilities. Otherwise they only rank the images."""
        return self._estimate is not None or len(self.held_out[0]) >= reliability.LEAST_ANSWERS

    @property
    def _estimate(self) -> Accuracy | None:
        report = self.evidence.facts.report
        return None if report.verdict == "uncertain" or self.evidence.has_drifted else report.estimated_accuracy

    @cached_property
    def calibration(self) -> Calibration:
        if self.saved:
            return self.saved[0]
        rows, truths = self.held_out
        if self._estimate:
            leads = Decisions.of(self.scores(self.evidence.sample[:POOL])).leads
            prior = reliability.from_estimate(leads, self._estimate.value)
        elif np.isin(self.evidence.groups[rows], self.head.taught_groups).sum() >= reliability.LEAST_ANSWERS:
            prior = reliability.USUAL
        else:
            prior = reliability.UNTAUGHT if len(rows) >= reliability.LEAST_ANSWERS else reliability.IN_DOUBT
        if len(rows) < reliability.LEAST_ANSWERS:
            return prior
        reading = Decisions.of(self.untaught_scores(rows))
        return reliability.from_answers(reading.leads, reading.labels == truths, prior)

    @property
    def goal_class(self) -> int | None:
        return numbers_of(self.classes).get(self.goal.class_id or "") if self.goal else None

    @cached_property
    def check(self) -> Outcome | None:
        """Return how the goal stands on the test images. Until this head has had its try, nothing is proved."""
        return self.check_with(0)

    def check_with(self, deviations: Floats | float) -> Outcome | None:
        """Check a file whose scores for the images of the queue differ from the head's by `deviations`."""
        if not (goal := self.goal):
            return None
        attempt, number = Try.of(self.head.key, goal), self.goal_class
        if attempt not in self.tries or not len(self.queue.rows):
            name = None if number is None else self.names[number]
            rule = Rule(
                error=goal.error, class_name=name, state="too_few_images" if attempt in self.tries else "unchecked"
            )
            return Outcome(rule, np.zeros(0, int), np.zeros(0, int))
        own = self.unseen_scores(self.queue.rows)
        reading = Decisions.of(scores := own + deviations)
        chances = self.calibration.of(reading.leads)
        is_own = self.queue.rows < self.evidence.own
        trial = ScoredQueue(self.queue, reading.labels, margins(scores, number), chances, margins(own, number), is_own)
        if number is None:
            return check_error(trial, goal.error, risk_of(attempt, self.tries))
        earlier = [each for each in self.tries if each[:2] == attempt[:2] and (each.error or 1) < goal.error]
        proofs = [(each.error or 1, risk_of(each, self.tries)) for each in (attempt, *earlier)]
        return check_recall(trial, goal, number, self.names[number], proofs)

    @property
    def rule(self) -> Rule | None:
        return self.saved[1] if self.saved else self.check.rule if self.check else None

    def outputs(self, scores: Floats) -> Labels:
        """Return what `model.onnx` says of images with those scores."""
        reading, threshold = Decisions.of(scores), self.rule.threshold if self.rule else None
        accept = accepts(reading.labels, margins(scores, self.goal_class), threshold, self.goal_class)
        chances = probabilities(scores).max(1), self.calibration.of(np.where(reading.unknown, 0, reading.leads))
        confidence, reliable = (np.round(each.astype(float), 4) for each in chances)
        return Labels(reading.labels, confidence, reliable, reading.unknown, accept, np.zeros(len(scores), bool))

    @cached_property
    def labels(self) -> Labels:
        """Return the labels of the whole target. A person's answer wins over the model's label."""
        parts = [self.outputs(self.scores(slice(at, at + _AT_ONCE))) for at in range(0, len(self.evidence), _AT_ONCE)]
        return with_answers(Labels._make(map(np.concatenate, zip(*parts, strict=True))), self.answered)


def learn(
    evidence: Evidence,
    classes: Classes,
    answers: Sequence[Answer],
    goal: Goal | None = None,
    tries: Sequence[Try] = (),
    milliseconds: float | None = None,
) -> Draft:
    """Fit the heads to `answers`, oldest first, and return the draft. Only answers that teach change a weight."""
    stood = standing(answers, classes)
    head = choose(_rungs(evidence, classes, stood), milliseconds).head
    lapsed = list(dict.fromkeys(each.sha256 for each in answers if each.label is None and each.sha256 not in stood))
    return Draft(evidence, classes, head, stood, goal, tries, lapsed=lapsed, milliseconds=milliseconds)


def _rungs(evidence: Evidence, classes: Classes, answers: Mapping[str, Standing]) -> list[Rung]:
    answered, mapping = Answered.of(evidence, classes, answers), class_map(evidence, classes)
    rows, truths = answered.rows[answered.teaches], answered.truths[answered.teaches]
    is_picked = answered.is_picked[answered.teaches]
    inputs = evidence.facts.id, [each.ids for each in classes], rows.tolist(), truths.tolist(), is_picked.tolist()
    groups, members = np.unique(evidence.groups[rows], return_inverse=True)
    examples, compared = Examples(rows, truths, members), evidence.sample[:COMPARED]
    networks = list(map(evidence.network, range(len(evidence.facts.networks))))
    if len(rows):
        pool, report = evidence.sample[:POOL], evidence.facts.report
        has_opinion = report.has_source or bool(report.candidates)
        pool = pool[~evidence.is_test[pool] & ~np.isin(evidence.groups[pool], groups) & has_opinion]
        examples = anchored(examples, is_picked, networks[0].features, networks[0].prior @ mapping, pool)

    def rung(number: int, network: Network) -> Rung:
        prior = network.prior @ mapping
        fit = fit_head(network, prior, examples) if len(rows) else Fit(prior, prior[:0], 0)
        untaught = class_means(fit.untaught[: len(rows)], members, len(groups)) if len(rows) else fit.untaught
        key = hashlib.sha256(repr((inputs, evidence.period, number)).encode()).hexdigest()[:32]
        labels = np.zeros(1, int)  # A network alone is compared with none.
        if networks[1:]:
            unseen = network.unseen[evidence.places[compared]] @ mapping
            labels = Decisions.of(network.features[compared] @ fit.weights + unseen).labels
        loss = fit.loss if len(groups) >= reliability.LEAST_ANSWERS else 0
        return Rung(Head(key, number, fit.weights, groups, untaught), evidence.facts.networks[number], loss, labels)

    with ThreadPoolExecutor() as threads:
        return list(threads.map(rung, range(len(networks)), networks))


def with_answers(labels: Labels, answered: Answered) -> Labels:
    """Put answers in place of the model's labels. "None of these" keeps the label, and marks the image unknown."""
    shown, rows, has_class = Labels._make(each.copy() for each in labels), answered.rows, answered.truths != NONE
    shown.labels[rows[has_class]] = answered.truths[has_class]
    shown.confidence[rows] = shown.reliability[rows] = shown.accept[rows] = has_class
    shown.unknown[rows], shown.answered[rows] = ~has_class, True
    return shown


def class_map(evidence: Evidence, classes: Classes) -> Floats:
    """Return the matrix `[source classes + 1, C + 1]` that maps the job's scores to the model's classes.

    The last row and column are for "none of these".
    """
    numbers = numbers_of(classes)
    columns = [*(numbers[each.name] for each in evidence.facts.report.classes), len(classes)]
    return np.eye(len(classes) + 1, dtype=np.float32)[columns]


def _left_out_by_teaching(answered: Answered, is_test: Flags) -> Flags:
    """Mark the answers that teach which must also count as random, to keep a user's own random table fair.

    That table may have been drawn from the images with no answer yet, and so lack the hardest. As many of those are put
    back as a sample of its size would have held.
    """
    drawn = answered.is_random & ~is_test[answered.rows]
    earlier = answered.teaches & ~answered.released & (answered.times < answered.times[drawn].max(initial=-np.inf))
    share = np.sum(drawn & ~earlier) / max(np.sum(~is_test) - np.sum(earlier & ~is_test[answered.rows]), 1)
    lacking, absent = round(share * earlier.sum()) - np.sum(earlier & answered.is_random), earlier & ~answered.is_random
    return np.asarray(absent & (np.cumsum(absent) <= lacking))
