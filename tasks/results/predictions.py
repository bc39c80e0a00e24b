"""A succeeded job's label for each target image, and the evidence behind it."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from acclimate.core.contract.result import PREDICTIONS_FILE, Prediction, ShownPrediction
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets.snapshots import ImageView
from acclimate.tasks.errors import NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.results.index import ABSENT, SELECTED, Index
from acclimate.tasks.results.index import SORT_COLUMNS as SORT_COLUMNS
from acclimate.tasks.results.publishing import index_file
from acclimate.tasks.store.queries import PAGE_SIZE, Page, View
from acclimate.tasks.store.records import ImageRow
from acclimate.tasks.store.workspace import Workspace


class Selection(BaseModel):
    """Which predictions, in which order. A filter that is None lets all pass."""

    label: str | None = None
    selected: bool | None = None
    selected_by: str | None = Field(None, description="The candidate whose rule `selected` means; else the method's.")
    unknown: bool | None = None
    min_reliability: float = Field(0, ge=0, le=1)
    sort: str = "reliability"
    descending: bool = False


class PredictionView(ShownPrediction, View):
    position: int
    """Names the image within its job."""
    corrected_reliability: float | None = None
    """`reliability` as the job's measurement corrects it, if it has one."""

    @property
    def selections(self) -> dict[str, bool]:
        """Whether each candidate that has a selection rule selected it."""
        rules = (name for name in self.signals if name.endswith(SELECTED))
        return {name.removesuffix(SELECTED): bool(self.signals[name]) for name in rules}


class Explanation(BaseModel):
    prediction: PredictionView
    top_classes: list[tuple[str, float]]
    votes: dict[str, str]
    source_neighbours: list[ImageView]
    target_neighbours: list[PredictionView]


class Disagreements(Page[tuple[PredictionView, PredictionView]]):
    shared: int
    """The first job's images that the second also labelled."""


class Predictions(Index):
    """Open them outside a transaction, since their files may have to be fetched or made."""

    def __init__(self, workspace: Workspace, job_id: str) -> None:
        with workspace.transaction() as session:
            self.job = jobs.succeeded(session, job_id)
        super().__init__(index_file(workspace, self.job))
        self._lines = workspace.storage.fetch(self.job.files[PREDICTIONS_FILE], PREDICTIONS_FILE)

    def whole(self, position: int) -> Prediction:
        if not 0 <= position < len(self):
            raise NotFound("image")
        with self._lines.open("rb") as lines:
            lines.seek(self["start"][position])
            return Prediction.model_validate_json(lines.readline())

    def at(self, positions: Iterable[int]) -> list[PredictionView]:
        """Each has all of the job's signals, with None for those that it lacks."""
        views = [PredictionView(position=at, **vars(self.whole(at))) for at in map(int, positions)]
        for view in views:
            view.signals = dict.fromkeys(self.signals) | view.signals
        return views

    def by_hash(self, hashes: Collection[str]) -> dict[str, PredictionView]:
        """Those that occur, in the order of `hashes`."""
        return {each.sha256: each for each in self.at(self.positions(hashes).values())}

    def chosen(self, selection: Selection) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
        """All positions in the selection's order, and the places in that order of those that pass its filters."""
        rule = selection.selected_by + SELECTED if selection.selected_by else "selected"
        if selection.selected_by:
            self._require_signal(rule)
        if selection.sort not in SORT_COLUMNS:
            self._require_signal(selection.sort)
        passes = np.ones(len(self), bool)
        if selection.min_reliability:
            passes &= self["reliability"] >= selection.min_reliability
        if (label := selection.label) is not None:
            passes &= self["label"] == (self.names.index(label) if label in self.names else ABSENT)
        for column, wanted in ((rule, selection.selected), ("unknown", selection.unknown)):
            if wanted is not None:
                passes &= self[column] == int(wanted)
        order = self.order(selection.sort, selection.descending)
        return order, np.flatnonzero(passes if passes.all() else passes.take(order))

    def _require_signal(self, name: str) -> None:
        if name not in self.signals:
            choices = ", ".join([*SORT_COLUMNS, *self.signals])
            raise AcclimateError("unknown_signal", f"This job has no signal '{name}'. It has: {choices}.")


def browse(
    workspace: Workspace,
    job_id: str,
    selection: Selection | None = None,
    *,
    offset: int = 0,
    limit: int = PAGE_SIZE,
) -> Page[PredictionView]:
    predictions = Predictions(workspace, job_id)
    order, places = predictions.chosen(selection or Selection())
    return Page(items=predictions.at(order[places[offset : offset + limit]]), total=len(places))


def adjacent(workspace: Workspace, job_id: str, selection: Selection, position: int) -> tuple[int, int]:
    """The positions before and after one, in a ring. One that is not selected lies between the last and the first."""
    order, places = Predictions(workspace, job_id).chosen(selection)
    ring = order[places]
    ring = ring if position in ring else np.r_[position, ring]
    at = np.argmax(ring == position)
    return int(ring[at - 1]), int(ring[(at + 1) % len(ring)])


def explain(workspace: Workspace, job_id: str, position: int) -> Explanation:
    predictions = Predictions(workspace, job_id)
    evidence = predictions.whole(position).evidence
    with workspace.transaction() as session:
        rows = images_with(session, predictions.job.source_snapshot_id, evidence.source_neighbours)
    source = {row.sha256: ImageView.model_validate(row) for row in reversed(rows)}
    target = predictions.by_hash(evidence.target_neighbours)
    return Explanation(
        prediction=predictions.at([position])[0],
        top_classes=evidence.top_classes,
        votes=evidence.votes,
        source_neighbours=_in_order(source, evidence.source_neighbours),
        target_neighbours=_in_order(target, evidence.target_neighbours),
    )


def disagreements(
    workspace: Workspace, job_id: str, other_id: str, *, offset: int = 0, limit: int = PAGE_SIZE
) -> Disagreements:
    """The images that two jobs label differently, with both predictions. The same bytes are the same image."""
    ours, theirs = Predictions(workspace, job_id), Predictions(workspace, other_id)
    there = ours.positions_in(theirs)
    differing = np.flatnonzero((there != ABSENT) & (ours["label"] != ours.labels_of(theirs)[there]))
    page = differing[offset : offset + limit]
    pairs = list(zip(ours.at(page), theirs.at(there[page]), strict=True))
    return Disagreements(items=pairs, total=len(differing), shared=np.count_nonzero(there != ABSENT))


def images_with(session: Session, snapshot_id: str | None, hashes: Select[str] | list[str]) -> list[Any]:
    """A snapshot's rows with those hashes. If the query named the snapshot, SQLite would walk all of its rows."""
    rows = session.execute(select(ImageRow.__table__).where(ImageRow.sha256.in_(hashes)))
    return sorted((row for row in rows if row.snapshot_id == snapshot_id), key=lambda row: row.position)


def _in_order(found: dict[str, Any], hashes: list[str]) -> list[Any]:
    return [found[sha256] for sha256 in hashes if sha256 in found]
