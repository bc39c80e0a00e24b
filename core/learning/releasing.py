"""Whether a version may take the place of the live one, judged on the test images that both label."""

import numpy as np
from pydantic import BaseModel

from acclimate.core.arrays import Flags
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import Verdict
from acclimate.core.data.names import quoted
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.learning.assessing import Paired, contrast
from acclimate.core.learning.draft import Draft
from acclimate.core.measuring.accuracy import WRONG_WINNER, Contest


class ClassChange(BaseModel):
    """This compares one class under the new version and the live one."""

    name: str
    recall: Accuracy | None
    live_recall: Accuracy | None
    """These are the shares of its test images that each version gets right."""
    won: int
    lost: int
    """The images on which only the new version is right, and those on which only the live one is."""
    is_worse: bool


class Mistake(BaseModel):
    sha256: str
    path: str
    answer: str
    label: str
    """The new version's."""


class AgainstLive(BaseModel):
    verdict: Verdict
    reason: str
    is_worse: bool
    """Whether the answers show that it is worse, over all images or on one class. Going live then takes an override."""
    open: int
    """The test images that the two label differently, and that have no answer yet. Only those can change this."""
    classes: list[ClassChange]
    newly_wrong: list[Mistake]


def against_live(version: Draft, live: Draft) -> AgainstLive:
    """Compare a version with the live one, over all test images and class by class.

    Each class has an equal part of the risk of a false alarm, but the class of a goal has all of it.
    """
    found, pair = contrast(version, live), Paired.of(version, live)
    ours, theirs = pair.ours == pair.truths, pair.theirs == pair.truths

    def shares(members: Flags) -> list[Accuracy | None]:
        total = int(members.sum())
        return [labelled_accuracy(int(each[members].sum()), total) if total else None for each in (ours, theirs)]

    classes = []
    for number, name in enumerate(pair.names):
        members = pair.truths == number
        contest = Contest.of(*(each[members & pair.decides] for each in (pair.ours, pair.theirs, pair.truths)))
        risk = WRONG_WINNER / (1 if number == version.goal_class else len(pair.names))
        recall, live_recall = shares(members & pair.is_fair)
        is_worse = contest.lost > contest.won and contest.confidence >= 1 - risk
        classes.append(
            ClassChange(name=name, recall=recall, live_recall=live_recall, is_worse=is_worse, **contest._asdict())
        )
    worse, evidence = [each.name for each in classes if each.is_worse], version.evidence
    reason = found.against.verdict_reason.replace("the first", "this version").replace("the second", "the live one")
    return AgainstLive(
        verdict=found.against.verdict,
        reason=reason + (f" It is worse on {quoted(worse)}." if worse else ""),
        is_worse=found.against.verdict == "worse" or bool(worse),
        open=pair.waiting,
        classes=classes,
        newly_wrong=[
            Mistake(
                sha256=evidence.sha256(pair.rows[at]),
                path=evidence.paths[pair.rows[at]].as_py(),
                answer=pair.names[pair.truths[at]],
                label=pair.names[pair.ours[at]],
            )
            for at in np.flatnonzero(theirs & ~ours)
        ],
    )
