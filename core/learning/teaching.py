"""How teaching is going, from the answers that were given anyway, and what the user should do next."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from acclimate.core.contract.answers import Answer
from acclimate.core.contract.classes import numbers_of
from acclimate.core.data.names import counted
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import Decisions
from acclimate.core.learning.neck import STRANGE
from acclimate.core.measuring.accuracy import LEAST_IMAGES
from acclimate.core.measuring.sampling import NONE

RECENT = 10
ENOUGH = 20
"""Fewer answers than this never count as having stopped helping."""
SURE_LEAD = 0.3
"""An answer is contradicted if the others give its image another class with at least this lead."""
ALIKE, LEAST_ALIKE = 0.2, 3
"""So many images of no class, with at least that cosine between their features, may be a new class."""

Step = Literal["adapt", "teach", "check", "use"]


class Progress(NamedTuple):
    taught: int
    recent: int
    right: int
    """Of the `recent` picked images, those that the model had right before it saw their answers."""
    has_stopped_helping: bool


def progress(draft: Draft, answers: Sequence[Answer]) -> Progress:
    """Return how teaching is going.

    More answers have stopped helping when the model gets even its most doubtful images right, or does no better.
    """
    numbers, firsts = numbers_of(draft.classes), {each.sha256: each for each in reversed(answers) if each.predicted}
    picked = [each for each in reversed(firsts.values()) if each.sha256 in draft.answers]
    marks = [
        numbers.get(each.predicted or "") == numbers.get(draft.answers[each.sha256].label or "") for each in picked
    ]
    is_sure = len(marks) >= ENOUGH and sum(marks[-RECENT:]) >= RECENT - 1
    is_flat = len(marks) >= 4 * ENOUGH and sum(marks[-2 * ENOUGH :]) <= sum(marks[-4 * ENOUGH : -2 * ENOUGH])
    taught = sum(each.teaches for each in draft.answers.values())
    return Progress(taught, len(marks[-RECENT:]), sum(marks[-RECENT:]), is_sure or is_flat)


def doubtful_answers(draft: Draft) -> list[int]:
    """Return the rows whose answers the other answers contradict, the most strongly first."""
    answered = draft.answered
    is_class = answered.teaches & (answered.truths != NONE)
    rows, truths = answered.rows[is_class], answered.truths[is_class]
    scores = draft.untaught_scores(rows)
    gaps = scores[:, :-1].max(1) - scores[np.arange(len(rows)), truths]
    is_doubtful = (gaps >= SURE_LEAD) & (len(rows) >= ENOUGH) & ~Decisions.of(scores).unknown
    return [int(row) for row in rows[is_doubtful][np.argsort(-gaps[is_doubtful], kind="stable")]]


def unnamed_class(draft: Draft) -> list[int]:
    """Return the largest set of images answered "none of these" that look alike, if it is worth a name."""
    answered = draft.answered
    rows = answered.rows[answered.teaches & (answered.truths == NONE)][:1000]
    features = draft.evidence.network(0).features[rows, :-2]
    unit = features / np.linalg.norm(features, axis=1, keepdims=True).clip(1e-9)
    alike = max((rows[each] for each in unit @ unit.T >= ALIKE), key=len, default=rows)
    return [int(row) for row in alike] if len(alike) >= LEAST_ALIKE else []


def next_step(draft: Draft, answers: Sequence[Answer]) -> tuple[Step, str]:
    """Return the step that the model needs, and one sentence that says what to do there."""
    rule, so_far, tested = draft.rule, progress(draft, answers), int(draft.queue.counted().sum())
    if draft.evidence.facts.is_first_look and so_far.has_stopped_helping:
        return "teach", "That is enough for now. Wait for the finished model, which keeps your answers."
    if draft.evidence.facts.is_first_look:
        return "teach", "Label some images while the job goes on. The finished model learns from them too."
    if draft.evidence.has_drifted:
        return "adapt", "Later images have drifted, so adapt the model again."
    if _strangers_named(draft) >= LEAST_ALIKE:
        return "adapt", "You have named images that the model would still call unknown, so adapt it again."
    if rule and rule.state == "proved":
        return "use", "The goal is proved, so the model is ready to use."
    if rule and rule.state == "checking":
        return "check", f"Check about {counted(rule.more_answers, 'more test image')} to prove the goal."
    if rule and rule.state == "out_of_reach":
        return "teach", "Teach the model more, since it is unlikely to meet the goal yet."
    if rule and rule.state == "too_few_images":
        return "check", "Allow more error, or add images, since there are too few to prove this goal."
    if so_far.taught < ENOUGH and tested < LEAST_IMAGES:
        lacking = counted(ENOUGH - so_far.taught, "more image" if so_far.taught else "image")
        return "teach", f"Label {lacking} to teach the model."
    if rule:
        return "check", "Check the model against your goal, since it has changed."
    if tested < LEAST_IMAGES and not so_far.has_stopped_helping and so_far.recent:
        return "teach", "Go on teaching while the model still gets images wrong, and then check it."
    return "check", "Set a goal and check the model, so that it may accept labels by itself."


def _strangers_named(draft: Draft) -> int:
    """Count the later images with a class that are unlike all of the job's. Only a new job can make them known."""
    rows = draft.answered.rows[(draft.answered.truths != NONE) & (draft.answered.rows >= draft.evidence.own)]
    return int(draft.evidence.network(draft.head.network).features[rows, STRANGE].sum())
