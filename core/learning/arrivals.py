"""How a model fares on each arrival of later images, and what it keeps of them when it is adapted again."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from acclimate.core.contract.arrivals import FIRST_IMAGES, REASONS, Arrival, History, Newcomer
from acclimate.core.contract.goals import Accuracy
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.inference.drift import LEAST_IMAGES as LEAST_FOR_DRIFT
from acclimate.core.inference.drift import have_shares_changed
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.learning.assessing import Tested
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.head import Decisions
from acclimate.core.measuring.accuracy import LEAST_IMAGES


class ArrivalFigures(BaseModel):
    number: int
    """The images that the model was made with are number 0."""
    name: str
    at: datetime | None
    images: int
    images_changed: bool | None
    shares_changed: bool | None
    """These two are its drift test. They are None for under 20 images that were not picked out."""
    is_adapted: bool
    tests: int
    answered: int
    """Its test images, and those of them whose answers count."""
    accuracy: Accuracy | None
    """It is None until ten of them have an answer."""
    review_share: float | None
    """The share that the model leaves for review. It is None if the model accepts nothing."""


def timeline(draft: Draft) -> list[ArrivalFigures]:
    """Describe each arrival, the oldest first. Images that a model server picked out count in no share."""
    evidence, whole = draft.evidence, replace(draft, since=0)
    (rows, labels, truths), accepts = Tested.of(whole), bool(draft.rule and draft.rule.threshold is not None)
    figures, before = [], None
    for number, arrival in enumerate([None, *evidence.facts.arrivals]):
        members = evidence.arrivals == number
        said = draft.outputs(draft.scores(np.flatnonzero(members & evidence.is_fair)))
        counts = np.bincount(said.labels, minlength=len(draft.classes))
        right, is_tested = (labels == truths)[members[rows]], bool(arrival) and len(said.labels) >= LEAST_FOR_DRIFT
        figures.append(
            ArrivalFigures(
                number=number,
                name=arrival.name if arrival else FIRST_IMAGES,
                at=arrival and arrival.at,
                images=members.sum(),
                images_changed=arrival and arrival.images_changed,
                shares_changed=have_shares_changed(before, counts) if is_tested and before is not None else None,
                is_adapted=not arrival or arrival.is_adapted,
                tests=members[whole.queue.rows].sum(),
                answered=len(right),
                accuracy=labelled_accuracy(int(right.sum()), len(right)) if len(right) >= LEAST_IMAGES else None,
                review_share=1 - said.accept.mean() if accepts and len(said.labels) else None,
            )
        )
        before = counts if counts.any() and (not arrival or arrival.starts_period) else before
    return figures


def history_of(evidence: Evidence, hashes: Collection[str]) -> History:
    """Return what a job needs to adapt the same model again, on the images with those `hashes`."""
    rows = [row for row in np.flatnonzero(evidence.arrivals) if evidence.sha256(row) in hashes]
    later = {evidence.sha256(row): (int(evidence.arrivals[row]), REASONS[evidence.reasons[row]]) for row in rows}
    arrivals, report = evidence.facts.arrivals[: evidence.arrivals[rows].max(initial=0)], evidence.facts.report
    opinion = {}
    if report.config.learn_from_baseline:
        labels = Decisions.of((network := evidence.network(0)).features @ network.prior).labels
        known = np.flatnonzero(evidence.arrivals < evidence.period) if evidence.has_drifted else range(len(evidence))
        opinion = {evidence.sha256(row): report.classes[labels[row]].name for row in known}
    tests = zip(np.char.decode(evidence.hashes).tolist(), evidence.is_test.tolist(), strict=True)
    adapted = [each.model_copy(update={"is_adapted": True}) for each in arrivals]
    return History(adapted, later, opinion, {sha256: is_test for sha256, is_test in tests if sha256 in hashes})


def left_behind(evidence: Evidence, newer: Evidence) -> list[Newcomer]:
    """Return the later images that joined `evidence` while the job that made `newer` ran. They have no files."""
    rows = np.flatnonzero(evidence.arrivals)
    known, found = newer.rows(list(map(evidence.sha256, rows))), []
    for row in rows:
        if (sha256 := evidence.sha256(row)) not in known:
            arrival: Arrival = evidence.facts.arrivals[evidence.arrivals[row] - 1]
            image = ImageRecord(evidence.paths[row].as_py(), sha256, Path())
            found.append(Newcomer(image, REASONS[evidence.reasons[row]], arrival.name, arrival.at))
    return found
