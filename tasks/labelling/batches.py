"""Dealing a model's images to the people who label it. What one person has been dealt, nobody else gets.

Each person has one batch at a time, and beside it one question.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from functools import partial
from itertools import dropwhile

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import Draw
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import questions, teaching
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.predictions import Prediction, predictions_at
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answering
from acclimate.tasks.models import drafts, measurements, models, predictions, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.models.drafts import CurrentModel
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import find, lock_row
from acclimate.tasks.store.records import BatchPurpose, BatchRow, DatasetRow, Dealing, ModelRow, VersionRow
from acclimate.tasks.store.records.answers import KEPT_FOR
from acclimate.tasks.store.workspace import Workspace

SIZE = 20  # about a minute's work
LOOK_ALIKES = 12
_SINGLE = ("question", "review")
"""The purposes of a batch that is only a person's one question."""
_NOT_SKIPPABLE = "Skipping a randomly drawn image would bias the measurement."

Labels = Mapping[str, str | None]
"""An image's hash → the name of its class, or None for "none of these"."""


class Dealt(BaseModel):
    image: Prediction
    draw: Draw
    answered: bool
    answer: str | None


class BatchView(BaseModel):
    id: str
    model_id: str
    job_id: str | None
    other_id: str | None
    purpose: BatchPurpose
    classes: list[str]
    images: list[Dealt]
    """It is empty if nothing was left to ask."""
    can_undo: bool

    @property
    def waiting(self) -> list[Dealt]:
        return [each for each in self.images if not each.answered]


class Question(BaseModel):
    image: Prediction | None
    """It is None if nothing is left to ask."""
    classes: list[str]
    progress: models.Progress
    can_undo: bool


def ask(
    workspace: Workspace, model_id: str, person: Person, skipping: str | None = None, *, reviews: bool | None = None
) -> Question:
    """Pick the image whose answer would teach the newest draft most. The person is never asked `skipping` again.

    With `reviews`, the image is one that a model server sent. By default, that is as for the person's last question.
    """
    model, draft, given = living = drafts.of_model(workspace, model_id)
    with workspace.transaction() as session:
        own = _own(session, model_id, person, is_question=True)
    if own and own.images.get(skipping or "") == "random":
        raise Conflict("not_skippable", _NOT_SKIPPABLE)
    skipped = _skipped(own) | dict.fromkeys(draft.evidence.rows([skipping] if skipping else []), "skipped")
    reviews = bool(own and own.purpose == "review") if reviews is None else reviews
    pick = partial(_reviewing, draft, skipped) if reviews else partial(_teaching, draft, 1, skipped)
    new = BatchRow(purpose="review" if reviews else "question", images=skipped, **vars(person))
    lease = _leased(workspace, living, new, pick)
    asked = _shown(draft, [sha256 for sha256, draw in lease.images.items() if draw != "skipped"])
    return Question(
        image=next(iter(asked.values()), None),
        classes=draft.names,
        progress=models.Progress(**teaching.progress(draft, given)._asdict()),
        can_undo=bool(answering.undoable(workspace, model.target_id, person)),
    )


def answer_question(
    workspace: Workspace, model_id: str, labels: Labels, person: Person, *, are_look_alikes: bool = False
) -> Question:
    """Learn from `labels`, and ask the next question. An image that was not dealt to the person counts as chosen."""
    model, draft, _ = drafts.of_model(workspace, model_id)
    with workspace.transaction() as session:
        own = session.scalars(select(BatchRow.images).filter_by(model_id=model_id, **vars(person)))
        dealt = {sha256: draw for images in own for sha256, draw in _in_turn(images, draft, labels).items()}
    draws = _draws(labels, dealt, "look-alike" if are_look_alikes else "chosen")
    answering.give(workspace, model, model.target_id, draft, labels, draws, person)
    return ask(workspace, model_id, person)


def undo_question(workspace: Workspace, model_id: str, person: Person) -> Question:
    answering.undo(workspace, models.summary(workspace, model_id).target_id, person, model_id)
    return ask(workspace, model_id, person)


def deal(
    workspace: Workspace,
    model_id: str,
    person: Person,
    purpose: BatchPurpose | None = None,
    *,
    job_id: str | None = None,
    other_id: str | None = None,
    size: int = SIZE,
    anew: bool = False,
    arrival: int | None = None,
) -> BatchView:
    """Deal the person a batch, or return their unfinished one unless another `purpose` or `anew` is asked for.

    `compare` is between the versions `job_id` and `other_id`. `check` is of `job_id`, or else of the checked version.
    If `arrival` is given, the test images come from that arrival only.
    """
    if (purpose == "compare") != bool(other_id):
        raise AcclimateError(
            "invalid_request", "The purpose compare needs an other_id, and no other purpose takes one."
        )
    model, draft, _ = living = drafts.of_model(workspace, model_id)
    if purpose == "check":
        job_id = job_id or model.checked_version
    elif other_id:
        jobs.model_of(workspace, other_id)  # a refusal saves nothing
        job_id = job_id or versions.save(workspace, model_id)
    with workspace.transaction() as session:
        own = _own(session, model_id, person)
        is_alike = own and not anew and arrival is None and purpose in (None, own.purpose) and other_id == own.other_id
        if own and is_alike and (own.job_id == job_id or purpose not in ("check", "compare")) and _waiting(own, draft):
            own.used_at, own.job_id = now(), own.job_id if own.purpose == "check" else job_id
        else:
            skipped, own = _skipped(own), None
    if not own:
        new = BatchRow(purpose=purpose or "improve", job_id=job_id, other_id=other_id, images=skipped, **vars(person))
        own = _leased(workspace, living, new, _picker(workspace, living, new, size, arrival))
    return _view(workspace, own)


