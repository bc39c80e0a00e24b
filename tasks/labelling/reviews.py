"""The reviews of release 0.1.0's API: `settle`, `check` and `improve`. Their answers are the target's, like any."""

import random
from datetime import datetime
from statistics import fmean

import numpy as np
from pydantic import BaseModel
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from acclimate.core.contract.goals import Accuracy
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answers, learning
from acclimate.tasks.labelling.answers import Person
from acclimate.tasks.results.index import ABSENT
from acclimate.tasks.results.predictions import Predictions, PredictionView
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import AnswerRow, Draw, JobRow, ReviewKind, ReviewRow
from acclimate.tasks.store.workspace import Workspace

CHECK_SIZE = 50
LARGEST_CHECK = 2000
SETTLE_SIZE = 20
_DRAWS: dict[ReviewKind, Draw] = {"settle": "picked", "check": "random", "improve": "chosen"}


class Question(BaseModel):
    image: PredictionView
    answered: bool
    answer: str | None
    """Once answered, None means "none of these"."""


class ReviewView(BaseModel):
    id: str
    job_id: str
    kind: ReviewKind
    created_at: datetime
    classes: list[str]
    questions: list[Question]
    """For `improve`, the images corrected so far."""
    remaining: int
    accuracy: Accuracy | None
    """Of a check, once every question has its answer."""
    source_only_accuracy: float | None
    """The unadapted model's, on the same answers."""
    child_id: str | None

    @property
    def is_finished(self) -> bool:
        return bool(self.child_id or self.accuracy)


def start(workspace: Workspace, job_id: str, kind: ReviewKind, size: int = CHECK_SIZE) -> ReviewView:
    """Begin a review, or go on with the unfinished one of that kind. `size` is that of a check's sample."""
    if not 1 <= size <= LARGEST_CHECK:
        raise AcclimateError("invalid_request", f"A check takes from 1 to {LARGEST_CHECK} images.")
    predictions = Predictions(workspace, job_id)
    with workspace.transaction() as session:
        lock_row(session, JobRow, job_id)
        jobs.succeeded(session, job_id)
        earlier = [_view(session, predictions, row) for row in _of_job(session, job_id) if row.kind == kind]
        questions = _draw(predictions, kind, size, len(earlier))
        for view in earlier:
            if not view.is_finished and (kind != "check" or len(view.questions) == len(questions)):
                return view
        review = ReviewRow(job_id=job_id, kind=kind, questions=questions)
        session.add(review)
        session.flush()
        return _view(session, predictions, review)


def get(workspace: Workspace, review_id: str) -> ReviewView:
    predictions = _predictions(workspace, review_id)
    with workspace.transaction() as session:
        return _view(session, predictions, find(session, ReviewRow, review_id, "review"))


def browse(workspace: Workspace, job_id: str) -> list[ReviewView]:
    """A job's reviews, newest first."""
    with workspace.transaction() as session:
        find(session, JobRow, job_id, "job")
        rows = _of_job(session, job_id)
    return [get(workspace, review.id) for review in rows]


def answer(
    workspace: Workspace, review_id: str, position: int, label: str | None, author: str | None = None
) -> ReviewView:
    """Give an image its class, or None for "none of these"."""
    predictions = _predictions(workspace, review_id)
    with workspace.transaction() as session:
        review = _open(session, review_id)
        image, job = predictions.whole(position), predictions.job
        if review.kind != "improve" and position not in review.questions:
            raise AcclimateError("not_asked", "This review does not ask about that image.")
        answers.check_class(session, job, label)
        given, draw = {image.sha256: label}, _DRAWS[review.kind]
        answers.record(session, job.target_id, given, draw, Person(author), review_id=review_id, position=position)
        return _view(session, predictions, review)


