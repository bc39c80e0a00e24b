"""Taking in a model's later images, from a user or from model servers. They wait in SQL until a job has joined them."""

import hashlib
from collections.abc import Collection, Sequence
from datetime import datetime
from io import BytesIO
from typing import IO, Literal, NamedTuple

from pydantic import BaseModel, Field
from sqlalchemy import delete, func, insert, select
from sqlalchemy.orm import Session

from acclimate.core.contract.answers import Answer
from acclimate.core.contract.arrivals import UPLOADED, Newcomer, Reason
from acclimate.core.data.check import decoding_for
from acclimate.core.data.images.decode import decode_to_size
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.names import member_name
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.arrivals import ArrivalFigures, timeline
from acclimate.core.learning.questions import to_review
from acclimate.tasks.datasets import datasets, snapshots
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.models import answers, drafts, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.columns import now
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.queries import find
from acclimate.tasks.store.records import AnswerRow, DatasetRow, EvidenceRow, JobRow, LaterImageRow, ModelRow
from acclimate.tasks.store.workspace import Workspace

SERVER = Person(seat="server")
"""Corrections that come through a model server are this person's answers."""
SERVED = "From the model server"
_PICKED = ("review", "correction")
MOST_SENT = 32
"""The images in one request of a model server."""


class Correction(BaseModel):
    label: str | None


class Sent(BaseModel):
    """What a model server says of one image."""

    name: str = Field(max_length=500)
    reason: Literal["sample", "review", "correction"]
    answer: Correction | None = None


class Arrival(ArrivalFigures):
    """The figures of one arrival of images. They are the draft's, and `live` has those of the live version."""

    live: ArrivalFigures | None
    """The live version's. It is None if that has not labelled these images."""


class Arrivals(BaseModel):
    items: list[Arrival]
    """The oldest first."""
    waiting: int
    """The images that have come, and have no label yet."""
    job: jobs.JobView | None
    """The one that labels those."""
    to_review: int
    """The images that model servers sent, and that wait for a person's answer."""


class _Received(NamedTuple):
    image: ImageRecord
    sent: Sent


def browse(workspace: Workspace, model_id: str) -> Arrivals:
    with workspace.transaction() as session:  # before the draft, so that an image is never in neither
        waiting = session.scalar(select(func.count()).select_from(LaterImageRow).filter_by(model_id=model_id))
        job = jobs.joining(session, model_id)
    model, draft, _ = drafts.of_model(workspace, model_id)
    live = timeline(drafts.of_version(workspace, model.live_version).latest) if model.live_version else []
    theirs, (tests, doubtful) = {(each.name, each.at): each for each in live}, to_review(draft)
    items = [Arrival(**dict(each), live=theirs.get((each.name, each.at))) for each in timeline(draft)]
    return Arrivals(items=items, waiting=waiting, job=job, to_review=len(tests) + doubtful.sum())


def add(workspace: Workspace, model_id: str, dataset_id: str) -> Arrivals:
    """Queue a job at once that joins an uploaded target's images to the model. That data set can then be deleted."""
    draft = drafts.finished(workspace, model_id).draft
    later = snapshots.load(workspace, datasets.ready_snapshot_id(workspace, dataset_id, "target"))
    decoding_for(draft.evidence.facts.report.config.decoding, later.traits)
    with workspace.transaction() as session:
        lock(session)
        model, dataset = versions.locked(session, model_id), find(session, DatasetRow, dataset_id, "data set")
        viewers.project_for(model, dataset)
        known, time = _known(session, model, given := {each.sha256 for each in later.images}), now()
        picked = select(LaterImageRow.sha256).filter_by(model_id=model_id).where(LaterImageRow.reason.in_(_PICKED))
        overlaps = not given.isdisjoint(session.scalars(picked))
        overlaps |= not all(draft.evidence.is_fair[rows].all() for rows in draft.evidence.rows(given).values())
        reason: Reason = "remainder" if overlaps else "upload"
        new = [Newcomer(each, reason, dataset.name, time) for each in later.images if each.sha256 not in known]
        if not new:
            raise Conflict("nothing_new", f"The model already has every image of '{dataset.name}'.")
        keep(session, model_id, new)
        job_id = start(session, model)
    workspace.broker.send(job_id, gpu=False)
    return browse(workspace, model_id)


