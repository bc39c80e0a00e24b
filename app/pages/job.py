"""The list of jobs, and a job's own page."""

from contextlib import suppress
from typing import Any

import gradio as gr

from acclimate.app.pages import result
from acclimate.app.pages.curves import curves
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import LATEST, PageId, PageNumber, View
from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import measurements
from acclimate.tasks.store.queries import PAGE_SIZE
from acclimate.tasks.store.workspace import Workspace


def build(workspace: Workspace) -> None:
    top = View(workspace, overview).poll()
    with gr.Column(visible=False, elem_id="training") as training:  # the style sheet hides it under a result
        curves(workspace, [top.html.change])
    tabs = result.build(workspace)

    def arrange(request: gr.Request) -> dict[Any, Any]:
        with suppress(AcclimateError):  # the top of the page says why
            if jobs.get(workspace, request.query_params.get("id", "")).status == "succeeded":
                tab = request.query_params.get("tab")
                return {tabs: gr.Tabs(visible=True, selected=tab if tab in result.TABS else "gallery")}
        return {training: gr.Column(visible=True)}

    top.html.change(arrange, None, [training, tabs], **LATEST)


def job_list(workspace: Workspace, page: PageNumber = 1, chosen: str = "") -> str:
    """`chosen` has the ids of the jobs that are ticked for comparing, with spaces between."""
    listed = jobs.browse(workspace, offset=(page - 1) * PAGE_SIZE)
    listed.items = [measurements.with_measurement(workspace, job) for job in listed.items]
    return render("job_list", jobs=listed, page=page, size=PAGE_SIZE, chosen=chosen.split())


def overview(workspace: Workspace, job_id: PageId) -> str:
    job = jobs.get(workspace, job_id)
    if job.status != "succeeded":
        return render("job", job=job)
    return render(
        "result",
        job=job,
        report=results.report(workspace, job_id),
        measured=measurements.of_job(workspace, job_id),
        lineage=learning.lineage(workspace, job_id),
    )
