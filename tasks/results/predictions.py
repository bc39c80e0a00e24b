"""A succeeded job's label for each target image, and the evidence behind it."""

from collections.abc import Collection, Sequence
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, Select, select
from sqlalchemy.orm import Session

from core.contract.result import Evidence, ShownPrediction
from core.errors import AcclimateError
from tasks.datasets.snapshots import ImageView
from tasks.jobs import jobs
from tasks.store.queries import PAGE_SIZE, Page, View, find, page_of
from tasks.store.records import ImageRow, PredictionRow
from tasks.store.workspace import Workspace

SORT_COLUMNS = ("reliability", "confidence", "label", "path")
"""A selection may also be sorted by any name in the report's `signals`."""
_SELECTED = "_selected"
"""After a candidate's name, the signal that says which images it selected."""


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
        rules = (name for name in self.signals if name.endswith(_SELECTED))
        return {name.removesuffix(_SELECTED): bool(self.signals[name]) for name in rules}


class Explanation(BaseModel):
    prediction: PredictionView
    top_classes: list[tuple[str, float]]
    votes: dict[str, str]
    source_neighbours: list[ImageView]
    target_neighbours: list[PredictionView]


class Disagreements(Page[tuple[PredictionView, PredictionView]]):
    shared: int
    """The first job's images that the second also labelled."""


def browse(
    workspace: Workspace,
    job_id: str,
    selection: Selection | None = None,
    *,
    offset: int = 0,
    limit: int = PAGE_SIZE,
) -> Page[PredictionView]:
    with workspace.transaction() as session:
        # Sorting positions alone is several times quicker than sorting whole rows.
        page = page_of(session, _positions(session, job_id, selection or Selection()), int, offset, limit)
        return Page(items=at_positions(session, job_id, page.items), total=page.total)


def adjacent(workspace: Workspace, job_id: str, selection: Selection, position: int) -> tuple[int, int]:
    """The positions before and after one, in a ring. One that is not selected lies between the last and the first."""
    with workspace.transaction() as session:
        ring = list(session.scalars(_positions(session, job_id, selection)))
    ring = ring if position in ring else [position, *ring]
    at = ring.index(position)
    return ring[at - 1], ring[(at + 1) % len(ring)]


def explain(workspace: Workspace, job_id: str, position: int) -> Explanation:
    with workspace.transaction() as session:
        job = jobs.succeeded(session, job_id)
        row = find(session, PredictionRow, (job_id, position), "image")
        evidence = Evidence.model_validate(row.evidence)
        source = select(ImageRow).filter_by(snapshot_id=job.source_snapshot_id)
        return Explanation(
            prediction=PredictionView.model_validate(row),
            top_classes=evidence.top_classes,
            votes=evidence.votes,
            source_neighbours=_in_order(session, source, evidence.source_neighbours),
            target_neighbours=_in_order(session, of_job(job_id), evidence.target_neighbours),
        )


def disagreements(
    workspace: Workspace, job_id: str, other_id: str, *, offset: int = 0, limit: int = PAGE_SIZE
) -> Disagreements:
    """The images that two jobs label differently, with both predictions. The same bytes are the same image."""
    with workspace.transaction() as session:
        ours, theirs = _labels(session, job_id), {row.sha256: row for row in reversed(_labels(session, other_id))}
        shared = [(row, theirs[row.sha256]) for row in ours if row.sha256 in theirs]
        differing = [(a.position, b.position) for a, b in shared if a.label != b.label]
        page = differing[offset : offset + limit]
        first = at_positions(session, job_id, [position for position, _ in page])
        second = at_positions(session, other_id, [position for _, position in page])
    return Disagreements(items=list(zip(first, second, strict=True)), total=len(differing), shared=len(shared))


class Predictions:
    def __init__(self, workspace: Workspace, job_id: str) -> None:
        self._workspace, self._job_id = workspace, job_id

    def at(self, positions: list[int]) -> list[PredictionView]:
        with self._workspace.transaction() as session:
            return at_positions(session, self._job_id, positions)

    def by_hash(self, hashes: Collection[str]) -> dict[str, PredictionView]:
        with self._workspace.transaction() as session:
            return by_hash(session, self._job_id, hashes)


def of_job(job_id: str) -> Select[PredictionRow]:
    return select(PredictionRow).filter_by(job_id=job_id)


def at_positions(session: Session, job_id: str, positions: list[int]) -> list[PredictionView]:
    rows = session.scalars(of_job(job_id).where(PredictionRow.position.in_(positions)))
    views = {row.position: PredictionView.model_validate(row) for row in rows}
    return [views[position] for position in positions]


def by_hash(session: Session, job_id: str, hashes: Collection[str]) -> dict[str, PredictionView]:
    rows = session.scalars(of_job(job_id).where(PredictionRow.sha256.in_(hashes)))
    return {row.sha256: PredictionView.model_validate(row) for row in rows}


def _positions(session: Session, job_id: str, selection: Selection) -> Select[int]:
    jobs.succeeded(session, job_id)
    filters = selection.model_dump(include={"label", "unknown"}, exclude_none=True)
    query = of_job(job_id).filter_by(**filters).where(PredictionRow.reliability >= selection.min_reliability)
    if by := selection.selected_by:
        _require_signal(session, job_id, by + _SELECTED)
    if selection.selected is not None:
        rule = PredictionRow.signals[by + _SELECTED].as_boolean() if by else PredictionRow.selected
        query = query.where(rule == selection.selected)
    key = _sort_key(session, job_id, selection.sort)
    query = query.order_by((key.desc() if selection.descending else key).nulls_last(), PredictionRow.position)
    return query.with_only_columns(PredictionRow.position)


def _labels(session: Session, job_id: str) -> Sequence[Any]:
    jobs.succeeded(session, job_id)
    columns = PredictionRow.position, PredictionRow.sha256, PredictionRow.label
    return session.execute(of_job(job_id).with_only_columns(*columns).order_by(PredictionRow.position)).all()


def _in_order(session: Session, query: Select[Any], hashes: list[str]) -> list[Any]:
    rows = (session.scalar(query.filter_by(sha256=sha256).limit(1)) for sha256 in hashes)
    return [row for row in rows if row]


def _require_signal(session: Session, job_id: str, name: str) -> None:
    known = session.get_one(PredictionRow, (job_id, 0)).signals
    if name not in known:
        choices = ", ".join([*SORT_COLUMNS, *known])
        raise AcclimateError("unknown_signal", f"This job has no signal '{name}'. It has: {choices}.")


def _sort_key(session: Session, job_id: str, name: str) -> ColumnElement[Any]:
    if name in SORT_COLUMNS:
        return PredictionRow.__table__.c[name]
    _require_signal(session, job_id, name)
    signal = PredictionRow.signals[name]
    example = session.scalar(of_job(job_id).where(signal.as_string().is_not(None)).limit(1))
    is_number = example is not None and type(example.signals[name]) in (int, float)
    key: ColumnElement[Any] = signal.as_float() if is_number else signal.as_string()
    return key
