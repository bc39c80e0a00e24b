"""A model's page. Its address names a step, and perhaps one of that step's tabs."""

from collections.abc import Callable
from typing import Any, NamedTuple

from acclimate.app.pages.curves import curves
from acclimate.app.pages.model import adapt, check, image, production, teach, use
from acclimate.app.pages.model.visit import Address, Values, Visit
from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageId, View
from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Unreachable
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import drafts, models
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store.workspace import Workspace


class Tab(NamedTuple):
    """One tab of a step. Its template has the name of its `values` function."""

    values: Callable[[Visit], Values]
    title: str | None = None
    """A tab without one is reached only by a link."""


STEPS = {
    "adapt": {
        "": Tab(adapt.gallery, "Images"),
        "selection": Tab(adapt.selection, "What the methods trusted"),
        "plots": Tab(adapt.plots, "Plots"),
        "details": Tab(adapt.details, "How it was made"),
    },
    "teach": {
        "": Tab(teach.question, "Label images"),
        "queue": Tab(teach.question, "Review queue"),
        "answers": Tab(teach.answers, "Answers"),
        "classes": Tab(teach.classes, "Classes"),
        "tables": Tab(teach.tables, "Tables"),
        "like": Tab(teach.look_alikes),
    },
    "check": {
        "": Tab(check.goal),
        "grid": Tab(check.testing),
        "single": Tab(check.testing),
        "behind": Tab(check.behind),
    },
    "use": {
        "": Tab(use.downloads, "Download and try"),
        "versions": Tab(use.history, "Versions"),
        "later": Tab(production.later_images, "Later images"),
        "servers": Tab(production.servers, "Model servers"),
        "sorted": Tab(use.sorting, "Sorted images"),
        "smaller": Tab(use.smaller_files, "Speed and size"),
        "live": Tab(production.going_live),
    },
}
PARTS = {"image": image.image, "forecast": check.forecast, "trial": use.trial, "kept": use.kept}
"""What is drawn without the rest of the page."""


def build(workspace: Workspace) -> None:
    curves(workspace, View(workspace, model_page, "model", "model"))


def model_page(workspace: Workspace, model_id: PageId, account: str | None, seat: str = "", **values: Any) -> str:
    address = Address.model_validate({name: value for name, value in values.items() if value not in ("", None)})
    summary, fault = models.summary(workspace, model_id), None
    job = jobs.get(workspace, summary.job_id) if summary.job_id else None
    try:
        living = drafts.of_model(workspace, model_id) if summary.is_adapted else None
    except Unreachable:
        raise
    except AcclimateError as error:  # its versions' files may still be whole
        living, fault = None, error.message
    if not living:
        listed = use.versions_of(workspace, model_id)
        return render("model/waiting", model=summary, job=job, fault=fault, versions=listed)

    visit = Visit(workspace, models.get(workspace, model_id), living, Person(account, seat), address)
    if part := PARTS.get(address.part):
        return render(f"model/{part.__name__}", **visit.common | part(visit))
    open_steps = ("adapt", "teach") if visit.model.is_first_look else tuple(STEPS)
    step = address.step if address.step in open_steps else "adapt"
    tab = address.tab if address.tab in STEPS[step] and not address.refusal else ""
    body = STEPS[step][tab].values
    frame = {
        "steps": STEPS,
        "open_steps": open_steps,
        "images_seen": len(visit.draft.evidence),
        "step": step,
        "tab": tab,
        "job": job,
        "body": f"model/{body.__name__}.html.jinja",
    }
    return render("model/page", **visit.common | frame | body(visit))
