"""The labelling loop: a batch of images one at a time, then what the answers did."""

import gradio as gr

from acclimate.app.pages.templating import render
from acclimate.app.pages.views import PageId, View
from acclimate.tasks.jobs import jobs
from acclimate.tasks.labelling import answering as answers
from acclimate.tasks.labelling import batches
from acclimate.tasks.labelling.batches import BatchView
from acclimate.tasks.models import measurements, predictions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store.workspace import Workspace

DIGITS = "123456789"


def build(workspace: Workspace) -> None:
    seat = gr.Textbox(visible="hidden")
    View(workspace, loop, "labelling").poll(seat=seat).copy_to(seat, "localStorage.acclimateSeat")


def loop(workspace: Workspace, job_id: PageId, account: str | None, seat: str = "", like: str = "") -> str:
    """`like` is the hash of one of the batch's images, whose look-alikes are then offered."""
    batch = batches.current(workspace, job_id, Person(account, seat))
    if batch is None:
        return render("dealing")
    if batch.waiting:
        return _question(workspace, batch)
    if example := next((each for each in batch.images if each.image.sha256 == like), None):
        similar = batches.look_alikes(workspace, batch.job_id, like)
        return render(
            "look_alikes",
            batch=batch,
            example=example,
            similar=similar,
            decoding=jobs.get(workspace, job_id).config.decoding,
        )
    if batch.other_id:
        return render("contrasted", batch=batch, contrast=comparing.contrast(workspace, batch.job_id, batch.other_id))
    lineage = learning.lineage(workspace, batch.job_id)
    model = lineage.model
    return render(
        "learnt",
        batch=batch,
        lineage=lineage,
        measured=measurements.of_job(workspace, model.id),
        before=measurements.of_job(workspace, model.parent_id) if model.parent_id and model.origin else None,
        disputes=answers.browse(workspace, model.target_id, disputed=True, limit=0).total,
    )


def shortcuts(classes: list[str]) -> dict[str | None, str]:
    """Each class's key, and under None that of "none of these". A digit never means a class of another number."""
    if not any(name[0].isdigit() for name in classes):
        return {None: "0", **dict(zip(classes, DIGITS, strict=False))}
    initials = [name[0] for name in classes]
    return {None: "-", **{name: name for name in classes if name.isdigit() and initials.count(name) == 1}}


def _question(workspace: Workspace, batch: BatchView) -> str:
    """A few classes keep their keys. Of many, the likely ones come first, unless that would sway a measurement."""
    classes, asked = batch.classes, batch.waiting[0]
    if len(classes) > len(DIGITS) + 1 and asked.draw == "picked":
        why = predictions.explain(workspace, batch.job_id, asked.image.position)
        classes = list(dict.fromkeys([*dict(why.top_classes), *why.votes.values(), *classes]))
    decoding = jobs.get(workspace, batch.job_id).config.decoding
    return render("question", batch=batch, classes=classes, keys=shortcuts(classes), decoding=decoding)
