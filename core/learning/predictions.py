"""Each target image's label as users see it, in any order, and the evidence behind it."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from acclimate.core.arrays import Integers
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.result import SAFE, Signal
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft, Labels, class_map
from acclimate.core.learning.evidence import ABSENT, SELECTED
from acclimate.core.learning.head import probabilities

SORT_COLUMNS = ("reliability", "confidence", "label", "path")
"""A selection may also be sorted by any name in the report's `signals`."""
SHOWN_CLASSES = 3
_AT_ONCE = 10_000


class Selection(BaseModel):
    """A selection says which predictions to list, and in which order. A filter that is None lets all pass."""

    label: str | None = None
    selected: bool | None = None
    selected_by: str | None = Field(None, description="The candidate whose rule `selected` means; else the method's.")
    unknown: bool | None = None
    accept: bool | None = Field(None, description="False lists the images that are left for review.")
    answered: bool | None = None
    min_reliability: float = Field(0, ge=0, le=1)
    sort: str = "reliability"
    descending: bool = False


class Prediction(BaseModel):
    position: int
    """It names the image within its target. A job's images are in the order of their paths, and later ones follow."""
    path: str
    sha256: str
    label: str
    confidence: float
    reliability: float
    """The chance that `label` is right."""
    selected: bool | None
    """Whether it passes the method's selection rule. It is None if the method has none."""
    unknown: bool
    accept: bool
    answered: bool
    """Whether the label is a person's answer."""
    signals: dict[str, Signal]
    corrected_reliability: float | None = None
    """For a version that test images measure, `reliability` as today's answers calibrate it."""

    @property
    def selections(self) -> dict[str, bool]:
        """Say for each candidate that has a selection rule whether it selected this image."""
        return {
            name.removesuffix(SELECTED): bool(self.signals[name]) for name in self.signals if name.endswith(SELECTED)
        }


class SourceImage(BaseModel):
    path: str
    sha256: str
    label: str
    position: int | None = None
    """Its place among the source's images, which only a server knows."""


class Explanation(BaseModel):
    prediction: Prediction
    top_classes: list[tuple[str, float]]
    """The model's likeliest classes, with their probabilities."""
    votes: dict[str, str]
    """Each candidate's label."""
    source_neighbours: list[SourceImage]
    target_neighbours: list[Prediction]


def selected(draft: Draft, labels: Labels, rows: Integers) -> Integers:
    """Return 1 for each of `rows` that is selected, else 0, or `ABSENT` with no rule. `labels` are of those rows."""
    if draft.evidence.facts.report.method == AUTO and not draft.is_old:
        return np.asarray((labels.reliability >= SAFE) & ~labels.unknown, int)
    return _flags(draft, "selected")[rows] if "selected" in draft.evidence.signals else np.full(len(rows), ABSENT)


def columns(draft: Draft, rows: Integers) -> dict[str, list[Any]]:
    """Return the columns of `predictions.csv` for those rows."""
    evidence, labels = draft.evidence, Labels._make(each[rows] for each in draft.labels)
    return {
        "path": evidence.paths.take(rows).to_pylist(),
        "label": np.array(draft.names, object)[labels.labels].tolist(),
        "confidence": labels.confidence.tolist(),
        "reliability": labels.reliability.tolist(),
        "selected": [None if each == ABSENT else bool(each) for each in selected(draft, labels, rows).tolist()],
        "unknown": labels.unknown.tolist(),
        "accept": labels.accept.tolist(),
        "answered": labels.answered.tolist(),
        **{name: evidence.signals[name].take(rows).to_pylist() for name in evidence.facts.report.signals},
    }