def undo(workspace: Workspace, review_id: str, author: str | None = None) -> ReviewView:
    """Take back the latest answer that is the author's own, or nobody's."""
    predictions = _predictions(workspace, review_id)
    with workspace.transaction() as session:
        review = _open(session, review_id)
        is_own = AnswerRow.author.is_(None) | (AnswerRow.author == author)
        latest = session.scalar(select(func.max(AnswerRow.id)).filter_by(review_id=review_id).where(is_own))
        session.execute(delete(AnswerRow).filter_by(id=latest))
        return _view(session, predictions, review)


def apply(workspace: Workspace, review_id: str, started_by: str | None = None) -> jobs.JobView:
    """Queue a child job with the review's answers and all others that train, and close the review."""
    predictions = _predictions(workspace, review_id)
    with workspace.transaction() as session:
        review = _open(session, review_id)
        if review.kind == "check":
            raise Conflict("check_only_scores", "A check's answers only score the job. They never train one.")
        questions = _view(session, predictions, review).questions
        own = {asked.image.path: asked.answer for asked in questions if asked.answered}
        if not own:
            raise Conflict("no_answers", "Answer for at least one image first.")
        parent = session.get_one(JobRow, review.job_id)
        others = answers.for_training(session, parent.target_id, parent.source_snapshot_id)
        given = {**(parent.settle_answers or {}), **others, **own}
        if review.kind == "settle":
            child_id = learning.add_learner(session, parent, given, started_by)
        else:
            labels = {**parent.target_labels, **given}
            child_id = jobs.add_child(session, parent, "adapt", {}, started_by=started_by, target_labels=labels)
        review.child_id = child_id
    return jobs.announce(workspace, child_id)


def _draw(predictions: Predictions, kind: ReviewKind, size: int, turn: int) -> list[int]:
    if kind == "improve":
        return []
    if kind == "settle":
        helpful = predictions["by helpfulness"][:SETTLE_SIZE].tolist()
        if positions := [at for at in helpful if predictions["settle_rank"][at] != ABSENT]:
            return positions
        raise Conflict("nothing_to_settle", "This job has no image left to ask about.")
    if unseen := np.flatnonzero(~predictions.answered).tolist():
        return random.Random(f"{predictions.job.config.seed} {turn}").sample(unseen, min(size, len(unseen)))
    raise Conflict("nothing_to_check", "Your labels for all of these images shaped the model, so none can score it.")


def _predictions(workspace: Workspace, review_id: str) -> Predictions:
    with workspace.transaction() as session:
        job_id = find(session, ReviewRow, review_id, "review").job_id
    return Predictions(workspace, job_id)


def _open(session: Session, review_id: str) -> ReviewRow:
    lock_row(session, ReviewRow, review_id)
    review = find(session, ReviewRow, review_id, "review")
    if review.child_id:
        raise Conflict("review_closed", "These answers have already made a job. Review that job, or start again.")
    return review


def _of_job(session: Session, job_id: str) -> list[ReviewRow]:
    return list(session.scalars(select(ReviewRow).filter_by(job_id=job_id).order_by(ReviewRow.created_at.desc())))


def _view(session: Session, predictions: Predictions, review: ReviewRow) -> ReviewView:
    given = session.scalars(select(AnswerRow).filter_by(review_id=review.id).order_by(AnswerRow.id))
    labels = {row.position: row.label for row in given if row.position is not None}
    positions = review.questions or list(labels)
    images = {image.position: image for image in predictions.at(positions)}
    remaining = len(positions) - len(labels)
    # No figure before the end: stopping when it looks good would break the interval's promise.
    is_scored = review.kind == "check" and not remaining
    right = sum(images[position].label == label for position, label in labels.items())
    unadapted = [predictions.name("unadapted", position) == label for position, label in labels.items()]
    return ReviewView(
        id=review.id,
        job_id=review.job_id,
        kind=review.kind,
        created_at=review.created_at,
        classes=answers.classes_of(session, predictions.job),
        questions=[Question(image=images[at], answered=at in labels, answer=labels.get(at)) for at in positions],
        remaining=remaining,
        accuracy=labelled_accuracy(right, len(positions)) if is_scored else None,
        source_only_accuracy=fmean(unadapted) if is_scored else None,
        child_id=review.child_id,
    )
