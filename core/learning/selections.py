"""Which of their own labels the methods trusted enough to train on, and how often those were right."""

from typing import NamedTuple

import numpy as np

from acclimate.core.arrays import Flags
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.methods import AUTO
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.learning.assessing import Tested
from acclimate.core.learning.draft import Draft, class_map
from acclimate.core.learning.evidence import ABSENT, SELECTED


class Part(NamedTuple):
    """Hold the figures for the images that a method selected, or for those that it did not."""

    images: int
    tested: int
    right: Accuracy | None
    """The share of the `tested` ones to which the method itself gave the right label."""


class MethodSelection(NamedTuple):
    method: str
    signal: str
    """The name of the signal that marks the selected images."""
    selected: Part
    others: Part


def selections(draft: Draft) -> list[MethodSelection]:
    """List each method that has a rule of selection. An image outside a large target's sample is in neither part."""
    evidence, (rows, _, truths) = draft.evidence, Tested.of(draft)
    numbers, report = class_map(evidence, draft.classes).argmax(1), evidence.facts.report
    methods = {name: name.removesuffix(SELECTED) for name in evidence.signals if name.endswith(SELECTED)}
    if "selected" in evidence.signals and report.method != AUTO:
        methods["selected"] = max(report.candidates, key=lambda each: each.weight).name

    def part(method: str, members: Flags) -> Part:
        votes, is_tested = evidence.votes[method][rows], members[rows]
        right, tested = int(np.sum((numbers[votes] == truths)[is_tested])), int(is_tested.sum())
        return Part(int(members.sum()), tested, labelled_accuracy(right, tested) if tested else None)

    marks = {signal: np.asarray(evidence.signals[signal].cast("int8").fill_null(ABSENT)) for signal in methods}
    return [
        MethodSelection(method, signal, part(method, marks[signal] == 1), part(method, marks[signal] == 0))
        for signal, method in methods.items()
        if method in evidence.votes
    ]