def table(draft: Draft) -> tuple[list[str], Iterator[tuple[Any, ...]]]:
    """Return the header and the rows of `predictions.csv`, of which only some are in memory at a time."""
    chunks = np.array_split(np.arange(len(draft.evidence)), 1 + len(draft.evidence) // _AT_ONCE)
    rows = (row for chunk in chunks for row in zip(*columns(draft, chunk).values(), strict=True))
    return list(columns(draft, chunks[0][:1])), rows


def predictions_at(draft: Draft, positions: Iterable[int]) -> list[Prediction]:
    rows = np.fromiter(positions, int)
    if not np.all((rows >= 0) & (rows < len(draft.evidence))):
        raise AcclimateError("not_found", "There is no such image.")
    found, signals = columns(draft, rows), draft.evidence.facts.report.signals
    cells = ({name: values[at] for name, values in found.items()} for at in range(len(rows)))
    return [
        Prediction(position=row, sha256=draft.evidence.sha256(row), signals={n: each.pop(n) for n in signals}, **each)
        for row, each in zip(rows.tolist(), cells, strict=True)
    ]


def chosen(draft: Draft, selection: Selection) -> Integers:
    """Return the positions that pass the selection's filters, in its order. Equal ones go by their positions."""
    labels, rows = draft.labels, np.arange(len(draft.evidence))
    passes = labels.reliability >= selection.min_reliability
    if selection.label is not None:
        passes &= labels.labels == (draft.names.index(selection.label) if selection.label in draft.names else ABSENT)
    if selection.selected_by or selection.selected is not None:
        marks = (
            _flags(draft, selection.selected_by + SELECTED) if selection.selected_by else selected(draft, labels, rows)
        )
        passes &= selection.selected is None or marks == selection.selected
    for name in ("unknown", "accept", "answered"):
        passes &= getattr(selection, name) is None or getattr(labels, name) == getattr(selection, name)
    alphabetical = np.argsort(np.argsort(draft.names))
    own = {
        "reliability": labels.reliability,
        "confidence": labels.confidence,
        "label": alphabetical[labels.labels],
        "path": draft.evidence.paths,
    }
    keys = pa.array(own[selection.sort]) if selection.sort in own else _signal(draft, selection.sort)
    order = pc.array_sort_indices(keys.filter(passes), "descending" if selection.descending else "ascending")
    return np.asarray(rows[passes][np.asarray(order)])


def explain(draft: Draft, position: int) -> Explanation:
    [prediction], evidence, names = predictions_at(draft, [position]), draft.evidence, draft.names
    [chances] = probabilities(draft.scores(np.array([position])))
    now = [names[each] for each in class_map(evidence, draft.classes)[:-1].argmax(1)]
    renamed = dict(zip((each.name for each in evidence.facts.report.classes), now, strict=True))
    source = (evidence.facts.source[each] for each in evidence.neighbours(position, "source"))
    return Explanation(
        prediction=prediction,
        top_classes=[(names[at], round(float(chances[at]), 4)) for at in np.argsort(-chances)[:SHOWN_CLASSES]],
        votes={name: now[votes[position]] for name, votes in evidence.votes.items() if votes[position] != ABSENT},
        source_neighbours=[
            SourceImage(path=path, sha256=sha256, label=renamed[label]) for path, sha256, label in source
        ],
        target_neighbours=predictions_at(draft, evidence.neighbours(position, "target")),
    )


def disagreements(draft: Draft, other: Draft) -> tuple[Integers, Integers, int]:
    """Return both models' positions of the images that they label differently, and how many images both have."""
    hashes = (pa.array(each.evidence.hashes, pa.binary(64)) for each in (draft, other))
    there = np.asarray(pc.index_in(*hashes).fill_null(ABSENT))
    ours, theirs = (np.array([c.id for c in each.classes], object)[each.labels.labels] for each in (draft, other))
    rows = np.flatnonzero((there != ABSENT) & (ours != theirs[there]))
    return rows, there[rows], int(np.count_nonzero(there != ABSENT))


def _signal(draft: Draft, name: str) -> Any:
    if name not in draft.evidence.signals:
        choices = ", ".join([*SORT_COLUMNS, *draft.evidence.facts.report.signals])
        raise AcclimateError("unknown_signal", f"This model has no signal '{name}'. It has: {choices}.")
    return draft.evidence.signals[name]


def _flags(draft: Draft, name: str) -> Integers:
    return np.asarray(_signal(draft, name).cast("int8").fill_null(0))
