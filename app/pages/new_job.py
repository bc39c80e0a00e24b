"""The first page: two data sets, their check, the settings, and Start."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import gradio as gr
from pydantic import ValidationError

from acclimate.app.pages.picker import picker
from acclimate.app.pages.settings_form import SettingsForm
from acclimate.app.pages.templating import duration, render
from acclimate.app.pages.views import EVENT, LATEST, View, panel, refusal
from acclimate.core.contract.checking import slow_on_cpu
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import nothing_to_score, own_guesses
from acclimate.core.contract.quality import STOCK, Quality, download_size, seconds_for
from acclimate.core.data.names import counted
from acclimate.core.data.tables.labels import is_predictions
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, label_tables
from acclimate.tasks.jobs import backbones, jobs, roster
from acclimate.tasks.labelling import answering, submitting
from acclimate.tasks.store import viewers
from acclimate.tasks.store.workspace import Workspace

_USUAL_IMAGES = 500
_WAITING = "Add both to start"


def build(workspace: Workspace) -> None:
    View(workspace, welcome)
    with gr.Row(equal_height=True):
        cards = [View(workspace, picker, "picker", kind).poll() for kind in ("source", "target")]
    *chosen, layout = (gr.Textbox(visible="hidden") for _ in range(3))
    for card, dataset_id in zip(cards, chosen, strict=True):
        card.copy_to(dataset_id, "document.querySelector('[data-ready]')?.dataset.id ?? ''")
    cards[0].copy_to(layout, "document.querySelector('[data-layout]')?.dataset.layout ?? ''")
    findings = panel(name="data-check")
    with gr.Accordion("Advanced", open=False, elem_id="advanced") as advanced:
        name = gr.Textbox("", label="Name", placeholder="Source → target", max_lines=1)
        form = SettingsForm()
        with gr.Accordion("Labels that you already have for some target images", open=False):
            panel(render("label_tables"))
            with gr.Row():
                tables = [gr.File(label=label, height=150) for label in ("Labels that train", "Labels that only score")]
        with gr.Accordion("The model that you use now, to compare with", open=False):
            baseline = gr.File(label="An .onnx classifier, or a table of its label for each target image", height=150)
        with gr.Accordion("A backbone of your own", open=False):
            weights = gr.File(
                label="model.safetensors (or its shards and their index), config.json and any preprocessor_config.json",
                file_count="multiple",
                height=150,
            )
            architecture = gr.Textbox(
                "",
                label="Architecture",
                info="Only for a timm state dict (.pth or .safetensors), which then comes alone.",
                placeholder="resnet50",
                max_lines=1,
            )
    use_answers = gr.Checkbox(True, visible=False, container=False)
    with gr.Column(elem_id="launch"):
        notice = panel(name="notice")
        with gr.Row():
            cost = panel(name="cost")
            start = gr.Button(_WAITING, variant="primary", interactive=False, elem_id="start")
    started = gr.Textbox(visible="hidden")
    settings = list(form.controls.values())

    def check(source_id: str, target_id: str, *values: Any) -> tuple[str, gr.Button]:
        config = JobConfig()
        with suppress(ValidationError):  # the notice above Start says what is wrong
            config = form.config(values)
        is_ready = bool(source_id and target_id)
        button = gr.Button("Start" if is_ready else _WAITING, interactive=is_ready)
        try:
            found = datasets.check(workspace, source_id, target_id or None, config) if source_id else None
        except AcclimateError as error:
            return refusal(error), button
        return render("data_check", check=found, is_ready=is_ready, decoding=config.decoding), button

    def offer_qualities(source_id: str, target_id: str, quality: Quality) -> tuple[dict[str, Any], str]:
        try:
            costs = _costs(workspace, source_id, target_id)
        except AcclimateError:  # the data check says why
            return gr.skip(), ""
        choices = [(f"{name.capitalize()}: {cost}", name) for name, cost in costs.items()]
        return gr.update(choices=choices), render("cost", cost=source_id and target_id and costs[quality])

    def offer_answers(target_id: str) -> dict[str, Any]:
        count = 0
        with suppress(AcclimateError):  # there is no target yet, or the data check says why
            count = sum(each.purpose == "train" for each in answering.of_target(workspace, target_id).values())
        return gr.update(visible=count > 0, label=f"Train with the target's {counted(count, 'answer')}")

    def warn_before_start(training: str | None, scoring: str | None, *values: Any) -> str:
        try:
            message = _table_warning(training, scoring) or slow_on_cpu(form.config(values))
            return render("notice", message=message, is_failure=False)
        except (ValidationError, AcclimateError) as error:
            return refusal(error)

    def submit(
        request: gr.Request,
        source_id: str,
        target_id: str,
        training: str | None,
        scoring: str | None,
        present: str | None,
        checkpoint: list[str] | None,
        architecture: str,
        name: str,
        use_answers: bool,
        *values: Any,
    ) -> Any:
        try:
            with viewers.within(request.query_params.get("project")):
                given: dict[str, Any] = {
                    "name": name.strip(),
                    "use_answers": use_answers,
                    "target_labels_id": _table_id(workspace, training),
                    "eval_labels_id": _table_id(workspace, scoring),
                    "baseline_id": _table_id(workspace, present),
                    "after_id": request.query_params.get("after"),
                }
                with _with_backbone(workspace, form.config(values), checkpoint, architecture.strip()) as config:
                    job = submitting.submit(workspace, source_id, target_id, config, **given)
        except Exception as error:
            return {notice: refusal(error)}
        return {started: job.id}

    of_reading = [control for key, control in form.controls.items() if key[0] in ("image_size", "decoding")]
    triggers = [each.change for each in (*chosen, layout, *of_reading)]
    gr.on(triggers, check, [*chosen, *settings], [findings, start], **LATEST)
    gr.on([each.change for each in (*tables, *settings)], warn_before_start, [*tables, *settings], notice, **LATEST)
    chosen[1].change(offer_answers, chosen[1], use_answers, **LATEST)
    triggers = [advanced.expand, form.quality.input, *(each.change for each in chosen)]
    gr.on(triggers, offer_qualities, [*chosen, form.quality], [form.quality, cost], **LATEST)
    inputs = [*chosen, *tables, baseline, weights, architecture, name, use_answers, *settings]
    start.click(submit, inputs, [notice, started], **EVENT)
    started.change(None, started, js="id => location.assign(`job?id=${id}`)", **EVENT)


def welcome(workspace: Workspace, after: str = "") -> str:
    earlier = jobs.get(workspace, after) if after else None
    return render("welcome", is_first=not jobs.browse(workspace, limit=0).total, earlier=earlier)


def _costs(workspace: Workspace, *dataset_ids: str) -> dict[Quality, str]:
    """Each quality's time and download, in words."""
    is_chosen = all(dataset_ids)
    source, target = (datasets.get(workspace, each).images if is_chosen else _USUAL_IMAGES for each in dataset_ids)
    costs = {}
    for quality in STOCK:
        size, time = download_size(quality), ""
        if speed := roster.slowest_speed(workspace, on_gpu=quality == "thorough"):
            time = f"about {duration(seconds_for(quality, source, target, speed))}"
            time += " on this worker, and " if is_chosen else f" for {2 * _USUAL_IMAGES:,} images, and "
        costs[quality] = f"{time}{f'{size / 1000:.1f} GB' if size >= 1000 else f'{size} MB'} to download once"
    return costs


def _table_warning(*uploads: str | None) -> str | None:
    files = [Path(upload) for upload in uploads if upload]
    if len(files) == 2 and files[0].read_bytes() == files[1].read_bytes():
        raise nothing_to_score()
    return next((own_guesses(file.name).message for file in files if is_predictions(file)), None)


def _table_id(workspace: Workspace, upload: str | None) -> str | None:
    if upload is None:
        return None
    with Path(upload).open("rb") as content:
        return label_tables.add(workspace, content, Path(upload).name).id


@contextmanager
def _with_backbone(
    workspace: Workspace, config: JobConfig, uploads: list[str] | None, architecture: str
) -> Iterator[JobConfig]:
    """Weights from the form are for one job, which holds their files itself."""
    with ExitStack() as stack:
        if uploads:
            files = {file.name: stack.enter_context(file.open("rb")) for file in map(Path, uploads)}
            uploaded = backbones.add(workspace, files, architecture)
            stack.callback(backbones.remove, workspace, uploaded.id)
            config = config.model_copy(update={"backbone": uploaded.backbone})
        yield config
