"""The training curves of one job, a candidate at a time."""

from typing import Any

import gradio as gr
from pandas import DataFrame

from acclimate.app.pages.templating import render
from acclimate.app.pages.views import EVENT, LATEST, View, panel
from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts
from acclimate.tasks.store.workspace import Workspace

# A plot is rebuilt when its title or colours change, from the rows that it has by then. So they follow the rows.
_TITLE_AND_COLOURS = """table => {
  const colours = ["#14a394", "#e08a1e", "#4f83e0", "#d9534f", "#9b6bd6", "#7f8c9b", "#d667ab", "#7aa832"];
  const terms = [...new Set(table.data.map(row => row[1]))].map((term, at) => [term, colours[at % colours.length]]);
  return {__type__: "update", title: table.data[0][0], color_map: Object.fromEntries(terms)};
}"""


def curves(workspace: Workspace, view: View, number: int = 0) -> None:
    """Add the plots for the view's `data-curves` at index `number`: a job's id, then what changes as it trains."""
    wanted = gr.Textbox(visible="hidden")
    view.copy_to(wanted, f"document.querySelectorAll('[data-curves]')[{number}]?.dataset.curves ?? ''")
    with gr.Column(visible=False, elem_classes="curves") as card:
        panel(render("curves"))
        choice = gr.Radio(label="Candidate", container=False, interactive=True)
        with gr.Row():
            axes: dict[str, Any] = {"x": "epoch", "color": "term", "height": 280, "min_width": 360}
            losses = gr.LinePlot(y="loss", **axes)
            shares = gr.LinePlot(y="share", y_title="share of the images", y_lim=[0, 1], y_axis_format=".0%", **axes)

    def draw(marker: str, chosen: str | None) -> Any:
        job_id, hidden = marker.partition(" ")[0], {card: gr.update(elem_classes=["curves", "unused"])}
        try:
            if not (epochs := jobs.epochs(workspace, job_id)):
                return hidden
            titles = {epoch.candidate: epoch.candidate.replace("auto", "student") for epoch in epochs}
            shown = chosen if chosen in titles else _leading(workspace, job_id, list(titles))
        except AcclimateError:  # the page's heading says why
            return hidden
        updates: dict[Any, Any] = {card: gr.update(visible=True, elem_classes=["curves"])}
        updates[choice] = gr.update(choices=[(title, name) for name, title in titles.items()])
        for plot, kind in ((losses, "losses"), (shares, "shares")):
            rows = [
                (f"{kind.capitalize()}: {titles[shown]}", name.replace("_", " "), epoch.epoch + 1, value)
                for epoch in epochs
                if epoch.candidate == shown
                for name, value in getattr(epoch, kind).items()
            ]
            table = DataFrame(rows, columns=["title", "term", "epoch", plot.y])
            # The style sheet hides an unused plot, since one that Gradio removes goes on throwing errors.
            updates[plot] = gr.update(value=table, elem_classes=[]) if rows else gr.update(elem_classes=["unused"])
        return updates

    for plot in (losses, shares):
        plot.change(None, plot, plot, js=_TITLE_AND_COLOURS, **EVENT)
    outputs = [card, choice, losses, shares]
    gr.on([wanted.change, choice.input], draw, [wanted, choice], outputs, preprocess=False, **LATEST)


def _leading(workspace: Workspace, job_id: str, names: list[str]) -> str:
    """Return the candidate to show first: the last to train, skipping any that a finished job gave no weight."""
    if jobs.get(workspace, job_id).status == "succeeded":
        report = drafts.of_version(workspace, job_id).saved.evidence.facts.report
        unused = {each.name for each in report.candidates if not each.weight}
        names = [name for name in names if name not in unused] or names
    return names[-1]
