"""The tabs of a succeeded job, and what opens from them."""

from typing import Any

import gradio as gr
from pydantic import BaseModel

from acclimate.app.pages import accepting, accuracy
from acclimate.app.pages.curves import curves
from acclimate.app.pages.settings_form import flattened
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import EVENT, PageId, PageNumber, View, imported, panel
from acclimate.core.contract.methods import UNTRAINED, method_summaries
from acclimate.core.learning.predictions import Selection
from acclimate.tasks.downloads import conversions, trying
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answering as answers
from acclimate.tasks.models import measurements, predictions
from acclimate.tasks.store.queries import PAGE_SIZE
from acclimate.tasks.store.workspace import Workspace

TABS = {
    "gallery": "Images",
    "accuracy": "Accuracy and answers",
    "rule": "Accept or review",
    "plots": "Plots",
    "usage": "Use the model",
    "details": "How it was made",
}
_LEAST_PERCENT = 80
_FILTERS: dict[str, dict[str, Any]] = {
    "selected": {"selected": True},
    "unselected": {"selected": False},
    "unknown": {"unknown": True},
}


class _Filters(BaseModel):
    """The gallery's, as the page's address has them."""

    label: str | None = None
    show: str = ""
    """A key of `_FILTERS`, perhaps followed by a space and the candidate whose selection it means."""
    sort: str = "reliability"
    descending: bool = False

    @property
    def selection(self) -> Selection:
        kind, _, by = self.show.partition(" ")
        return Selection(selected_by=by or None, **self.model_dump(exclude={"show"}), **_FILTERS.get(kind, {}))


def build(workspace: Workspace) -> gr.Tabs:
    """Gradio starts a tab's views when the tab is first opened."""
    tabs = gr.Tabs(visible=False, elem_id="result")
    with tabs:
        tab = {name: gr.Tab(title, id=name) for name, title in TABS.items()}
        with tab["gallery"]:
            View(workspace, gallery)
            View(workspace, evidence, "evidence")
        with tab["accuracy"] as opened:
            View(workspace, accuracy.by_class).redraw_on(opened.select)
            View(workspace, accuracy.target_answers, "answers").redraw_on(opened.select)
        with tab["rule"] as opened:
            View(workspace, accepting.rule).redraw_on(opened.select)
        with tab["plots"]:
            View(workspace, plots)
        with tab["usage"], gr.Row():
            with gr.Column(min_width=340):
                View(workspace, trial, "trial")
                View(workspace, smaller_files).poll()
                with gr.Column(elem_classes="sheet"):
                    panel(render("sorting_heading"))
                    least = gr.Slider(0, 99, _LEAST_PERCENT, step=1, label="Lowest reliability to keep (%)")
                    View(workspace, sorting).redraw_on(least.change, percent=least)
            with gr.Column(min_width=340):
                View(workspace, downloads)
                gr.Code(
                    render("snippet"), "python", label="Run it in Python", buttons=["copy"], show_line_numbers=False
                )
        with tab["details"]:
            curves(workspace, [View(workspace, details).html.change])
    for name, each in tab.items():
        each.select(None, js=f"() => {imported('page')}.then(page => page.remember({{tab: '{name}'}}))", **EVENT)
    return tabs


def gallery(workspace: Workspace, job_id: PageId, page: PageNumber = 1, **address: Any) -> str:
    filters = _Filters.model_validate(address)
    return render(
        "gallery",
        report=results.report(workspace, job_id),
        images=predictions.browse(workspace, job_id, filters.selection, offset=(page - 1) * PAGE_SIZE),
        sample=predictions.explain(workspace, job_id, 0).prediction,
        measured=measurements.of_job(workspace, job_id),
        columns=predictions.SORT_COLUMNS,
        selection=filters.selection,
        show=filters.show,
        page=page,
        size=PAGE_SIZE,
    )


def evidence(workspace: Workspace, job_id: PageId, image: int, **address: Any) -> str:
    why = predictions.explain(workspace, job_id, image)
    return render(
        "evidence",
        report=results.report(workspace, job_id),
        why=why,
        measured=measurements.of_job(workspace, job_id),
        adjacent=predictions.adjacent(workspace, job_id, _Filters.model_validate(address).selection, image),
        answer=answers.of_target(workspace, jobs.get(workspace, job_id).target_id).get(why.prediction.sha256),
    )


def plots(workspace: Workspace, job_id: PageId) -> str:
    return render("plots", figures=results.figures(workspace, job_id))


def details(workspace: Workspace, job_id: PageId) -> str:
    report = results.report(workspace, job_id)
    return render(
        "details",
        report=report,
        summaries=method_summaries() | UNTRAINED,
        settings=flattened(report.config),
    )


def downloads(workspace: Workspace, job_id: PageId) -> str:
    return render("downloads", job=jobs.get(workspace, job_id))


def smaller_files(workspace: Workspace, job_id: PageId) -> str:
    made = {view.precision: view for view in conversions.browse(workspace, job_id)}
    return render("smaller_files", job_id=job_id, made=made)


def trial(_: Workspace, name: str = "", outcome: trying.Trial | None = None) -> str:
    return render("trial", name=name, trial=outcome)


def sorting(workspace: Workspace, job_id: PageId, percent: int = _LEAST_PERCENT) -> str:
    least = measurements.correction(workspace, job_id).undone(percent / 100)
    return render(
        "sorting",
        job=jobs.get(workspace, job_id),
        percent=percent,
        least=least,
        kept=predictions.browse(workspace, job_id, Selection(unknown=False, min_reliability=least), limit=0).total,
        total=predictions.browse(workspace, job_id, limit=0).total,
    )
