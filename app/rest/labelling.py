"""A model's questions and answers, and its tables of them."""

from typing import Annotated, Literal, Self

from fastapi import Depends, Header, Query, Response
from pydantic import Field, model_validator

from acclimate.app.access.routing import Body, Caller, Here, Limit, Offset, Position, new_router
from acclimate.app.rest.models import Learning
from acclimate.app.rest.results import Paged
from acclimate.core.contract.answers import Draw
from acclimate.core.data.tables.choice import TableChoice, TableReading
from acclimate.core.learning.predictions import Prediction
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answer_tables, answering, batches
from acclimate.tasks.labelling.answer_tables import AnswerTableView, Keep
from acclimate.tasks.labelling.answering import ImageAnswer
from acclimate.tasks.labelling.batches import BatchView, Question
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store.queries import PAGE_SIZE, Page
from acclimate.tasks.store.records import BatchPurpose, Purpose

router = new_router("labelling")

_LABEL = 'A class, or null for "none of these".'


def _person(caller: Caller, acclimate_seat: Annotated[str, Header(max_length=64)] = "") -> Person:
    return Person(caller, acclimate_seat)


Who = Annotated[Person, Depends(_person)]
Expected = Annotated[str, Query(description="The image's SHA-256. Positions change when a model is adapted again.")]


class Answer(Body):
    label: str | None = Field(description=_LABEL)


class Answers(Body):
    images: list[str] = Field([], max_length=1000, description="The SHA-256 of each image that gets `label`.")
    label: str | None = Field(None, description=_LABEL)
    labels: dict[str, str | None] = Field({}, max_length=1000, description="Other images' labels, by SHA-256.")

    @model_validator(mode="after")
    def _has_answers(self) -> Self:
        if not (self.images or self.labels) or bool(self.images) != ("label" in self.model_fields_set):
            raise ValueError("give images with their label, or labels")
        return self

    @property
    def by_hash(self) -> dict[str, str | None]:
        return dict.fromkeys(self.images, self.label) | self.labels


class Teaching(Answers):
    are_look_alikes: bool = False


class NewBatch(Body):
    purpose: BatchPurpose | None = Field(None, description="Default: that of your unfinished batch, or else improve.")
    other_id: str | None = Field(None, description="The version to compare with.")
    size: int = Field(batches.SIZE, ge=0, le=100)
    anew: bool = Field(False, description="Give up your unfinished batch, and deal the images that come first now.")
    arrival: int | None = Field(None, ge=0, description="Measure on the test images of the arrival with this number.")


class Skip(Body):
    image: str


class AnswerTable(TableChoice):
    table_id: str
    purpose: Purpose


class ModelTable(AnswerTable, Learning):
    pass


class Preview(TableChoice, Learning):
    target_id: str
    purpose: Purpose | Literal["baseline"] = "train"
    source_id: str | None = Field(None, description="For a new job, the source whose classes it names.")
    model_id: str | None = Field(None, description="The model whose classes it names.")


class Decision(Body):
    keep: Keep = Field(description="Whose label is taken where the two differ.")


class PagedSearch(Paged, answering.Search):
    pass


@router.post("/models/{model_id}/question")
def ask(workspace: Here, person: Who, model_id: str, review: bool = False) -> Question:
    """Get the image whose answer would teach the draft most. Nobody else is asked about it meanwhile.

    With `review`, this question and those that follow it are about the images that model servers sent.
    """
    return batches.ask(workspace, model_id, person, reviews=review)


@router.post("/models/{model_id}/answers")
def teach(workspace: Here, person: Who, model_id: str, body: Teaching) -> Question:
    """Give answers, and get the next question from the draft that has learnt them."""
    return batches.answer_question(workspace, model_id, body.by_hash, person, are_look_alikes=body.are_look_alikes)


@router.post("/models/{model_id}/skip")
def skip(workspace: Here, person: Who, model_id: str, body: Skip) -> Question:
    return batches.ask(workspace, model_id, person, body.image)


@router.post("/models/{model_id}/undo")
def undo(workspace: Here, person: Who, model_id: str) -> Question:
    return batches.undo_question(workspace, model_id, person)


@router.get("/models/{model_id}/answers")
def search_answers(
    workspace: Here, person: Who, model_id: str, search: Annotated[PagedSearch, Query()]
) -> Page[ImageAnswer]:
    return answering.browse(workspace, model_id, person, search, offset=search.offset, limit=search.limit)


@router.put("/models/{model_id}/predictions/{position}/answer")
def answer_image(
    workspace: Here, person: Who, model_id: str, position: Position, body: Answer, expected: Expected = ""
) -> ImageAnswer:
    return answering.choose(workspace, model_id, position, body.label, person, expected)


@router.delete("/models/{model_id}/predictions/{position}/answer", status_code=204)
def take_back_answer(workspace: Here, person: Who, model_id: str, position: Position, expected: Expected = "") -> None:
    answering.take_back(workspace, model_id, position, person, expected)


