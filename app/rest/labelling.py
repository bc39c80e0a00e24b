"""A target's answers: giving them, learning from them and measuring with them."""

from typing import Annotated

from fastapi import Depends, Header, Response
from pydantic import BaseModel, Field

from acclimate.app.access.routing import Body, Caller, Here, Limit, Offset, Position, new_router
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.labelling import answer_tables, answers, batches, comparing, learning, measurements
from acclimate.tasks.labelling.answers import ImageAnswer, Person, Purpose
from acclimate.tasks.labelling.batches import BatchView
from acclimate.tasks.store.queries import PAGE_SIZE, Page
from acclimate.tasks.store.records import BatchPurpose, Draw

router = new_router("labelling")


def _person(caller: Caller, acclimate_seat: Annotated[str, Header(max_length=64)] = "") -> Person:
    return Person(caller, acclimate_seat)


Who = Annotated[Person, Depends(_person)]


class Answer(Body):
    label: str | None = Field(description='A source class, or null for "none of these".')


class BatchAnswer(Answer):
    images: list[str] = Field(min_length=1, max_length=1000, description="The SHA-256 of each.")


class NewBatch(Body):
    purpose: BatchPurpose | None = Field(None, description="Default: that of your unfinished batch, or else both.")
    other_id: str | None = Field(None, description="The job to compare with.")


class Skip(Body):
    image: str


class AnswerTable(Body):
    table_id: str
    purpose: Purpose


class Added(BaseModel):
    answers: int


@router.post("/jobs/{job_id}/batches")
def deal_batch(workspace: Here, person: Who, job_id: str, body: NewBatch) -> BatchView:
    return batches.deal(workspace, job_id, person, body.purpose, body.other_id)


@router.post("/batches/{batch_id}/answers")
def answer_in_batch(workspace: Here, person: Who, batch_id: str, body: BatchAnswer) -> BatchView:
    return batches.answer(workspace, batch_id, body.images, body.label, person)


@router.post("/batches/{batch_id}/skip")
def skip_in_batch(workspace: Here, person: Who, batch_id: str, body: Skip) -> BatchView:
    return batches.skip(workspace, batch_id, body.image, person)


@router.post("/batches/{batch_id}/undo")
def undo_in_batch(workspace: Here, person: Who, batch_id: str) -> BatchView:
    return batches.undo(workspace, batch_id, person)


@router.put("/jobs/{job_id}/predictions/{position}/answer")
def answer_image(workspace: Here, person: Who, job_id: str, position: Position, body: Answer) -> ImageAnswer:
    return answers.give(workspace, job_id, position, body.label, person)


@router.post("/jobs/{job_id}/learn")
def learn(workspace: Here, caller: Caller, job_id: str) -> JobView:
    """The job that has all of the target's answers for training. It is queued if there is none yet."""
    return learning.learn(workspace, job_id, caller)


@router.get("/jobs/{job_id}/scores")
def score_classes(workspace: Here, job_id: str) -> measurements.Scores:
    return measurements.scores(workspace, job_id)


@router.get("/jobs/{job_id}/contrast")
def contrast_jobs(workspace: Here, job_id: str, other_id: str) -> comparing.Contrast:
    return comparing.contrast(workspace, job_id, other_id)


@router.get("/datasets/{dataset_id}/answers")
def list_answers(
    workspace: Here, dataset_id: str, disputed: bool = False, offset: Offset = 0, limit: Limit = PAGE_SIZE
) -> Page[ImageAnswer]:
    return answers.browse(workspace, dataset_id, disputed=disputed, offset=offset, limit=limit)


@router.get("/datasets/{dataset_id}/answers.csv", response_class=Response)
def download_answers(workspace: Here, dataset_id: str, purpose: Purpose | None = None) -> Response:
    name = f"answers-to-{purpose}" if purpose else "answers"
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(answer_tables.as_csv(workspace, dataset_id, purpose), media_type="text/csv", headers=headers)


@router.post("/datasets/{dataset_id}/answers")
def add_answers(workspace: Here, person: Who, dataset_id: str, body: AnswerTable) -> Added:
    return Added(answers=answer_tables.add(workspace, dataset_id, body.table_id, body.purpose, person))


@router.post("/datasets/{dataset_id}/answers/release", status_code=204)
def release_answers(workspace: Here, dataset_id: str) -> None:
    """Let the answers that measure train instead. They never measure again."""
    answers.release(workspace, dataset_id)


@router.delete("/datasets/{dataset_id}/answers", status_code=204)
def withdraw_answers(workspace: Here, caller: Caller, dataset_id: str, draw: Draw) -> None:
    """Take back your own answers of one kind."""
    answers.withdraw(workspace, dataset_id, draw, caller)
