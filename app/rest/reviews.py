"""The reviews of release 0.1.0. The routes in `labelling` do all that these do."""

from pydantic import Field

from acclimate.app.access.routing import Body, Caller, Here, Position, new_router
from acclimate.app.rest.labelling import Answer
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.labelling import reviews
from acclimate.tasks.labelling.reviews import ReviewView
from acclimate.tasks.store.records import ReviewKind

router = new_router("reviews")


class NewReview(Body):
    kind: ReviewKind
    size: int = Field(reviews.CHECK_SIZE, description="Of a check's random sample.")


@router.post("/jobs/{job_id}/reviews")
def start_review(workspace: Here, job_id: str, body: NewReview) -> ReviewView:
    """Begin a review, or go on with the unfinished one of that kind."""
    return reviews.start(workspace, job_id, body.kind, body.size)


@router.get("/jobs/{job_id}/reviews")
def list_reviews(workspace: Here, job_id: str) -> list[ReviewView]:
    return reviews.browse(workspace, job_id)


@router.get("/reviews/{review_id}")
def get_review(workspace: Here, review_id: str) -> ReviewView:
    return reviews.get(workspace, review_id)


@router.put("/reviews/{review_id}/answers/{position}")
def give_answer(workspace: Here, caller: Caller, review_id: str, position: Position, body: Answer) -> ReviewView:
    return reviews.answer(workspace, review_id, position, body.label, caller)


@router.post("/reviews/{review_id}/undo")
def undo_answer(workspace: Here, caller: Caller, review_id: str) -> ReviewView:
    return reviews.undo(workspace, review_id, caller)


@router.post("/reviews/{review_id}/apply")
def apply_review(workspace: Here, caller: Caller, review_id: str) -> JobView:
    """Queue the child job of a `settle` or `improve` review."""
    return reviews.apply(workspace, review_id, caller)