def current(workspace: Workspace, model_id: str, person: Person) -> BatchView | None:
    with workspace.transaction() as session:
        own = _own(session, find(session, ModelRow, model_id, "model").id, person)
    return _view(workspace, own) if own else None


def answer(workspace: Workspace, batch_id: str, labels: Labels, person: Person) -> BatchView:
    """Record the person's answers for a batch. An image that is not in the batch counts as a look-alike."""
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
    model, draft, _ = drafts.of_model(workspace, batch.model_id)
    draws = _draws(labels, _in_turn(batch.images, draft, labels), "look-alike")
    answering.give(workspace, model, model.target_id, draft, labels, draws, person)
    return _view(workspace, batch)


def skip(workspace: Workspace, batch_id: str, sha256: str, person: Person) -> BatchView:
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
        if batch.images.get(sha256) != "picked":
            raise Conflict("not_skippable", _NOT_SKIPPABLE)
        batch.images = batch.images | {sha256: "skipped"}
    return _view(workspace, batch)


def undo(workspace: Workspace, batch_id: str, person: Person) -> BatchView:
    with workspace.transaction() as session:
        batch = _open(session, batch_id, person)
    answering.undo(workspace, models.summary(workspace, batch.model_id).target_id, person, batch.model_id)
    return _view(workspace, batch)


def look_alikes(workspace: Workspace, model_id: str, position: int) -> list[Prediction]:
    """Return an image's neighbours and their neighbours, nearest first, except those already answered or dealt."""
    model, draft, _ = drafts.of_model(workspace, model_id)
    with workspace.transaction() as session:
        taken = _rows(draft, _taken(session, model))
    return predictions_at(
        draft, questions.look_alikes(draft, predictions.existing(draft, position), LOOK_ALIKES, taken)
    )


_Picker = Callable[[Collection[str]], dict[str, Dealing]]
"""It returns new images by their hashes, none of which is among those that it is given."""


