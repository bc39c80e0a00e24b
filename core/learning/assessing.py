"""What may be said of a draft or a version. Every page, route, command and file takes its figures from here."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from acclimate.core.arrays import Flags, Integers
from acclimate.core.contract.answers import Standing
from acclimate.core.contract.classes import numbers_of
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.methods import SOURCE_ONLY
from acclimate.core.contract.result import (
    BASELINE,
    AgainstBaseline,
    ClassShare,
    Evaluation,
    Exported,
    JobWarning,
    Measurement,
    Report,
    Scores,
)
from acclimate.core.data.names import counted
from acclimate.core.learning.draft import POOL, Draft, class_map
from acclimate.core.learning.head import Decisions
from acclimate.core.learning.ladder import best_of, choose, is_in_time
from acclimate.core.learning.predictions import selected
from acclimate.core.learning.questions import paired_labels
from acclimate.core.measuring.accuracy import LEAST_IMAGES, SAME, Claim, Contest, class_scores, compare, measure
from acclimate.core.measuring.sampling import UNANSWERED
from acclimate.core.measuring.warnings import OF_LABELS, WEAKENS_EVIDENCE, class_warnings

_DRIFTED = JobWarning(
    code="images_drifted",
    message="Later images have drifted from those that the model was adapted to. No earlier accuracy or guarantee "
    "holds for them. Adapt again.",
)
_TOO_SLOW = JobWarning(
    code="too_slow", message="No network is as fast as the limit that you set, so the model has the fastest."
)


class Tested(NamedTuple):
    """Hold the answered test images that count, with the label that the model gives each without its answer."""

    rows: Integers
    labels: Integers
    truths: Integers

    @classmethod
    def of(cls, draft: Draft) -> "Tested":
        queue, is_counted = draft.queue, draft.queue.counted()
        rows = queue.rows[is_counted]
        return cls(rows, Decisions.of(draft.untaught_scores(rows)).labels, queue.truths[is_counted])


class Paired(NamedTuple):
    """Hold two models' labels for the answered test images that both have, from all arrivals."""

    rows: Integers
    ours: Integers
    theirs: Integers
    truths: Integers
    decides: Flags
    """Those that count when the two are compared. Where they differ, images may be answered ahead of the others."""
    is_fair: Flags
    """Those that are a random sample, and so give each model's accuracy."""
    names: list[str]
    """The first model's classes, and then those that only the second has."""
    differing: int
    waiting: int
    shared: int
    """Of all test images that both have: those that they label differently, those of them with no answer, and all."""

    @classmethod
    def of(cls, draft: Draft, other: Draft) -> "Paired":
        known = numbers_of(draft.classes)
        draft = replace(draft, since=0, classes=[*draft.classes, *(c for c in other.classes if c.id not in known)])
        queue, (ours, theirs) = draft.queue, paired_labels(draft, other)
        is_shared = theirs != UNANSWERED
        differs, is_fair = is_shared & (ours != theirs), queue.counted(is_shared)
        columns = queue.rows, ours, theirs, queue.truths, queue.counted(differs) | (is_fair & ~differs), is_fair
        counts = int(differs.sum()), len(queue.waiting(differs)), int(is_shared.sum())
        return cls._make([*(each[is_shared & (queue.truths != UNANSWERED)] for each in columns), draft.names, *counts])


class NetworkFigures(BaseModel):
    """These figures describe one network that a model can export, as the model's answers have taught it."""

    exported: Exported
    size: int
    milliseconds: float | None
    agreement: float
    """The share of the images on which it gives the best network's label."""
    accuracy: Accuracy | None
    """It is None until enough test images have an answer."""
    is_best: bool
    is_chosen: bool


class Contrast(NamedTuple):
    """Hold the comparison of two models on the test images that they label differently."""

    against: AgainstBaseline
    """The first one's verdict against the second."""
    contest: Contest
    answered: int
    differing: int


def measurement(draft: Draft) -> Measurement | None:
    """Measure the draft on its test images, or return None until enough of them have an answer."""
    (rows, labels, truths), is_complete = Tested.of(draft), not len(draft.queue.waiting())
    unadapted = _votes(draft, SOURCE_ONLY, rows)
    found = measure(labels, unadapted, truths, _differing(draft, SOURCE_ONLY), claim(draft), is_complete=is_complete)
    if found and BASELINE in draft.evidence.votes:
        theirs, names = _votes(draft, BASELINE, rows), ("the new model", "yours")
        has = theirs != UNANSWERED
        shared = labels[has], theirs[has], truths[has]
        found.baseline = compare(*shared, _differing(draft, BASELINE), names, is_complete=is_complete)
        found.baseline.accuracy = None if UNANSWERED in theirs else float(np.mean(theirs == truths))
    return found