@router.put("/jobs/{job_id}/predictions/{position}/answer")
def answer_image_of_job(workspace: Here, person: Who, job_id: str, position: Position, body: Answer) -> ImageAnswer:
    return answering.choose_in_version(workspace, job_id, position, body.label, person)


@router.get("/models/{model_id}/predictions/{position}/look-alikes")
def list_look_alikes(workspace: Here, model_id: str, position: Position) -> list[Prediction]:
    return batches.look_alikes(workspace, model_id, position)


@router.post("/models/{model_id}/batches")
def deal_batch(workspace: Here, person: Who, model_id: str, body: NewBatch | None = None) -> BatchView:
    return batches.deal(workspace, model_id, person, **dict(body or NewBatch()))


@router.post("/jobs/{job_id}/batches")
def deal_batch_of_job(workspace: Here, person: Who, job_id: str, body: NewBatch | None = None) -> BatchView:
    return batches.deal(workspace, jobs.model_of(workspace, job_id), person, job_id=job_id, **dict(body or NewBatch()))


@router.post("/batches/{batch_id}/answers")
def answer_in_batch(workspace: Here, person: Who, batch_id: str, body: Answers) -> BatchView:
    return batches.answer(workspace, batch_id, body.by_hash, person)


@router.post("/batches/{batch_id}/skip")
def skip_in_batch(workspace: Here, person: Who, batch_id: str, body: Skip) -> BatchView:
    return batches.skip(workspace, batch_id, body.image, person)


@router.post("/batches/{batch_id}/undo")
def undo_in_batch(workspace: Here, person: Who, batch_id: str) -> BatchView:
    return batches.undo(workspace, batch_id, person)


@router.post("/tables/{table_id}/preview")
def preview_table(workspace: Here, table_id: str, body: Preview) -> TableReading:
    """Show how an uploaded table would be read. This changes nothing."""
    classes = body.model_dump(include={"source_id", "model_id", "new_classes"})
    return answer_tables.preview(workspace, table_id, body.target_id, body.purpose, body, **classes)


@router.get("/models/{model_id}/tables")
def list_answer_tables(workspace: Here, model_id: str) -> list[AnswerTableView]:
    return answer_tables.browse(workspace, model_id)


@router.post("/models/{model_id}/tables")
def add_answer_table(workspace: Here, person: Who, model_id: str, body: ModelTable) -> AnswerTableView:
    return answer_tables.add_to_model(workspace, model_id, body.table_id, body.purpose, person, body.new_classes, body)


@router.post("/models/{model_id}/tables/{answer_table_id}/decision")
def decide_on_table(workspace: Here, model_id: str, answer_table_id: str, body: Decision) -> AnswerTableView:
    """Apply a table that was held because it contradicts earlier answers. `keep` says which labels win."""
    return answer_tables.decide(workspace, model_id, answer_table_id, body.keep)


@router.delete("/models/{model_id}/tables/{answer_table_id}", status_code=204)
def take_back_table(workspace: Here, model_id: str, answer_table_id: str) -> None:
    answer_tables.take_back(workspace, model_id, answer_table_id)


@router.get("/datasets/{dataset_id}/answers")
def list_answers(
    workspace: Here, person: Who, dataset_id: str, disputed: bool = False, offset: Offset = 0, limit: Limit = PAGE_SIZE
) -> Page[ImageAnswer]:
    """List the target's answers, in the order in which the images were first answered."""
    given = answering.of_target(workspace, dataset_id, person).values()
    listed = list(filter(answering.Search(disputed=disputed).passes, given))
    return Page(items=listed[offset : offset + limit], total=len(listed))


@router.get("/datasets/{dataset_id}/answers.csv", response_class=Response)
def download_answers(workspace: Here, dataset_id: str, purpose: Purpose | None = None) -> Response:
    name = f"answers-to-{purpose}" if purpose else "answers"
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(answer_tables.as_csv(workspace, dataset_id, purpose), media_type="text/csv", headers=headers)


@router.post("/datasets/{dataset_id}/answers")
def add_answers(workspace: Here, person: Who, dataset_id: str, body: AnswerTable) -> AnswerTableView:
    return answer_tables.add(workspace, dataset_id, body.table_id, body.purpose, person, body)


@router.post("/datasets/{dataset_id}/answers/release", status_code=204)
def release_answers(workspace: Here, dataset_id: str) -> None:
    """Let the answers that measure the model teach it instead. They can never measure it again."""
    answering.release(workspace, dataset_id)


@router.delete("/datasets/{dataset_id}/answers", status_code=204)
def withdraw_answers(workspace: Here, person: Who, dataset_id: str, draw: Draw) -> None:
    """Take back your own answers of one kind."""
    answering.withdraw(workspace, dataset_id, draw, person)
