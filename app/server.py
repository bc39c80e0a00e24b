"""The web process: the REST API and the pages, behind one guard."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from importlib.metadata import version
from typing import NoReturn

import gradio
import uvicorn
from fastapi import FastAPI
from gradio import processing_utils
from starlette.types import Lifespan
from threadpoolctl import threadpool_limits

from acclimate.app import pages, rest
from acclimate.app.access.guard import Guard
from acclimate.app.access.prefix import Prefixed
from acclimate.app.access.routing import PREFIX
from acclimate.app.pages import login
from acclimate.app.rest import monitoring
from acclimate.app.supervisor import Supervisor
from acclimate.tasks.datasets import ingest
from acclimate.tasks.models import upgrading
from acclimate.tasks.store import viewers
from acclimate.tasks.store.workspace import Workspace
from acclimate.tasks.worker.logs import start_logging


async def _refuse_download(*_: object, **__: object) -> NoReturn:
    raise gradio.Error("Acclimate does not fetch URLs.")


# Gradio downloads any input that names a URL as its file, and has no setting against that.
vars(processing_utils).update(async_ssrf_protected_download=_refuse_download)


def build(workspace: Workspace, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    api = FastAPI(
        title="Acclimate",
        version=version("acclimate"),
        openapi_url=f"{PREFIX}/openapi.json",
        docs_url=None,  # both viewers load from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    rest.mount(api, workspace)
    for routes in (login, monitoring):
        api.include_router(routes.router)
    api.add_middleware(Guard, workspace=workspace)
    api.add_middleware(Prefixed)
    return pages.mount(api, workspace)  # last, since it takes every path that is left


def serve(workspace: Workspace, listener: socket.socket, on_ready: Callable[[], None], *, with_worker: bool) -> None:
    """Run the web server on `listener`, until SIGTERM or Ctrl-C."""
    start_logging()
    threadpool_limits(1, "blas")  # numpy's and SciPy's threads wait for each other, which doubles an answer's time
    ingest.recover(workspace)
    upgrading.read_rules(workspace)
    viewers.require_viewers()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with Supervisor() if with_worker else nullcontext():
            on_ready()
            yield

    # A page's event stream never ends by itself, so shutting down cannot wait for it.
    config = uvicorn.Config(build(workspace, lifespan), log_level="warning", timeout_graceful_shutdown=2, ws="none")
    uvicorn.Server(config).run([listener])
