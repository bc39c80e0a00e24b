"""Two succeeded jobs side by side."""

import gradio as gr

from acclimate.app.pages.curves import curves
from acclimate.app.pages.settings_form import flattened
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageNumber, View
from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import measurements, predictions
from acclimate.tasks.store.workspace import Workspace

SHOWN_DISAGREEMENTS = 16


def build(workspace: Workspace) -> None:
    top = View(workspace, side_by_side)
    with gr.Row():
        for side in "ab":
            curves(workspace, [top.html.change], side)
    View(workspace, paired_plots)


def side_by_side(workspace: Workspace, a: str = "", b: str = "", page: PageNumber = 1) -> str:
    sides = [
        {
            "job": jobs.get(workspace, job_id),
            "report": (report := results.report(workspace, job_id)),
            "settings": flattened(report.config),
            "measured": measurements.of_job(workspace, job_id),
        }
        for job_id in (a, b)
    ]
    offset = (page - 1) * SHOWN_DISAGREEMENTS
    disagreements = predictions.disagreements(workspace, a, b, offset=offset, limit=SHOWN_DISAGREEMENTS)
    target_id, *others = {jobs.get(workspace, job_id).target_id for job_id in (a, b)}
    return render(
        "comparison",
        sides=sides,
        contrast=None if others else comparing.contrast(workspace, a, b),
        ranking=[] if others else comparing.ranking(workspace, target_id),
        disagreements=disagreements,
        page=page,
        size=SHOWN_DISAGREEMENTS,
    )


def paired_plots(workspace: Workspace, a: str = "", b: str = "") -> str:
    try:
        sides = [{figure.title: figure for figure in results.figures(workspace, job_id)} for job_id in (a, b)]
    except AcclimateError:  # the top of the page says why
        return ""
    return render("paired_plots", sides=sides)
