"""The Gradio components that show the pages' own HTML."""

import logging
from collections.abc import Callable
from importlib.metadata import version
from typing import Annotated, Any

import gradio as gr
from gradio.components import Component
from pydantic import Field, ValidationError, validate_call

from acclimate.app.pages.templating import render
from acclimate.app.validation import describe
from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Unreachable, explain
from acclimate.tasks.store import viewers
from acclimate.tasks.store.workspace import Workspace

STATIC_URL = f"ui/{version('acclimate')}"
"""With the version in it, so that no browser keeps an older release's scripts. Like every address in a page it is
relative, so that it holds under a sub-path."""
EVENT: dict[str, Any] = {"api_visibility": "private", "queue": False, "show_progress": "hidden"}
"""For every Gradio event: the REST API is the only public one, and no user waits for another."""
LATEST: dict[str, Any] = EVENT | {"trigger_mode": "always_last"}
"""For an event that redraws: one request at a time, and the last change is never dropped."""

PageId = Annotated[str, Field(validation_alias="id")]
"""The `id` in the page's address."""
PageNumber = Annotated[int, Field(ge=1, le=1_000_000)]

log = logging.getLogger(__name__)


def imported(script: str) -> str:
    """Return a JavaScript expression that imports a module of `static/`, as a promise."""
    return f"import(new URL('{STATIC_URL}/{script}.js', document.baseURI))"


def panel(html: str = "", name: str | None = None) -> gr.HTML:
    """Return an HTML component that a Gradio event may replace. Give it only what `render` made."""
    return gr.HTML(html, js_on_load=None, apply_default_css=False, elem_classes="view", elem_id=name)


class View:
    """Shows the HTML of a fragment, whose controls are handled by `static/<script>.js`.

    A fragment takes the workspace, then what it needs by name: the values in the page's address, the caller's
    `account`, and whatever its script adds. A `project` in the address limits it to that project. It is drawn again
    every second for as long as it has an element marked `data-live`.
    """

    def __init__(
        self, workspace: Workspace, fragment: Callable[..., str], script: str = "page", name: str | None = None
    ) -> None:
        checked = validate_call(config={"arbitrary_types_allowed": True, "extra": "ignore"})(fragment)

        def draw(values: dict[str, Any]) -> str:
            try:
                with viewers.within(values.get("project")):
                    return checked(
                        workspace, **{"id": ""} | values | {"account": viewers.current().account, "view": name}
                    )
            except Exception as error:
                return refusal(error)

        start = f"{imported(script)}.then(script => script.default({{element, server, props}}))"
        self.html = gr.HTML(
            "", js_on_load=start, server_functions=[draw], apply_default_css=False, elem_classes="view", elem_id=name
        )

    def copy_to(self, output: Component, expression: str) -> None:
        """Set `output` to a JavaScript `expression` of the fragment's `document` at each change, with no request."""
        js = f"html => (document => ({expression}))(new DOMParser().parseFromString(html, 'text/html'))"
        self.html.change(None, self.html, output, js=js, **EVENT)


def refusal(error: Exception) -> str:
    """Render any failure as a notice for the user."""
    if isinstance(error, ValidationError):
        return render("notice", message=describe(error.errors()), is_failure=True)
    if not isinstance(error, AcclimateError):
        log.error("A page failed.", exc_info=error)
    return render("notice", message=explain(error).message, is_failure=True, may_pass=isinstance(error, Unreachable))
