"""Giving, finding and taking back answers. People name a class by its name, and SQL by its id."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import BaseModel, Field
from sqlalchemy import ColumnElement, delete, exists, select, update
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import MEASURING, Answer, Draw, standing, votes
from acclimate.core.contract.classes import Classes, find_class, names_of
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.head import Decisions
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.models import answers, drafts, models, moving, predictions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import PAGE_SIZE, Page, find, lock_row
from acclimate.tasks.store.records import AnswerRow, AnswerTableRow, DatasetRow, ModelRow, Purpose
from acclimate.tasks.store.workspace import Workspace

_OF_TABLES: dict[Draw, Purpose] = {"table": "train", "scoring": "measure"}


class Vote(BaseModel):
    label: str | None
    """None means "none of these"."""
    draw: Draw
    author: str | None
    name: str
    """The author or, where there is no login, the start of the seat."""
    is_own: bool
    created_at: datetime


class ImageAnswer(BaseModel):
    sha256: str
    label: str | None
    """What most people said last. Of equals, the latest wins."""
    purpose: Purpose
    released: bool
    votes: list[Vote]
    """Each person's latest, the oldest first."""
    position: int | None = None
    path: str | None = None
    """These two are given where a model is named."""

    @property
    def is_disputed(self) -> bool:
        return len({vote.label for vote in self.votes}) > 1


class Search(BaseModel):
    """The filters for a search of answers. A filter that is left out matches every answer."""

    own: bool = Field(False, description="Only the images that you have answered.")
    disputed: bool = False
    label: str | None = Field(None, description="A class that someone gave; with `own`, that you gave.")
    no_class: bool = Field(False, description='Likewise for "none of these".')
    purpose: Purpose | None = None
    search: str = Field("", description="A part of the image's path.")
    sha256: str | None = None

    def passes(self, answer: ImageAnswer) -> bool:
        labels = [vote.label for vote in answer.votes if vote.is_own or not self.own]
        return (
            bool(labels)
            and (answer.is_disputed or not self.disputed)
            and (self.label is None or self.label in labels)
            and (None in labels or not self.no_class)
            and self.purpose in (None, answer.purpose)
            and self.search.casefold() in (answer.path or "").casefold()
            and self.sha256 in (None, answer.sha256)
        )


def described(given: Sequence[Answer], classes: Classes, person: Person | None = None) -> dict[str, ImageAnswer]:
    """Return the answer that stands for each image, by hash, in the order in which they were first answered."""
    names, histories = {key: each.name for each in classes for key in each.ids}, defaultdict(list)
    for answer in given:
        histories[answer.sha256].append(answer)

    def vote(answer: Answer) -> Vote:
        who = Person.of(answer.person)
        return Vote(
            label=answer.label and names.get(answer.label, answer.label),
            draw=answer.draw,
            author=who.author,
            name=who.author or who.seat[:8] or "someone",
            is_own=person is not None and answer.person == person.key,
            created_at=answer.created_at,
        )

    return {
        sha256: ImageAnswer(
            sha256=sha256,
            label=each.label and names.get(each.label, each.label),
            purpose="train" if each.teaches else "measure",
            released=each.released,
            votes=list(map(vote, votes(histories[sha256]))),
        )
        for sha256, each in standing(given, classes).items()
    }


def of_target(workspace: Workspace, target_id: str, person: Person | None = None) -> dict[str, ImageAnswer]:
    with workspace.transaction() as session:
        find(session, DatasetRow, target_id, "data set")
        given = answers.given(workspace, session, target_id).answers
        return described(given, answers.classes_of_target(session, target_id, given), person)


def browse(
    workspace: Workspace, model_id: str, person: Person, search: Search, *, offset: int = 0, limit: int = PAGE_SIZE
) -> Page[ImageAnswer]:
    """List a model's answered images that match `search`, the most recently answered first."""
    _, draft, given = drafts.of_model(workspace, model_id)
    found = described(given, draft.classes, person)
    found = {
        sha256: found[sha256].model_copy(
            update={"position": (at := int(rows[0])), "path": draft.evidence.paths[at].as_py()}
        )
        for sha256, rows in draft.evidence.rows(found).items()
    }
    listed = sorted(filter(search.passes, found.values()), key=lambda each: each.votes[-1].created_at, reverse=True)
    return Page(items=listed[offset : offset + limit], total=len(listed))


def give(
    workspace: Workspace,
    model: ModelRow,
    target_id: str,
    draft: Draft,
    labels: Mapping[str, str | None],
    draws: Mapping[str, Draw],
    person: Person,
) -> str:
    """Record `labels` by hash, and return the id of the target that got them. One undo takes them all back.

    An answer that only repeats the person's last for that image is left out. One for an image of the model's earlier
    target is kept, and the image comes along with the next job.
    """
    rows = draft.evidence.rows(labels)
    ids = {name: None if name is None else _class_id(model.classes, draft.classes, name) for name in labels.values()}
    grown_at = max((each.added_at for each in model.classes if each.added_at), default=None)
    with workspace.transaction() as session:
        target_id = _locked(session, target_id, model.id if target_id == model.target_id else None)
        if others := labels.keys() - rows.keys():
            now_model, sound = find(session, ModelRow, model.id, "model"), [key for key in others if key.isalnum()]
            if others != {each.sha256 for each in moving.images_of(workspace, session, now_model, sound)}:
                raise NotFound("image")
        own = select(AnswerRow).filter_by(target_id=target_id, **person.own).where(AnswerRow.sha256.in_(labels))
        last = {row.sha256: row for row in session.scalars(own.order_by(AnswerRow.id))}
        time, new = now(), []
        for sha256, name in labels.items():
            before = last.get(sha256)
            has_lapsed = before and name is None and grown_at and before.created_at < grown_at
            if not before or before.label != ids[name] or before.table_id or has_lapsed:
                is_first = draws[sha256] == "picked" and sha256 in rows and sha256 not in draft.answers
                predicted = (
                    draft.classes[Decisions.of(draft.scores(rows[sha256][:1])).labels[0]].id if is_first else None
                )
                new.append(Answer(sha256, ids[name], draws[sha256], time, person.key, predicted=predicted))
        answers.record(session, target_id, new)
    return target_id


