"""Dealing images to the people who label a target. Each has one batch at a time, and nobody else gets its images."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import timedelta

from pydantic import BaseModel
from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers, comparing, learning
from acclimate.tasks.labelling.answers import Person
from acclimate.tasks.results.predictions import Predictions, PredictionView
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import AnswerRow, BatchPurpose, BatchRow, DatasetRow, Dealing, Draw, JobRow
from acclimate.tasks.store.workspace import Workspace

SIZE = 20  # about a minute's work
LOOK_ALIKES = 12
KEPT_FOR = timedelta(minutes=30)
"""After so long without an answer, a batch's images may be dealt to others."""


class Dealt(BaseModel):
    image: PredictionView
    draw: Draw
    answered: bool
    answer: str | None


class BatchView(BaseModel):
    id: str
    job_id: str
    other_id: str | None
    purpose: BatchPurpose
    classes: list[str]
    images: list[Dealt]
    """Empty if nothing was left to ask."""
    can_undo: bool

    @property
    def waiting(self) -> list[Dealt]:
        return [each for each in self.images if not each.answered]


def deal(
    workspace: Workspace, job_id: str, person: Person, purpose: BatchPurpose | None = None, other_id: str | None = None
) -> BatchView:
    """Go on with the person's unfinished batch, unless another `purpose` is asked for. `compare` needs `other_id`."""
    if (purpose == "compare") != bool(other_id):
        raise AcclimateError(
            "invalid_request", "The purpose compare needs an other_id, and no other purpose takes one."
        )
    model = _newest(workspace, job_id)
    differing = comparing.differing(workspace, job_id, other_id) if other_id else {}
    with workspace.transaction() as session:
        job = jobs.succeeded(session, job_id)
        lock_row(session, DatasetRow, job.target_id)
        batch = _own(session, job, person)
        if (
            batch
            and other_id == batch.other_id
            and (batch.job_id == job_id or not other_id)
            and purpose in (None, batch.purpose)
            and _is_unfinished(session, batch)
        ):
            batch.job_id, batch.used_at = job_id, now()
        else:
            skipped: dict[str, Dealing] = {}
            if batch:
                skipped = {sha256: draw for sha256, draw in batch.images.items() if draw == "skipped"}
                session.delete(batch)
                session.flush()
            batch = BatchRow(job_id=job_id, other_id=other_id, purpose=purpose or "both", **vars(person))
            batch.images = skipped | _draw(batch.purpose, model, differing, _taken(session, job), skipped)
            session.add(batch)
    return _view(workspace, batch)


def current(workspace: Workspace, job_id: str, person: Person) -> BatchView | None:
    with workspace.transaction() as session:
        own = _own(session, jobs.succeeded(session, job_id), person)
    return _view(workspace, own) if own else None


def answer(workspace: Workspace, batch_id: str, images: list[str], label: str | None, person: Person) -> BatchView:
    """`images` are hashes: of the batch's, or of look-alikes. The last picked image's answer starts a new model."""
    with workspace.transaction() as session:
        job_id = find(session, BatchRow, batch_id, "batch").job_id
    found = Predictions(workspace, job_id).positions(images)
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
        job = session.get_one(JobRow, batch.job_id)
        answers.check_class(session, job, label)
        if len(found) < len(set(images)):
            raise NotFound("image")
        draws: dict[Draw, dict[str, str | None]] = defaultdict(dict)
        for sha256 in images:
            draw = batch.images.get(sha256, "look-alike")
            draws["picked" if draw == "skipped" else draw][sha256] = label
        for draw, labels in draws.items():
            answers.record(session, job.target_id, labels, draw, person, batch_id=batch_id)
    view = _view(workspace, batch)
    return _learning_if_due(workspace, view, person) if "picked" in draws else view


def skip(workspace: Workspace, batch_id: str, sha256: str, person: Person) -> BatchView:
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
        if batch.images.get(sha256) != "picked":
            raise Conflict("not_skippable", "Skipping a randomly drawn image would bias the measurement.")
        batch.images = batch.images | {sha256: "skipped"}
    view = _view(workspace, batch)
    return _learning_if_due(workspace, view, person)


def undo(workspace: Workspace, batch_id: str, person: Person) -> BatchView:
    """Take back the person's last answer. A finished batch stays finished, so there only look-alikes are taken back."""
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
        if last := _undoable(session, batch):
            session.execute(delete(AnswerRow).filter_by(batch_id=batch_id, created_at=last.created_at))
    return _view(workspace, batch)