def receive(workspace: Workspace, model_id: str, files: Sequence[IO[bytes]], sent: Sequence[Sent]) -> None:
    """Keep what a model server sends. An image that the model has is not added again, so a repeat does no harm."""
    if len(files) != len(sent) or len(files) > MOST_SENT:
        raise AcclimateError("invalid_request", f"Send at most {MOST_SENT} files, and describe each in `images`.")
    model, draft, _ = drafts.finished(workspace, model_id)
    decoding = draft.evidence.facts.report.config.decoding
    with workspace.scratch_folder() as folder:
        received, time = list[_Received](), now()
        for file, each in zip(files, sent, strict=True):
            content = file.read()
            decode_to_size(BytesIO(content), 16, decoding)
            (place := folder / (sha256 := hashlib.sha256(content).hexdigest())).write_bytes(content)
            path = f"served/{time:%Y-%m-%d}/{sha256[:12]} {member_name(each.name.rpartition('/')[2][-100:])}"
            received.append(_Received(ImageRecord(path, sha256, place), each))
        stored = {each.image.sha256: each.image.file for each in received}
        with workspace.transaction() as session:
            holdings.require_room(workspace, session, model.project_id, sum(f.stat().st_size for f in stored.values()))
        holdings.store(workspace, model_id, stored)
    with workspace.transaction() as session:
        lock(session)
        target_id, model = answers.locked_target(session, model_id), versions.locked(session, model_id)
        known = _known(session, model, list(stored))
        distinct = {image.sha256: Newcomer(image, each.reason, SERVED, time) for image, each in received}
        keep(session, model_id, [each for sha256, each in distinct.items() if sha256 not in known])
        answers.record(session, target_id, _corrections(session, model, received, time))


def discard(workspace: Workspace, model_id: str) -> None:
    """Discard the images that wait to join the model, as when one of them keeps the others from joining."""
    with workspace.transaction() as session:
        lock(session)
        viewers.require_own(versions.locked(session, model_id).owner)
        hashes = session.scalars(select(LaterImageRow.sha256).filter_by(model_id=model_id)).all()
        session.execute(delete(LaterImageRow).filter_by(model_id=model_id))
        session.execute(delete(JobRow).filter_by(model_id=model_id, joins=True))
    holdings.release(workspace, model_id, hashes)


def keep(session: Session, model_id: str, newcomers: Sequence[Newcomer]) -> None:
    """Record that these images wait to join the model. Their files must be stored already."""
    rows = [
        {"model_id": model_id, "path": image.path, "sha256": image.sha256, "reason": reason, "name": name, "at": at}
        for image, reason, name, at in newcomers
    ]
    if rows:
        session.connection().execute(insert(LaterImageRow), rows)
        holdings.hold(session, model_id, [each.image.sha256 for each in newcomers])


def waiting_for(workspace: Workspace, session: Session, model_id: str) -> dict[int, Newcomer]:
    """Return the images that wait to join the model, by the ids of their rows, in the order in which they came.

    It stops before a second upload, which may have other images under the same paths.
    """
    found, uploads = {}, set()
    for row in session.scalars(select(LaterImageRow).filter_by(model_id=model_id).order_by(LaterImageRow.id)).all():
        uploads |= {row.at} if row.reason in UPLOADED else set()
        if len(uploads) > 1:
            break
        image = ImageRecord(row.path, row.sha256, workspace.storage.place(row.sha256))
        found[row.id] = Newcomer(image, row.reason, row.name, row.at)
    return found


def start(session: Session, model: ModelRow) -> str:
    """Queue the one job that joins the model's waiting images, and return its id. `model` must be locked."""
    if job_id := session.scalar(select(JobRow.id).filter_by(model_id=model.id, joins=True)):
        if session.get_one(JobRow, job_id).status in ("failed", "cancelled"):
            lifecycle.move(session, job_id, "queued", crashes=0, queued_at=now())
        return job_id
    adaptation = session.get_one(EvidenceRow, model.evidence_id).adaptation()
    session.add(job := JobRow(model_id=model.id, joins=True, owner=model.owner, **adaptation))
    session.flush()
    return job.id


def _known(session: Session, model: ModelRow, hashes: Collection[str]) -> set[str]:
    """Return those of `hashes` that the model has, or that wait to join it."""
    own = snapshots.rows_with(session, [session.get_one(EvidenceRow, model.evidence_id).target_snapshot_id], hashes)
    return {*(row.sha256 for row in own), *session.scalars(select(LaterImageRow.sha256).filter_by(model_id=model.id))}


def _corrections(session: Session, model: ModelRow, received: Sequence[_Received], time: datetime) -> list[Answer]:
    """Return the new answers among a server's corrections, which may call a class by an earlier name.

    An image whose class is not found gets no answer, and is left for a person.
    """
    ids: dict[str | None, str | None] = {key: each.id for each in model.classes for key in each.ids}
    ids.update([(None, None), *((each.name, each.id) for each in model.classes)])
    given = {each.image.sha256: each.sent.answer.label for each in received if each.sent.answer}
    own = select(AnswerRow.sha256, AnswerRow.label).filter_by(target_id=model.target_id, **SERVER.own)
    last = dict(session.execute(own.where(AnswerRow.sha256.in_(given)).order_by(AnswerRow.id)).all())
    new = {sha256: ids[name] for sha256, name in given.items() if name in ids}.items() - last.items()
    return [Answer(sha256, label, "chosen", time, SERVER.key) for sha256, label in sorted(new, key=str)]