def choose(
    workspace: Workspace, model_id: str, position: int, label: str | None, person: Person, expected: str = ""
) -> ImageAnswer:
    """Record or change the person's answer for an image that they chose to open."""
    model, draft, _ = drafts.of_model(workspace, model_id)
    _image_at(draft, position, expected)
    return _chosen(workspace, model, model.target_id, draft, position, label, person)


def choose_in_version(
    workspace: Workspace, version_id: str, position: int, label: str | None, person: Person
) -> ImageAnswer:
    row, _, today, *_ = drafts.of_version(workspace, version_id)
    return _chosen(workspace, row.model, row.evidence.target_id, today, position, label, person)


def take_back(workspace: Workspace, model_id: str, position: int, person: Person, expected: str = "") -> None:
    """Remove all of the person's own answers for one image."""
    model, draft, _ = drafts.of_model(workspace, model_id)
    _delete(workspace, model.target_id, person, AnswerRow.sha256 == _image_at(draft, position, expected), model_id)


def withdraw(workspace: Workspace, target_id: str, draw: Draw, person: Person) -> None:
    """Take back the person's answers of one `draw`. `table` and `scoring` take whole tables, whatever their draws."""
    if draw in _OF_TABLES:
        which = AnswerRow.table_id.in_(select(AnswerTableRow.id).filter_by(purpose=_OF_TABLES[draw]))
        _delete(workspace, target_id, person, which | (AnswerRow.draw == draw))
    else:
        _delete(workspace, target_id, person, (AnswerRow.draw == draw) & AnswerRow.table_id.is_(None))


def undo(workspace: Workspace, target_id: str, person: Person, model_id: str | None = None) -> None:
    """Take back what the person answered last, in whatever batch. A table is taken back only by its id."""
    with workspace.transaction() as session:
        target_id = _locked(session, target_id, model_id)
        if last := _last_time(session, target_id, person):
            session.execute(delete(AnswerRow).filter_by(target_id=target_id, created_at=last, **person.own))


def undoable(workspace: Workspace, target_id: str, person: Person) -> list[str]:
    """Return the hashes of the images whose answers `undo` would take back."""
    with workspace.transaction() as session:
        own = {"target_id": target_id, "created_at": _last_time(session, target_id, person), **person.own}
        return list(session.scalars(select(AnswerRow.sha256).filter_by(**own)))


def release(workspace: Workspace, target_id: str) -> None:
    """Release all of the target's answers that measure, so that they teach instead. They never measure again."""
    with workspace.transaction() as session:
        find(session, DatasetRow, target_id, "data set")
        measuring = update(AnswerRow).filter_by(target_id=target_id).where(AnswerRow.draw.in_(MEASURING))
        session.execute(measuring.values(released=True))


def _image_at(draft: Draft, position: int, expected: str = "") -> str:
    sha256 = draft.evidence.sha256(predictions.existing(draft, position))
    if expected not in ("", sha256):
        raise Conflict("image_moved", "The model was adapted again meanwhile. Load the page again, and open the image.")
    return sha256


def _chosen(
    workspace: Workspace, model: ModelRow, target_id: str, draft: Draft, at: int, label: str | None, person: Person
) -> ImageAnswer:
    sha256 = _image_at(draft, at)
    target_id = give(workspace, model, target_id, draft, {sha256: label}, {sha256: "chosen"}, person)
    with workspace.transaction() as session:
        history = [each for each in answers.given(workspace, session, target_id).answers if each.sha256 == sha256]
        classes = [*answers.classes_of_target(session, target_id, history), *model.classes]
    if not (answer := described(history, classes, person).get(sha256)):  # it was undone just now
        raise NotFound("answer")
    return answer.model_copy(update={"position": at, "path": draft.evidence.paths[at].as_py()})


def _class_id(classes: Classes, shown: Classes, name: str) -> str:
    """Return the id of the class `name`. A version may still show a class under the name that it was saved with."""
    try:
        return find_class(shown if name in {*names_of(shown)} - {*names_of(classes)} else classes, name).id
    except AcclimateError as error:
        raise models.with_way_to_add(error) from None


def _locked(session: Session, target_id: str, model_id: str | None) -> str:
    """Lock a target, and return its id. With `model_id`, lock the model's present target, which may be a newer one."""
    if model_id:
        return answers.locked_target(session, model_id)
    lock_row(session, DatasetRow, target_id)
    return find(session, DatasetRow, target_id, "data set").id


def _last_time(session: Session, target_id: str, person: Person) -> datetime | None:
    own = select(AnswerRow.created_at).filter_by(target_id=target_id, table_id=None, **person.own)
    return session.scalar(own.where(AnswerRow.draw.not_in(_OF_TABLES)).order_by(AnswerRow.id.desc()).limit(1))


def _delete(
    workspace: Workspace, target_id: str, person: Person, which: ColumnElement[bool], model_id: str | None = None
) -> None:
    with workspace.transaction() as session:
        target_id = _locked(session, target_id, model_id)
        session.execute(delete(AnswerRow).filter_by(target_id=target_id, **person.own).where(which))
        is_empty = AnswerTableRow.held.is_(None) & ~exists().where(AnswerRow.table_id == AnswerTableRow.id)
        session.execute(delete(AnswerTableRow).filter_by(target_id=target_id).where(is_empty))
