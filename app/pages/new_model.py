"""The page for a new model: two data sets, their check, the settings, and Start."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import gradio as gr
from pydantic import ValidationError

from acclimate.app.pages.picker import picker
from acclimate.app.pages.settings_form import SettingsForm
from acclimate.app.pages.tables import attached, choice_of
from acclimate.app.pages.templating import duration, render
from acclimate.app.pages.views import EVENT, LATEST, View, imported, panel, refusal
from acclimate.core.contract.checking import slow_on_cpu
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.quality import DEFAULT_ENCODERS, Quality, download_size, seconds_for
from acclimate.core.data.names import counted
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets
from acclimate.tasks.jobs import backbones, jobs, roster
from acclimate.tasks.labelling import answering, submitting
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import viewers
from acclimate.tasks.store.records import Purpose
from acclimate.tasks.store.workspace import Workspace

_USUAL_IMAGES = 500
_WAITING = "Add both to start"
_OF_STATE_DICT = {
    "Architecture": "Only for a timm state dict (.pth or .safetensors), which then comes alone. Such as resnet50.",
    "Mean": "What that was trained with, if not timm's usual. Such as 0.5,0.5,0.5.",
    "Standard deviation": "Likewise.",
}
_TABLES: dict[str, Purpose | Literal["baseline"]] = {
    "target_labels": "train",
    "eval_labels": "measure",
    "baseline": "baseline",
}
"""Each is named in the page's address as it is in a job's request."""


def build(workspace: Workspace) -> None:
    top = View(workspace, welcome)
    with gr.Row(equal_height=True):
        cards = [View(workspace, picker, "picker", kind) for kind in ("source", "target")]
    *chosen, layout, seat = (gr.Textbox(visible="hidden") for _ in range(4))
    for card, dataset_id in zip(cards, chosen, strict=True):
        card.copy_to(dataset_id, "document.querySelector('[data-ready]')?.dataset.id ?? ''")
    cards[0].copy_to(layout, "document.querySelector('[data-layout]')?.dataset.layout ?? ''")
    findings = panel(name="data-check")
    with gr.Row(elem_id="basics"):
        name = gr.Textbox("", label="Name", info="If you give none, it is named after its images.", max_lines=1)
        form = SettingsForm()
    View(workspace, known_labels, "tables", "known")
    with gr.Accordion("Advanced", open=False, elem_id="advanced"):
        form.add_advanced()
        with gr.Accordion("A backbone of your own", open=False):
            weights = gr.File(
                label="model.safetensors (or its shards and their index), config.json and any preprocessor_config.json",
                file_count="multiple",
                height=150,
            )
            with gr.Row():
                state_dict = [
                    gr.Textbox("", label=title, info=info, max_lines=1) for title, info in _OF_STATE_DICT.items()
                ]
    use_answers = gr.Checkbox(True, visible=False, container=False)
    with gr.Column(elem_id="launch"):
        notice, refused = panel(name="notice"), panel(name="refused")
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

    def warn_before_start(request: gr.Request, checkpoint: list[str] | None, *values: Any) -> str:
        is_lost = request.query_params.get("weights") and not checkpoint
        try:
            message = (
                "Choose your backbone's files again, under Advanced." if is_lost else slow_on_cpu(form.config(values))
            )
            return render("notice", message=message, is_failure=False)
        except (ValidationError, AcclimateError) as error:
            return refusal(error)

    def submit(
        request: gr.Request, source_id: str, target_id: str, seat: str, checkpoint: list[str] | None, *values: Any
    ) -> Any:
        address, (name, use_answers, *rest) = dict(request.query_params), values
        try:
            given: dict[str, Any] = {"name": name.strip(), "use_answers": use_answers}
            for key in _TABLES:
                given |= {f"{key}_id": address.get(key), f"{key}_columns": choice_of(address.get(f"{key}_columns", ""))}
            config, person = form.config(rest[len(state_dict) :]), Person(viewers.current().account, seat[:64])
            config = config.model_copy(
                update={"learn_from_baseline": bool(address.get("learn") and address.get("baseline"))}
            )
            with (
                viewers.within(address.get("project")),
                _with_backbone(workspace, config, checkpoint, rest[: len(state_dict)]) as config,
            ):
                job = submitting.submit(workspace, source_id, target_id, config, person=person, **given)
        except Exception as error:
            return {refused: refusal(error)}
        return {started: job.model_id}

    of_reading = [control for key, control in form.controls.items() if key[0] in ("image_size", "decoding")]
    triggers = [each.change for each in (*chosen, layout, *of_reading)]
    gr.on(triggers, check, [*chosen, *settings], [findings, start], **LATEST)
    gr.on(
        [each.change for each in (weights, seat, *settings)], warn_before_start, [weights, *settings], notice, **LATEST
    )
    gr.on([each.change for each in (*chosen, weights, *settings)], None, None, refused, js="() => ''", **EVENT)
    chosen[1].change(offer_answers, chosen[1], use_answers, **LATEST)
    triggers = [form.quality.change, *(each.change for each in (*chosen, seat))]
    gr.on(triggers, offer_qualities, [*chosen, form.quality], [form.quality, cost], **LATEST)
    gr.on(
        [each.change for each in (*chosen, layout)], None, js="() => void dispatchEvent(new Event('datasets'))", **EVENT
    )
    typed = {"name": name, "use_answers": use_answers, **dict(zip(_OF_STATE_DICT, state_dict, strict=True))}
    _keep_in_address(top, typed | {".".join(key): control for key, control in form.controls.items()})
    weights.change(
        None,
        weights,
        js=f"files => void {imported('page')}.then(page => page.remember({{weights: files?.length}}))",
        **EVENT,
    )
    top.copy_to(seat, "localStorage.acclimateSeat")
    start.click(submit, [*chosen, seat, weights, *typed.values(), *settings], [refused, started], **EVENT)
    started.change(None, started, js="id => location.assign(`model?id=${id}`)", **EVENT)


def _keep_in_address(view: View, controls: Mapping[str, Any]) -> None:
    """Keep each control's value in the page's address, so that it outlasts a reload. Drawing `view` restores it."""
    first, inputs = json.dumps({name: each.value for name, each in controls.items()}), list(controls.values())
    call = f"(...values) => {imported('settings')}.then(settings => settings.%s({first}, values))"
    view.html.change(None, None, inputs, js=call.replace("%s", "restore"), **EVENT)
    gr.on([each.change for each in inputs], None, inputs, js=call.replace("%s", "keep"), **LATEST)


def known_labels(workspace: Workspace, source: str = "", target: str = "", **address: Any) -> str:
    tables = {
        key: attached(
            workspace,
            address.get(key, ""),
            address.get(f"{key}_columns", ""),
            purpose,
            source and target,
            source_id=source,
        )
        for key, purpose in _TABLES.items()
    }
    return render("known_labels", tables=tables, learns=address.get("learn"))


def welcome(workspace: Workspace) -> str:
    return render("welcome", is_first=not jobs.browse(workspace, limit=0).total)


def _costs(workspace: Workspace, *dataset_ids: str) -> dict[Quality, str]:
    """Describe each quality's running time and download size in words."""
    is_chosen = all(dataset_ids)
    source, target = (datasets.get(workspace, each).images if is_chosen else _USUAL_IMAGES for each in dataset_ids)
    costs = {}
    for quality in DEFAULT_ENCODERS:
        size, time = download_size(quality), ""
        if speed := roster.slowest_speed(workspace, on_gpu=quality == "thorough"):
            time = f"up to about {duration(seconds_for(quality, source, target, speed))}"
            time += ", and " if is_chosen else f" for {2 * _USUAL_IMAGES:,} images, and "
        costs[quality] = f"{time}{f'{size / 1000:.1f} GB' if size >= 1000 else f'{size} MB'} to download once"
    return costs


@contextmanager
def _with_backbone(
    workspace: Workspace, config: JobConfig, uploads: list[str] | None, details: Sequence[str]
) -> Iterator[JobConfig]:
    """Yield `config` with the form's uploaded backbone, if any. That is then deleted; the job holds its files."""
    with ExitStack() as stack:
        if uploads:
            files = {file.name: stack.enter_context(file.open("rb")) for file in map(Path, uploads)}
            uploaded = backbones.add(workspace, files, *(each.strip() or None for each in details))
            stack.callback(backbones.remove, workspace, uploaded.id)
            config = config.model_copy(update={"backbone": uploaded.backbone})
        yield config