def scores(draft: Draft) -> Scores:
    return class_scores(draft.names, *Tested.of(draft))


def networks(draft: Draft) -> list[NetworkFigures]:
    """Return the figures of each network that the draft can export, the cheapest first."""
    best = best_of(draft.ladder)
    return [
        NetworkFigures(
            **{key: getattr(rung.facts, key) for key in ("exported", "size", "milliseconds")},
            agreement=np.mean(rung.labels == best.labels),
            accuracy=(measured := measurement(draft.on(rung))) and measured.accuracy,
            is_best=rung is best,
            is_chosen=rung.head.network == draft.head.network,
        )
        for rung in sorted(draft.ladder, key=lambda each: each.facts.size)
    ]


def claim(draft: Draft) -> Claim:
    """Return the job's label-free verdict and estimate, which hold only while answers have changed few labels."""
    report = draft.evidence.facts.report
    if _is_as_judged(draft) or not report.estimated_accuracy:
        return Claim(report.verdict, report.verdict_reason, report.estimated_accuracy)
    unknown = report.estimated_accuracy.model_copy(update={"low": 0, "high": 1})
    return Claim("uncertain", "The model has changed since it was adapted. Check it to learn its accuracy.", unknown)


def contrast(draft: Draft, other: Draft) -> Contrast:
    """Compare two models by the answers that `draft` has."""
    pair = Paired.of(draft, other)
    ours, theirs, truths = (each[pair.decides] for each in (pair.ours, pair.theirs, pair.truths))
    share = pair.differing / pair.shared if pair.shared else 1
    against = compare(ours, theirs, truths, share, ("the first", "the second"), is_complete=not pair.waiting)
    against.accuracy = float(np.mean((pair.theirs == pair.truths)[pair.is_fair])) if pair.is_fair.any() else None
    return Contrast(against, Contest.of(ours, theirs, truths), int(np.sum(ours != theirs)), pair.differing)


def contradicting(version: Draft, now: Draft) -> list[int]:
    """Return the rows that a saved version accepts, and to which an answer has since given another label."""
    numbers, labels, answers = numbers_of(version.classes), version.labels, _as_before_merging(version, now)
    return [
        int(rows[0])
        for sha256, rows in version.evidence.rows(answers).items()
        if labels.accept[rows[0]] and labels.labels[rows[0]] != numbers.get(answers[sha256].label or "")
    ]


def guarantee_holds(version: Draft, now: Draft) -> bool | None:
    """Say whether the answers of `now` still prove all that a saved version accepts, or None if it has no guarantee."""
    if not (version.rule and version.rule.state == "proved" and version.rule.threshold is not None):
        return None
    rule = replace(version, evidence=now.evidence, answers=_as_before_merging(version, now), saved=None).rule
    return bool(rule and rule.threshold is not None and rule.threshold <= version.rule.threshold)


def report(draft: Draft) -> Report:
    """Return the job's report, as the classes, the answers and the goal have changed it."""
    evidence, labels, said, measured = draft.evidence, draft.labels, claim(draft), measurement(draft)
    first, network = evidence.facts.report, evidence.facts.networks[draft.head.network]
    mapping = class_map(evidence, draft.classes)[:-1, :-1]
    source, unadapted = np.array([(c.source_images, c.source_only_images) for c in first.classes]).T @ mapping.astype(
        int
    )
    predicted = np.bincount(labels.labels, minlength=len(draft.classes))
    gone = {*OF_LABELS, *(WEAKENS_EVIDENCE if measured or len(draft.head.taught_groups) else ())}
    # Once answers have had their say, the labels are no longer adaptation's doing.
    is_own_doing = unadapted.any() and not evidence.facts.joined and len(draft.head.taught_groups) < LEAST_IMAGES
    before = unadapted if is_own_doing and not measured else predicted
    warnings = [
        *([_DRIFTED] if evidence.has_drifted else []),
        *([] if is_in_time(network, draft.milliseconds) else [_TOO_SLOW]),
        *(each for each in first.warnings if each.code not in gone),
        *_contradiction(said, measured),
        *class_warnings(draft.names, before, predicted, float(np.mean(labels.unknown & ~labels.answered))),
    ]
    is_as_judged = _is_as_judged(draft)
    changes = {
        "exported": network.exported,
        "backbone_licence": network.licence,
        "parity": network.parity,
        "classes": [
            ClassShare(name=name, source_images=counts[0], source_only_images=counts[1], predicted_images=counts[2])
            for name, *counts in zip(draft.names, source, unadapted, predicted, strict=True)
        ],
        "verdict": measured.verdict if measured else said.verdict,
        "verdict_reason": measured.verdict_reason if measured else said.reason,
        "estimated_accuracy": measured.accuracy if measured else said.estimate,
        "label_free_accuracy": said.estimate if measured else None,
        "baseline": measured.baseline if measured else first.baseline if is_as_judged else _unjudged(first),
        "sites": first.sites if is_as_judged else [],
        "rule": draft.rule,
        "taught": len(np.unique(evidence.hashes[draft.answered.rows[draft.answered.teaches]])),
        "warnings": warnings,
        "evaluation": measured and _evaluation(draft, measured),
    }
    return first.model_copy(update=changes)


