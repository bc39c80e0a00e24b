"""The Gradio pages.

A page is Gradio's components, and views of fragments: functions that call `tasks` and fill one of `templates/`. A page
keeps its state in its address, and the scripts in `static/` make its changes through the REST API.
"""

import warnings
from collections.abc import Callable

import gradio as gr
from fastapi import FastAPI
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles

from acclimate.app.pages import comparison, housekeeping, model, model_list, new_model
from acclimate.app.pages.templating import STATIC, render
from acclimate.app.pages.theme import THEME
from acclimate.app.pages.views import STATIC_URL, View, panel
from acclimate.tasks.errors import explain
from acclimate.tasks.store.workspace import Workspace

SECTIONS = {"": "Models", "new": "New model", "datasets": "Data sets", "account": "Account"}
_HEAD = "".join(f'<link rel="stylesheet" href="{STATIC_URL}/{sheet.name}">' for sheet in sorted(STATIC.glob("*.css")))
_PAGES: dict[str, Callable[[Workspace], object]] = {
    "new": new_model.build,
    "model": model.build,
    "compare": comparison.build,
    "datasets": lambda workspace: View(workspace, housekeeping.dataset_list),
    "workers": lambda workspace: View(workspace, housekeeping.worker_list),
    "account": lambda workspace: View(workspace, housekeeping.own_account),
    "team": lambda workspace: View(workspace, housekeeping.team, "team"),
}


def mount(api: FastAPI, workspace: Workspace) -> FastAPI:
    """Serve the pages at `/`. Routes added to `api` after this are never reached."""
    with gr.Blocks(title="Acclimate", analytics_enabled=False, delete_cache=(3600, 86400)) as site:
        _masthead("")
        View(workspace, model_list.model_list)
    for path, build in _PAGES.items():
        with site.route(path, path, show_in_navbar=False):
            _masthead(path if path in SECTIONS else "account" if path == "team" else "")
            build(workspace)
    api.include_router(model_list.router)
    api.mount(f"/{STATIC_URL}", StaticFiles(directory=STATIC))
    warnings.filterwarnings("ignore", "SSR mode is not supported")  # Gradio says so even when it is off
    app: FastAPI = gr.mount_gradio_app(
        api,
        site,
        "/",
        theme=THEME,
        head=_HEAD,
        favicon_path=str(STATIC / "logo.svg"),
        max_file_size=workspace.limits.upload_bytes,
        show_error=False,
        run_history=False,
        footer_links=[],
        ssr_mode=False,
        app_kwargs={"exception_handlers": {OSError: lambda _, error: PlainTextResponse(explain(error).message, 507)}},
    )
    return app


def _masthead(section: str) -> None:
    panel(render("masthead", section=section, sections=SECTIONS, static=STATIC_URL))
