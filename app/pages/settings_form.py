"""The quality and the controls under "Advanced", built from `JobConfig`."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, Literal, get_args, get_origin

import gradio as gr
from pydantic import BaseModel

from acclimate.app.pages.templating import plain
from acclimate.app.pages.views import LATEST
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import method_summaries
from acclimate.core.contract.quality import DEFAULT_ENCODERS

Key = tuple[str, ...]
"""The names from `JobConfig` down to one setting."""

_UNCHANGED = ""
_LEADING = ("quality", "recipe", "student")
"""The settings on which the defaults of others depend."""
_COLUMNS = 3


class SettingsForm:
    """The controls for a job's settings.

    All but the quality start blank, and a blank one is not sent, since its default may depend on the recipe.
    """

    def __init__(self) -> None:
        self.quality = gr.Radio(
            [(name.capitalize(), name) for name in DEFAULT_ENCODERS],
            value=JobConfig().quality,
            label="Quality",
            info="A higher one is more often right, and takes longer.",
            scale=2,
            elem_id="quality",
        )
        self.controls: dict[Key, gr.Radio | gr.Dropdown | gr.Textbox] = {("quality",): self.quality}

    def add_advanced(self) -> None:
        self.controls |= dict(_controls(JobConfig, ()))
        leading = [self.controls[name,] for name in _LEADING]
        gr.on([each.change for each in leading], self._show_defaults, leading, list(self.controls.values()), **LATEST)

    def config(self, values: Sequence[Any]) -> JobConfig:
        """Build a `JobConfig` from the values of `controls`, which are given in the same order."""
        given: dict[str, Any] = {}
        for (*groups, name), value in zip(self.controls, values, strict=True):
            value = value.strip() if isinstance(value, str) else value
            if value not in (_UNCHANGED, None):
                reduce(lambda outer, group: outer.setdefault(group, {}), groups, given)[name] = value
        return JobConfig.model_validate(given)

    def _show_defaults(self, *values: str) -> list[dict[str, Any]]:
        defaults = JobConfig.model_validate({name: v.strip() or None for name, v in zip(_LEADING, values, strict=True)})
        return [gr.skip() if key[0] in _LEADING else gr.update(**_offer(key, defaults)) for key in self.controls]


def flattened(options: BaseModel, prefix: str = "") -> dict[str, Any]:
    """Return each setting's value under its dotted name."""
    settings: dict[str, Any] = {}
    for name, value in options:
        settings |= flattened(value, f"{prefix}{name}.") if isinstance(value, BaseModel) else {prefix + name: value}
    return settings


def _controls(options: type[BaseModel], above: Key) -> Iterator[tuple[Key, gr.Dropdown | gr.Textbox]]:
    groups = {
        name: field.annotation
        for name, field in options.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, BaseModel)
    }
    names = [name for name in options.model_fields if name not in (*groups, "quality", "learn_from_baseline")]
    for first in range(0, len(names), _COLUMNS):
        with gr.Row(elem_classes="settings"):
            for name in names[first : first + _COLUMNS]:
                offer = _offer((*above, name), JobConfig())
                control = gr.Dropdown if "choices" in offer else gr.Textbox
                help_line = options.model_fields[name].description or ""
                title = name.upper() if name.upper() in help_line else name.replace("_", " ").capitalize()
                yield (*above, name), control(value=_UNCHANGED, label=title, info=help_line, interactive=True, **offer)
    for name, group in groups.items():
        with gr.Accordion((group.__doc__ or name).partition("\n")[0].rstrip("."), open=False):
            yield from _controls(group, (*above, name))


def _offer(key: Key, defaults: JobConfig) -> dict[str, Any]:
    """Return a control's choices or its placeholder, either of which names the default."""
    options = reduce(getattr, key[:-1], defaults)
    default = getattr(options, key[-1])
    blank = "Default" if default in (None, "default") else f"Default: {plain(default)}"
    if key == ("method",):
        choices = [(f"{name} · {summary}", name) for name, summary in method_summaries().items()]
    else:
        choices = [(plain(value), value) for value in _values(type(options).model_fields[key[-1]].annotation)]
    return {"choices": [(blank, _UNCHANGED), *choices]} if choices else {"placeholder": blank}


def _values(annotation: Any) -> list[Any]:
    """Return all values that a setting of this type can take, or an empty list if they are not a fixed set."""
    if annotation is bool:
        return [True, False]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [value for member in get_args(annotation) for value in _values(member)]