def _as_before_merging(version: Draft, now: Draft) -> dict[str, Standing]:
    """Return the answers of `now`. One that only a later merge has changed keeps the label that `version` knew."""
    ids = {key: each.id for each in now.classes for key in each.ids}
    known = {sha256: each.label for sha256, each in version.answers.items() if each.label in ids}
    return {
        sha256: each._replace(label=label) if (label := known.get(sha256)) and ids[label] == each.label else each
        for sha256, each in now.answers.items()
    }


def _evaluation(draft: Draft, measured: Measurement) -> Evaluation:
    rows, labels, truths = Tested.of(draft)
    chosen = selected(draft, draft.outputs(draft.untaught_scores(rows)), rows)
    among = (labels == truths)[chosen == 1]
    return Evaluation(
        images=measured.images,
        accuracy=measured.accuracy,
        source_only_accuracy=measured.source_only_accuracy,
        selected_precision=among.mean() if len(among) else None,
        classes=scores(draft).classes,
    )


def _contradiction(said: Claim, measured: Measurement | None) -> Sequence[JobWarning]:
    if not (measured and measured.contradicts_estimate and said.estimate):
        return []
    message = f"Without answers the estimate was {said.estimate.value:.0%}, and "
    message += f"{counted(measured.images, 'test image')} measure {measured.accuracy.value:.0%}. Go by the measurement."
    return [JobWarning(code="estimate_contradicted", message=message)]


def _unjudged(first: Report) -> AgainstBaseline | None:
    reason = "Only test images can tell which of the two is the better."
    return first.baseline and AgainstBaseline(verdict="uncertain", verdict_reason=reason)


def _is_as_judged(draft: Draft) -> bool:
    evidence, rows = draft.evidence, draft.evidence.sample[:POOL]
    if evidence.has_drifted:
        return False
    if np.any((mapping := class_map(evidence, draft.classes)).sum(0) != 1):  # a class was added or merged
        return False
    if not (is_taught := len(draft.head.taught_groups)) and not draft.head.network:
        return True
    first, own = evidence.network(0).features[rows] @ evidence.network(0).prior, draft.scores(rows)
    if draft.head.network:  # Two networks agree more on the images that both were fitted to than on later ones.
        first, own = first + evidence.network(0).unseen[evidence.places[rows]], draft.unseen_scores(rows)
    is_near = np.mean(Decisions.of(first @ mapping).labels != Decisions.of(own).labels) <= SAME
    if not is_taught:
        return bool(is_near) or draft.head.network == choose(draft.ladder).head.network
    return bool(is_near) and evidence.facts.report.verdict != "uncertain"


def _votes(draft: Draft, candidate: str, rows: Integers) -> Integers:
    """Return a candidate's labels for `rows`. An image that joined after the job has none, and gets `UNANSWERED`."""
    if (votes := draft.evidence.votes.get(candidate)) is None:
        return np.full(len(rows), UNANSWERED)
    return np.where(
        rows < draft.evidence.own, class_map(draft.evidence, draft.classes).argmax(1)[votes[rows]], UNANSWERED
    )


def _differing(draft: Draft, candidate: str) -> float:
    rows = draft.evidence.sample[:POOL]
    return float(np.mean(Decisions.of(draft.scores(rows)).labels != _votes(draft, candidate, rows)))