def look_alikes(workspace: Workspace, job_id: str, sha256: str) -> list[PredictionView]:
    """An image's neighbours and theirs, the nearest first, that nobody has answered or been dealt."""
    predictions, reached = Predictions(workspace, job_id), [sha256]
    with workspace.transaction() as session:
        taken = _taken(session, predictions.job)
    for near in reached:  # which grows on the way
        if len(reached) > 3 * LOOK_ALIKES:
            break
        for at in predictions.positions([near]).values():
            reached += [each for each in predictions.whole(at).evidence.target_neighbours if each not in reached]
    return list(predictions.by_hash([each for each in reached[1:] if each not in taken]).values())[:LOOK_ALIKES]


def _draw(
    purpose: BatchPurpose, model: Predictions, differing: Iterable[str], taken: set[str], skipped: Collection[str]
) -> dict[str, Dealing]:
    if purpose == "compare":
        return dict.fromkeys(_first(SIZE, differing, taken), "differing")
    size = len(lowest := _first(SIZE, model.unanswered("by hash"), taken))
    random = lowest[: {"both": size // 2, "improve": 0, "measure": size}[purpose]]
    picked = _first(size - len(random), model.unanswered("by helpfulness"), {*taken, *random, *skipped})
    return {each: "random" if each in random else "picked" for each in picked + random}


def _first(count: int, hashes: Iterable[str], but: set[str]) -> list[str]:
    """Each once."""
    found: list[str] = []
    fresh = (each for each in hashes if each not in but and each not in found)
    while len(found) < count and (sha256 := next(fresh, None)):
        found.append(sha256)
    return found


def _newest(workspace: Workspace, job_id: str) -> Predictions:
    with workspace.transaction() as session:
        model = learning.newest(session, jobs.succeeded(session, job_id))
    return Predictions(workspace, model.id)


def _learning_if_due(workspace: Workspace, view: BatchView, person: Person) -> BatchView:
    if not any(each.draw == "picked" for each in view.waiting):
        learning.learn(workspace, view.job_id, person.author)
    return view


def _taken(session: Session, job: JobRow) -> set[str]:
    """The images that have an answer, or lie in someone's batch."""
    batches = select(BatchRow.images).join(JobRow, JobRow.id == BatchRow.job_id).filter_by(target_id=job.target_id)
    dealt = session.scalars(batches.where(BatchRow.used_at > now() - KEPT_FOR))
    return {*(each for images in dealt for each in images), *session.scalars(answers.answered(job.target_id))}


def _own(session: Session, job: JobRow, person: Person) -> BatchRow | None:
    alike = select(JobRow.id).filter_by(target_id=job.target_id, source_snapshot_id=job.source_snapshot_id)
    return session.scalar(select(BatchRow).filter_by(**vars(person)).where(BatchRow.job_id.in_(alike)))


def _open(session: Session, batch_id: str, person: Person) -> BatchRow:
    lock_row(session, BatchRow, batch_id)
    batch = find(session, BatchRow, batch_id, "batch")
    if Person(batch.author, batch.seat) != person:
        raise Conflict("not_your_batch", "This batch was dealt to someone else. Ask for one of your own.")
    batch.used_at = now()
    return batch


def _labels(session: Session, batch: BatchRow) -> dict[str, str | None]:
    """The latest answer for each of its images that has one."""
    given = select(AnswerRow).filter_by(target_id=session.get_one(JobRow, batch.job_id).target_id)
    rows = session.scalars(given.where(AnswerRow.sha256.in_(batch.images)).order_by(AnswerRow.id))
    return {row.sha256: row.label for row in rows}


def _is_unfinished(session: Session, batch: BatchRow) -> bool:
    return bool({sha256 for sha256, draw in batch.images.items() if draw != "skipped"} - _labels(session, batch).keys())


def _undoable(session: Session, batch: BatchRow) -> AnswerRow | None:
    last = session.scalar(select(AnswerRow).filter_by(batch_id=batch.id).order_by(AnswerRow.id.desc()).limit(1))
    return last if last and (last.draw == "look-alike" or _is_unfinished(session, batch)) else None


def _view(workspace: Workspace, batch: BatchRow) -> BatchView:
    model = _newest(workspace, batch.job_id)
    images = model.by_hash(batch.images)
    with workspace.transaction() as session:
        labels, classes = _labels(session, batch), answers.classes_of(session, model.job)
        can_undo = _undoable(session, batch) is not None
    dealt = [
        Dealt(image=images[sha256], draw=draw, answered=sha256 in labels, answer=labels.get(sha256))
        for sha256, draw in batch.images.items()
        if draw != "skipped"
    ]
    return BatchView(
        id=batch.id,
        job_id=batch.job_id,
        other_id=batch.other_id,
        purpose=batch.purpose,
        classes=classes,
        images=dealt,
        can_undo=can_undo,
    )
