"""Pages of a draft's or a version's labels."""

from typing import NamedTuple

import numpy as np

from acclimate.core.learning import assessing, predictions
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.predictions import Explanation, Prediction, Selection
from acclimate.tasks.datasets import snapshots
from acclimate.tasks.errors import NotFound
from acclimate.tasks.models import drafts
from acclimate.tasks.store.queries import PAGE_SIZE, Page, find
from acclimate.tasks.store.records import EvidenceRow
from acclimate.tasks.store.workspace import Workspace


class Shown(NamedTuple):
    draft: Draft
    """Its labels are the ones that are shown."""
    today: Draft
    """The same head under today's answers. For a model, it is the draft itself."""
    evidence_id: str | None


class Disagreements(Page[tuple[Prediction, Prediction]]):
    shared: int
    """The first one's images that the second also labelled."""


def of_model(workspace: Workspace, model_id: str) -> Shown:
    model, draft, _ = drafts.of_model(workspace, model_id)
    return Shown(draft, draft, model.evidence_id)


def of_version(workspace: Workspace, version_id: str) -> Shown:
    frozen = drafts.of_version(workspace, version_id)
    return Shown(frozen.saved, frozen.today, frozen.row.evidence_id)


def browse(
    shown: Shown, selection: Selection | None = None, *, offset: int = 0, limit: int = PAGE_SIZE
) -> Page[Prediction]:
    positions = predictions.chosen(shown.draft, selection or Selection())
    items = predictions.predictions_at(shown.draft, positions[offset : offset + limit])
    return Page(items=_corrected(shown, items), total=len(positions))


def adjacent(shown: Shown, selection: Selection, position: int) -> tuple[int, int]:
    """Return the previous and the next selected position, wrapping round. An unselected one lies between the ends."""
    ring = predictions.chosen(shown.draft, selection)
    ring = ring if position in ring else np.r_[position, ring]
    at = np.argmax(ring == position)
    return int(ring[at - 1]), int(ring[(at + 1) % len(ring)])


def explain(workspace: Workspace, shown: Shown, position: int) -> Explanation:
    why = predictions.explain(shown.draft, existing(shown.draft, position))
    _corrected(shown, [why.prediction, *why.target_neighbours])
    with workspace.transaction() as session:
        snapshot_id = find(session, EvidenceRow, shown.evidence_id, "model").source_snapshot_id
        rows = snapshots.rows_with(session, [snapshot_id], [each.sha256 for each in why.source_neighbours])
    positions = {row.path: row.position for row in rows}
    for each in why.source_neighbours:
        each.position = positions.get(each.path)
    return why


def disagreements(ours: Shown, theirs: Shown, *, offset: int = 0, limit: int = PAGE_SIZE) -> Disagreements:
    """List the images that two models label differently, with both predictions. Images are matched by their bytes."""
    here, there, shared = predictions.disagreements(ours.draft, theirs.draft)
    sides = (ours.draft, here), (theirs.draft, there)
    first, second = (predictions.predictions_at(draft, rows[offset : offset + limit]) for draft, rows in sides)
    return Disagreements(items=list(zip(first, second, strict=True)), total=len(here), shared=shared)


def contradictions(shown: Shown, *, offset: int = 0, limit: int = PAGE_SIZE) -> Page[Prediction]:
    """List the labels that a version accepts, and that an answer has since changed."""
    rows = sorted(assessing.contradicting(shown.draft, shown.today))
    return Page(items=predictions.predictions_at(shown.draft, rows[offset : offset + limit]), total=len(rows))


def existing(draft: Draft, position: int) -> int:
    if not 0 <= position < len(draft.evidence):
        raise NotFound("image")
    return position


def _corrected(shown: Shown, items: list[Prediction]) -> list[Prediction]:
    if items and shown.today is not shown.draft and assessing.measurement(shown.today):
        now = shown.today.outputs(shown.today.scores(np.array([each.position for each in items]))).reliability
        for each, reliability in zip(items, now.tolist(), strict=True):
            each.corrected_reliability = each.reliability if each.answered else reliability
    return items
