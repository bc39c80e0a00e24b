"""The first page, which lists the models, and the way from a job's id to its model."""

from contextlib import suppress
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response

from acclimate.app.access.guard import redirect
from acclimate.app.access.routing import Here
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageNumber
from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import NotFound
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import models
from acclimate.tasks.store.workspace import Workspace

SHOWN_MODELS = 12

router = APIRouter(include_in_schema=False)


def model_list(workspace: Workspace, page: PageNumber = 1, chosen: str = "") -> str:
    """Render the list of models. `chosen` has the ids of those ticked for comparing, with spaces between."""
    listed, rows = models.browse(workspace, offset=(page - 1) * SHOWN_MODELS, limit=SHOWN_MODELS), []
    for model in listed.items:
        detail = None
        with suppress(AcclimateError):  # its own page says why
            detail = models.remembered(workspace, model)
        is_busy = model.job_status in ("queued", "running")
        rows.append((model, detail, jobs.get(workspace, model.job_id) if model.job_id and is_busy else None))
    return render("model_list", rows=rows, total=listed.total, page=page, size=SHOWN_MODELS, chosen=chosen.split())


@router.get("/job")
def open_job(workspace: Here, request: Request, id: str = "") -> Response:
    with suppress(NotFound):  # the model's page says so
        id = jobs.get(workspace, id).model_id
    return redirect(request, f"/model?{urlencode({**request.query_params, 'id': id})}")
