"""A target's answers in SQL. Each belongs to an image, so all models on that target share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import func, insert, select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import Answer
from acclimate.core.contract.classes import Class, numbers_of, source_classes
from acclimate.tasks.errors import NotFound
from acclimate.tasks.store.queries import lock_row
from acclimate.tasks.store.records import AnswerRow, DatasetRow, ModelRow
from acclimate.tasks.store.workspace import Workspace


@dataclass(frozen=True)
class Person:
    author: str | None = None
    """The account's name; None where there is no login."""
    seat: str = ""
    """It tells apart the browsers that share an account, or have none."""

    @property
    def key(self) -> str:
        """Return the key that says whose an answer is: the account's at any seat, or with no account the seat's."""
        return f"account {self.author}" if self.author else f"seat {self.seat}"

    @classmethod
    def of(cls, key: str) -> "Person":
        kind, _, name = key.partition(" ")
        return cls(author=name) if kind == "account" else cls(seat=name)

    @property
    def own(self) -> dict[str, str | None]:
        """Return the `filter_by` arguments that select this person's rows."""
        return {"author": self.author} if self.author else {"author": None, "seat": self.seat}


class StoredAnswers(NamedTuple):
    state: tuple[Any, ...]
    """Two different sets of answers never have the same one."""
    answers: Sequence[Answer]


def state_of(session: Session, target_id: str) -> tuple[Any, ...]:
    """Return a value that changes whenever the target's answers do. It includes a time, since SQLite reuses ids."""
    summary = func.count(), func.count().filter(AnswerRow.released), func.sum(AnswerRow.id)
    query = select(*summary, func.max(AnswerRow.created_at)).where(AnswerRow.target_id == target_id)
    return target_id, *session.execute(query).one()


def given(workspace: Workspace, session: Session, target_id: str) -> StoredAnswers:
    """Return the target's answers. They are cached, and read again only if some process has changed them."""
    last = _last_read(workspace, target_id)
    if (found := last.get(target_id)) and found.state == state_of(session, target_id):
        return found
    columns = "id", "sha256", "label", "draw", "created_at", "author", "seat", "released", "predicted"
    query = select(*(AnswerRow.__table__.c[name] for name in columns)).filter_by(target_id=target_id)
    rows = session.connection().execute(query.order_by(AnswerRow.id)).all()
    answers = [
        Answer(sha256, label, draw, time, Person(author, seat).key, released, predicted)
        for _, sha256, label, draw, time, author, seat, released, predicted in rows
    ]
    # The state is taken from these very rows, since they may have changed between two queries.
    counts = len(rows), sum(each.released for each in answers), sum(row[0] for row in rows) or None
    state = target_id, *counts, max((each.created_at for each in answers), default=None)
    found = last[target_id] = StoredAnswers(state, answers)
    return found


@lru_cache(maxsize=8)
def _last_read(_workspace: Workspace, _target_id: str) -> dict[str, StoredAnswers]:
    return {}


def record(session: Session, target_id: str, answers: Sequence[Answer], table_id: str | None = None) -> None:
    names, common = ("sha256", "label", "draw", "created_at", "released", "predicted"), {"target_id": target_id}
    rows = [{name: getattr(each, name) for name in names} | vars(Person.of(each.person)) for each in answers]
    if rows:
        session.connection().execute(insert(AnswerRow), [row | common | {"table_id": table_id} for row in rows])


def classes_of_target(session: Session, target_id: str, answers: Sequence[Answer]) -> list[Class]:
    """Return the classes of all the target's models, the newest model's first, and any other that an answer names."""
    found: list[Class] = []
    query = select(ModelRow.classes).filter_by(target_id=target_id).order_by(ModelRow.created_at.desc())
    for classes in (*session.scalars(query), source_classes({each.label: 0 for each in answers if each.label})):
        known = numbers_of(found)
        found += [each for each in classes if each.id not in known]
    return found


def locked_target(session: Session, model_id: str) -> str:
    """Lock the model's target, and return its id. No other transaction can then add answers or replace the target."""
    query, locked = select(ModelRow.target_id).filter_by(id=model_id), None
    while (target_id := session.scalar(query)) != locked:
        lock_row(session, DatasetRow, str(locked := target_id))
    if locked is None:
        raise NotFound("model")
    return locked
