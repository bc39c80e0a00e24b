"""Models: their classes, goals and versions."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from acclimate.app.access.routing import Body, Here, Limit, Offset, new_router
from acclimate.app.rest.datasets import NewName
from acclimate.core.contract.goals import Rule
from acclimate.tasks.jobs import cleanup, jobs
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.models import live, measurements, models, versions
from acclimate.tasks.models.models import ModelDetail, ModelView
from acclimate.tasks.store.queries import PAGE_SIZE, Page
from acclimate.tasks.store.workspace import Workspace

router = new_router("models")


class ModelChange(Body):
    name: str | None = None
    live_version: str | None = Field(None, description="The id of one of its versions, or null for none.")
    override: bool = Field(False, description="Let it go live even if the test images show that it is worse.")
    milliseconds: float | None = Field(None, ge=0, description="The time that an image may take. 0 or null is none.")


class NewGoal(Body):
    error: float | None = Field(None, gt=0, lt=1, description="The share of accepted labels that may be wrong.")
    recall: float | None = Field(None, gt=0, lt=1, description="Instead, the share of a class that must be found.")
    class_name: str | None = Field(None, description="With an error, it bounds the share of this class that is missed.")

    @property
    def wanted(self) -> versions.Wanted:
        return self.error, self.recall, self.class_name or None


class Renaming(Body):
    name: str
    new_name: str


class Merging(Body):
    name: str
    into: str


class Learning(Body):
    new_classes: list[str] = Field([], max_length=1000, description="Classes to add, which answers may then name.")


@router.get("/models")
def list_models(workspace: Here, offset: Offset = 0, limit: Limit = PAGE_SIZE) -> Page[ModelView]:
    return models.browse(workspace, offset=offset, limit=limit)


@router.get("/models/{model_id}")
def get_model(workspace: Here, model_id: str) -> ModelDetail:
    return models.get(workspace, model_id)


@router.patch("/models/{model_id}")
def change_model(workspace: Here, model_id: str, body: ModelChange) -> ModelDetail:
    if "live_version" in body.model_fields_set:
        live.go_live(workspace, model_id, body.live_version or None, override=body.override)
    if "milliseconds" in body.model_fields_set:
        models.set_time(workspace, model_id, body.milliseconds or 0)
    if "name" in body.model_fields_set:
        models.rename(workspace, model_id, body.name or "")
    return models.get(workspace, model_id)


@router.delete("/models/{model_id}", status_code=204)
def delete_model(workspace: Here, model_id: str) -> None:
    """Delete a model with its jobs and versions. The target keeps its answers."""
    cleanup.delete_model(workspace, model_id)


@router.post("/models/{model_id}/classes")
def add_class(workspace: Here, model_id: str, body: NewName) -> ModelDetail:
    models.add_class(workspace, model_id, body.name)
    return models.get(workspace, model_id)


@router.post("/models/{model_id}/classes/rename")
def rename_class(workspace: Here, model_id: str, body: Renaming) -> ModelDetail:
    models.rename_class(workspace, model_id, body.name, body.new_name)
    return models.get(workspace, model_id)


@router.post("/models/{model_id}/classes/merge")
def merge_classes(workspace: Here, model_id: str, body: Merging) -> ModelDetail:
    models.merge_classes(workspace, model_id, body.name, body.into)
    return models.get(workspace, model_id)


@router.put("/models/{model_id}/goal")
def set_goal(workspace: Here, model_id: str, body: NewGoal) -> ModelDetail:
    models.set_goal(workspace, model_id, body.wanted)
    return models.get(workspace, model_id)


@router.delete("/models/{model_id}/goal", status_code=204)
def remove_goal(workspace: Here, model_id: str) -> None:
    models.set_goal(workspace, model_id, None)


@router.post("/models/{model_id}/check")
def start_check(workspace: Here, model_id: str, body: NewGoal | None = None) -> JobView:
    """Save the draft as a version, and check it against the goal, spending a try. With no body, the goal stays."""
    wanted = body.wanted if body and any(body.wanted) else None
    return _version(workspace, versions.start_check(workspace, model_id, wanted))


@router.post("/models/{model_id}/versions")
def save_version(workspace: Here, model_id: str) -> JobView:
    """Save the draft as a version. If nothing has changed, you get the newest version instead."""
    return _version(workspace, versions.save(workspace, model_id))


@router.post("/jobs/{job_id}/learn")
def learn(workspace: Here, job_id: str, body: Learning | None = None) -> JobView:
    """Save a version of this job's model with all answers."""
    model_id = jobs.model_of(workspace, job_id)
    if body and body.new_classes:
        models.ensure_classes(workspace, model_id, body.new_classes)
    return _version(workspace, versions.save(workspace, model_id))


@router.get("/jobs/{job_id}/rule")
def find_rule(workspace: Here, job_id: str, goal: Annotated[NewGoal, Query()]) -> Rule | None:
    """Get the rule that today's answers prove for this version. If any test image has an answer, this spends a try."""
    return versions.find_rule(workspace, job_id, goal.wanted)


@router.post("/jobs/{job_id}/rule")
def choose_rule(workspace: Here, job_id: str, body: NewGoal) -> JobView:
    """Set the model's goal, and save a version with the same labels and that rule."""
    return _version(workspace, versions.with_goal(workspace, job_id, body.wanted))


def _version(workspace: Workspace, version_id: str) -> JobView:
    return measurements.with_measurement(workspace, jobs.get(workspace, version_id))
