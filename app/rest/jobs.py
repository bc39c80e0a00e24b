"""Starting, following, cancelling and deleting jobs."""

from pydantic import Field

from acclimate.app.access.routing import Body, Here, Limit, Offset, new_router
from acclimate.app.rest.datasets import NewName
from acclimate.app.rest.labelling import Who
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch
from acclimate.core.contract.methods import method_summaries
from acclimate.core.data.tables.choice import UNCHOSEN, TableChoice
from acclimate.tasks.jobs import cleanup, example, jobs, roster
from acclimate.tasks.jobs.jobs import JobView
from acclimate.tasks.labelling import submitting
from acclimate.tasks.models import measurements
from acclimate.tasks.store.queries import PAGE_SIZE, Page

router = new_router("jobs")


class NewJob(Body):
    source_id: str | None = None
    classes: list[str] = Field([], description="With no source, the names of the classes.")
    target_id: str
    config: JobConfig | None = None
    target_labels_id: str | None = Field(None, description="A table whose labels train.")
    eval_labels_id: str | None = Field(None, description="A table whose labels only score.")
    use_answers: bool = Field(False, description="Its result also learns from the answers that the target has.")
    baseline_id: str | None = Field(None, description="Your present model: a table of its labels, or an .onnx file.")
    target_labels_columns: TableChoice = UNCHOSEN
    eval_labels_columns: TableChoice = UNCHOSEN
    baseline_columns: TableChoice = UNCHOSEN
    after_id: str | None = Field(None, description="A version whose model is adapted again, by default as before.")
    name: str | None = None


@router.get("/methods")
def list_methods() -> dict[str, str]:
    return method_summaries()


@router.post("/jobs")
def create_job(workspace: Here, person: Who, body: NewJob) -> submitting.Submitted:
    return submitting.submit(workspace, **dict(body), person=person)


@router.post("/jobs/example")
def create_example(workspace: Here) -> JobView:
    return example.submit_example(workspace)


@router.get("/jobs")
def list_jobs(
    workspace: Here,
    parent_id: str | None = None,
    model_id: str | None = None,
    offset: Offset = 0,
    limit: Limit = PAGE_SIZE,
) -> Page[JobView]:
    page = jobs.browse(workspace, parent_id=parent_id, model_id=model_id, offset=offset, limit=limit)
    return Page(items=[measurements.with_measurement(workspace, job) for job in page.items], total=page.total)


@router.get("/jobs/{job_id}")
def get_job(workspace: Here, job_id: str) -> JobView:
    return measurements.with_measurement(workspace, jobs.get(workspace, job_id))


@router.patch("/jobs/{job_id}")
def rename_job(workspace: Here, job_id: str, body: NewName) -> JobView:
    return measurements.with_measurement(workspace, jobs.rename(workspace, job_id, body.name))


@router.get("/jobs/{job_id}/epochs")
def list_epochs(workspace: Here, job_id: str) -> list[Epoch]:
    return jobs.epochs(workspace, job_id)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(workspace: Here, job_id: str) -> JobView:
    return jobs.cancel(workspace, job_id)


@router.post("/jobs/{job_id}/retry")
def retry_job(workspace: Here, job_id: str) -> JobView:
    """Run a failed or cancelled job again, from its last checkpoint."""
    return jobs.run_again(workspace, job_id)


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(workspace: Here, job_id: str) -> None:
    cleanup.delete_job(workspace, job_id)


@router.get("/workers")
def list_workers(workspace: Here) -> list[roster.WorkerView]:
    return roster.browse(workspace)
