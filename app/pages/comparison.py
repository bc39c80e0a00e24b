"""Two versions side by side, of one model or of two."""

from contextlib import suppress

import gradio as gr

from acclimate.app.pages.curves import curves
from acclimate.app.pages.settings_form import flattened
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageNumber, View
from acclimate.core.report.writing import figures
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import measurements, predictions
from acclimate.tasks.store.workspace import Workspace

SHOWN_DISAGREEMENTS = 16


def build(workspace: Workspace) -> None:
    top = View(workspace, side_by_side)
    with gr.Row():
        for side in range(2):
            curves(workspace, top, side)


def side_by_side(workspace: Workspace, a: str = "", b: str = "", page: PageNumber = 1, plots: bool = False) -> str:
    versions = [measurements.with_measurement(workspace, jobs.get(workspace, each)) for each in (a, b)]
    ours, theirs = (predictions.of_version(workspace, each) for each in (a, b))
    contrast, offset = None, (page - 1) * SHOWN_DISAGREEMENTS
    with suppress(Conflict):  # they have different targets
        contrast = measurements.contrast(workspace, a, b)
    return render(
        "comparison",
        versions=versions,
        settings=[flattened(each.config) for each in versions],
        contrast=contrast,
        disagreements=predictions.disagreements(ours, theirs, offset=offset, limit=SHOWN_DISAGREEMENTS),
        plots=[{each.title: each for each in figures(side.draft)} for side in (ours, theirs)] if plots else None,
        page=page,
        size=SHOWN_DISAGREEMENTS,
    )
