"""A target's answers. Each belongs to an image, so every job on that target can use it.

An image's first answer decides what it is for. If that was drawn at random or given for scoring, the image measures
and never trains, until a user releases it. Then it trains, and never measures again.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel
from sqlalchemy import Select, delete, insert, select, update
from sqlalchemy.orm import Session

from acclimate.core.contract.job import Labels
from acclimate.core.errors import AcclimateError
from acclimate.tasks.results.predictions import Predictions, images_with
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.queries import PAGE_SIZE, Page, View, find
from acclimate.tasks.store.records import AnswerRow, DatasetRow, Draw, JobRow, SnapshotRow
from acclimate.tasks.store.workspace import Workspace

Purpose = Literal["train", "measure"]
MEASURING: tuple[Draw, ...] = ("random", "scoring")


@dataclass(frozen=True)
class Person:
    author: str | None = None
    """The account's name; None where there is no login."""
    seat: str = ""
    """Tells apart browsers that share an account, or have none."""


class Vote(View):
    label: str | None
    """None means "none of these"."""
    draw: Draw
    author: str | None
    created_at: datetime


class ImageAnswer(BaseModel):
    sha256: str
    label: str | None
    """What most people said last. Of equals, the latest wins."""
    purpose: Purpose
    released: bool
    votes: list[Vote]
    """Each person's latest, the oldest first."""

    @property
    def is_disputed(self) -> bool:
        return len({vote.label for vote in self.votes}) > 1


def standing(session: Session, target_id: str) -> dict[str, ImageAnswer]:
    """By the image's hash."""
    histories: dict[str, list[Any]] = defaultdict(list)
    for row in session.execute(select(AnswerRow.__table__).filter_by(target_id=target_id).order_by(AnswerRow.id)):
        histories[row.sha256].append(row)
    return {sha256: _standing(history) for sha256, history in histories.items()}


def of_target(workspace: Workspace, target_id: str) -> dict[str, ImageAnswer]:
    with workspace.transaction() as session:
        find(session, DatasetRow, target_id, "data set")
        return standing(session, target_id)


def browse(
    workspace: Workspace, target_id: str, *, disputed: bool = False, offset: int = 0, limit: int = PAGE_SIZE
) -> Page[ImageAnswer]:
    """In the order in which the images were first answered."""
    listed = [each for each in of_target(workspace, target_id).values() if each.is_disputed or not disputed]
    return Page(items=listed[offset : offset + limit], total=len(listed))


def answered(target_id: str) -> Select[str]:
    return select(AnswerRow.sha256).filter_by(target_id=target_id)


def record(
    session: Session, target_id: str, labels: Mapping[str, str | None], draw: Draw, person: Person, **links: object
) -> None:
    """`labels` are by the image's hash. They share one time, and are taken back together."""
    common = {"target_id": target_id, "draw": draw, "created_at": now(), **vars(person), **links}
    if rows := [common | {"sha256": sha256, "label": label} for sha256, label in labels.items()]:
        session.execute(insert(AnswerRow), rows)


def give(workspace: Workspace, job_id: str, position: int, label: str | None, person: Person) -> ImageAnswer:
    """For an image that the person chose to open."""
    predictions = Predictions(workspace, job_id)
    job, sha256 = predictions.job, predictions.whole(position).sha256
    with workspace.transaction() as session:
        check_class(session, job, label)
        record(session, job.target_id, {sha256: label}, "chosen", person)
        return standing(session, job.target_id)[sha256]


def release(workspace: Workspace, target_id: str) -> None:
    """Let all answers that measure train instead."""
    with workspace.transaction() as session:
        find(session, DatasetRow, target_id, "data set")
        measuring = update(AnswerRow).filter_by(target_id=target_id).where(AnswerRow.draw.in_(MEASURING))
        session.execute(measuring.values(released=True))


def withdraw(workspace: Workspace, target_id: str, draw: Draw, author: str | None) -> None:
    """Take back an author's own answers of one kind, such as those of a wrong table."""
    with workspace.transaction() as session:
        find(session, DatasetRow, target_id, "data set")
        session.execute(delete(AnswerRow).filter_by(target_id=target_id, draw=draw, author=author))


def for_training(session: Session, target_id: str, source_snapshot_id: str) -> Labels:
    """By path. An answer that names a class of another source is left out."""
    known = {None, *session.get_one(SnapshotRow, source_snapshot_id).classes}
    given = {key: each.label for key, each in standing(session, target_id).items() if each.purpose == "train"}
    rows = answered_images(session, target_id)
    return {row.path: given[row.sha256] for row in rows if row.sha256 in given and given[row.sha256] in known}


def answered_images(session: Session, target_id: str) -> list[Any]:
    return images_with(session, session.get_one(DatasetRow, target_id).snapshot_id, answered(target_id))


def classes_of(session: Session, job: JobRow) -> list[str]:
    return list(session.get_one(SnapshotRow, job.source_snapshot_id).classes)


def check_class(session: Session, job: JobRow, label: str | None) -> None:
    if label is not None and label not in classes_of(session, job):
        raise AcclimateError("unknown_class", f"'{label}' is not one of the source's classes.")


def _standing(history: list[Any]) -> ImageAnswer:
    latest = {row.author or row.seat: row for row in history}
    votes = sorted(latest.values(), key=lambda row: row.id)
    released = any(row.released for row in history)
    return ImageAnswer(
        sha256=history[0].sha256,
        label=Counter(vote.label for vote in reversed(votes)).most_common(1)[0][0],
        purpose="measure" if history[0].draw in MEASURING and not released else "train",
        released=released,
        votes=votes,
    )
