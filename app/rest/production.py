"""A model at work: its later images, its live version, and the tokens of its model servers."""

from pydantic import Field

from acclimate.app.access.routing import Body, Here, new_router
from acclimate.app.rest.datasets import NewName
from acclimate.app.rest.labelling import Who
from acclimate.core.learning.releasing import AgainstLive
from acclimate.tasks.accounts import server_tokens
from acclimate.tasks.accounts.credentials import NewToken, TokenView
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.labelling import submitting
from acclimate.tasks.models import arrivals, live, models
from acclimate.tasks.models.models import ModelDetail

router = new_router("production")


class LaterImages(Body):
    dataset_id: str = Field(description="An uploaded target.")


@router.get("/models/{model_id}/arrivals")
def list_arrivals(workspace: Here, model_id: str) -> arrivals.Arrivals:
    return arrivals.browse(workspace, model_id)


@router.post("/models/{model_id}/arrivals")
def add_later_images(workspace: Here, model_id: str, body: LaterImages) -> arrivals.Arrivals:
    """Add an uploaded target's images to the model. They have their labels once `waiting` is 0."""
    return arrivals.add(workspace, model_id, body.dataset_id)


@router.delete("/models/{model_id}/arrivals/waiting", status_code=204)
def discard_waiting_images(workspace: Here, model_id: str) -> None:
    arrivals.discard(workspace, model_id)


@router.post("/models/{model_id}/adapt")
def adapt_again(workspace: Here, person: Who, model_id: str) -> JobView:
    """Queue a job that adapts the model again on all of its images. It keeps its classes, answers and goal."""
    return submitting.adapt_again(workspace, model_id, person)


@router.get("/jobs/{job_id}/against-live")
def compare_with_live(workspace: Here, job_id: str) -> AgainstLive | None:
    """Compare this version with the live one. The result is null if no other version is live."""
    return live.against_live(workspace, job_id)


@router.post("/models/{model_id}/live/back")
def go_back(workspace: Here, model_id: str) -> ModelDetail:
    """Make the previous live version live again."""
    live.go_back(workspace, model_id)
    return models.get(workspace, model_id)


@router.get("/models/{model_id}/tokens")
def list_server_tokens(workspace: Here, model_id: str) -> list[TokenView]:
    return server_tokens.browse(workspace, model_id)


@router.post("/models/{model_id}/tokens")
def create_server_token(workspace: Here, model_id: str, body: NewName) -> NewToken:
    return server_tokens.add(workspace, model_id, body.name)


@router.delete("/models/{model_id}/tokens/{server_token_id}", status_code=204)
def revoke_server_token(workspace: Here, model_id: str, server_token_id: str) -> None:
    server_tokens.revoke(workspace, model_id, server_token_id)