def _picker(workspace: Workspace, living: CurrentModel, batch: BatchRow, size: int, arrival: int | None) -> _Picker:
    model, draft, _ = living
    if batch.purpose in ("check", "compare"):
        frozen = drafts.of_version(workspace, batch.job_id) if batch.job_id else None
        if frozen and frozen.row.evidence.target_id != model.target_id:
            raise Conflict("other_target", "The model has later images than this version. Use one that has them.")
        if batch.job_id and batch.other_id:
            ours, theirs = measurements.rivals(workspace, batch.job_id, batch.other_id)
            return partial(_testing, ours, partial(questions.ask_to_compare, ours, theirs, size), "differing")
        checked = frozen and replace(frozen.today, goal=model.goal, tries=model.tries)
        if not (checked and checked.check and checked.check.rule.state != "unchecked"):
            raise Conflict("not_checking", "No check of the model's goal has begun. Start one first.")
        return partial(_testing, checked, partial(questions.ask_to_check, checked, size), "check")
    count = {"both": size // 2, "measure": size}.get(batch.purpose, 0)

    def pick(taken: Collection[str]) -> dict[str, Dealing]:
        tests = _testing(draft, partial(questions.ask_to_measure, draft, count, arrival=arrival), "random", taken)
        return _teaching(draft, 0 if batch.purpose == "measure" else size - len(tests), batch.images, taken) | tests

    return pick


def _teaching(draft: Draft, count: int, skipped: Collection[str], taken: Collection[str]) -> dict[str, Dealing]:
    rows = questions.ask(draft, count, _rows(draft, {*skipped, *taken}))
    return dict.fromkeys(map(draft.evidence.sha256, rows), "picked")


def _reviewing(draft: Draft, skipped: Collection[str], taken: Collection[str]) -> dict[str, Dealing]:
    rows = questions.ask_to_review(draft, _rows(draft, {*skipped, *taken}))
    return {draft.evidence.sha256(row): "random" if draft.evidence.is_test[row] else "picked" for row in rows}


def _testing(
    draft: Draft, first: Callable[[list[int]], list[int]], draw: Draw, taken: Collection[str]
) -> dict[str, Dealing]:
    return dict.fromkeys(map(draft.evidence.sha256, first(_rows(draft, taken))), draw)


def _leased(workspace: Workspace, living: CurrentModel, new: BatchRow, pick: _Picker) -> BatchRow:
    """Fill `new` and replace the person's last batch with it. Picking holds no lock, so it repeats after a clash."""
    model, person, is_question = living.model, Person(new.author, new.seat), new.purpose in _SINGLE
    with workspace.transaction() as session:
        taken = _taken(session, model, _own(session, model.id, person, is_question=is_question))
    while True:
        images = pick(taken)
        with workspace.transaction() as session:
            lock_row(session, DatasetRow, model.target_id)
            find(session, ModelRow, model.id, "model")
            old = _own(session, model.id, person, is_question=is_question)
            if (taken := _taken(session, model, old)).isdisjoint(images):
                if old:
                    session.delete(old)
                new.model_id, new.images = model.id, new.images | images
                session.add(new)
                return new


def _taken(session: Session, model: ModelRow, but: BatchRow | None = None) -> set[str]:
    """Return the images that someone has been dealt, for any model on the same target."""
    batches = select(BatchRow.images).join(ModelRow).where(ModelRow.target_id == model.target_id)
    dealt = session.scalars(batches.where(BatchRow.used_at > now() - KEPT_FOR, BatchRow.id != (but.id if but else "")))
    return {sha256 for images in dealt for sha256, draw in images.items() if draw != "skipped"}


def _own(session: Session, model_id: str, person: Person, *, is_question: bool = False) -> BatchRow | None:
    own = session.scalars(select(BatchRow).filter_by(model_id=model_id, **vars(person)))
    return next((each for each in own if (each.purpose in _SINGLE) == is_question), None)


def _open(session: Session, batch_id: str, person: Person) -> BatchRow:
    lock_row(session, BatchRow, batch_id)
    if (batch := find(session, BatchRow, batch_id, "batch")).purpose in _SINGLE:
        raise NotFound("batch")
    if Person(batch.author, batch.seat) != person:
        raise Conflict("not_your_batch", "This batch was dealt to someone else. Ask for one of your own.")
    batch.used_at = now()
    return batch


def _skipped(batch: BatchRow | None) -> dict[str, Dealing]:
    return {sha256: draw for sha256, draw in batch.images.items() if draw == "skipped"} if batch else {}


def _waiting(batch: BatchRow, draft: Draft) -> bool:
    return bool(draft.evidence.rows(batch.images.keys() - _skipped(batch).keys() - draft.answers.keys()))


def _in_turn(dealt: Mapping[str, Dealing], draft: Draft, labels: Labels) -> dict[str, Dealing]:
    """Take the draw `random` from the images after the first one left open, since a person may leave the hard ones."""
    drawn = [sha256 for sha256, draw in dealt.items() if draw == "random"]
    later = dropwhile(lambda sha256: sha256 in labels or sha256 in draft.answers, drawn)
    return {**dealt, **dict.fromkeys(later, "check")}


def _draws(labels: Labels, dealt: Mapping[str, Dealing], otherwise: Draw) -> dict[str, Draw]:
    return {key: "picked" if (draw := dealt.get(key, otherwise)) == "skipped" else draw for key in labels}


def _rows(draft: Draft, hashes: Collection[str]) -> list[int]:
    return [row for rows in draft.evidence.rows(sorted(hashes)).values() for row in rows.tolist()]


def _shown(draft: Draft, hashes: Collection[str]) -> dict[str, Prediction]:
    return {each.sha256: each for each in predictions_at(draft, (at[0] for at in draft.evidence.rows(hashes).values()))}


def _view(workspace: Workspace, batch: BatchRow) -> BatchView:
    """Describe a batch. One for a check shows the labels of the version being checked, while that version exists."""
    model, draft, _ = drafts.of_model(workspace, batch.model_id)
    with workspace.transaction() as session:
        frozen = session.get(VersionRow, batch.job_id) if batch.purpose == "check" else None
    present = draft.evidence.rows(batch.images)  # all, unless the model has moved on to later images
    images = _shown(drafts.of_version(workspace, frozen.id).saved if frozen else draft, present)
    names = {each.id: each.name for each in draft.classes}
    labels = {key: names.get(each.label or "", each.label) for key in images if (each := draft.answers.get(key))}
    dealt = [
        Dealt(image=image, draw=draw, answered=sha256 in labels, answer=labels.get(sha256))
        for sha256, image in images.items()
        if (draw := batch.images[sha256]) != "skipped"
    ]
    stored = {key: getattr(batch, key) for key in ("id", "model_id", "job_id", "other_id", "purpose")}
    return BatchView(
        **stored,
        classes=draft.names,
        images=dealt,
        can_undo=bool(answering.undoable(workspace, model.target_id, Person(batch.author, batch.seat))),
    )
