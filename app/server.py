"""The web process: the REST API and the pages, behind one guard."""

import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI
from starlette.types import Lifespan

from app import pages, rest
from app.guard import Guard
from app.worker import Supervisor
from tasks import ingest
from tasks.workspace import Workspace


def build(workspace: Workspace, lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    api = FastAPI(
        title="Acclimate",
        version=version("acclimate"),
        openapi_url=f"{rest.PREFIX}/openapi.json",
        docs_url=None,  # both viewers load from a CDN
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        lifespan=lifespan,
    )
    rest.mount(api, workspace)
    api.add_middleware(Guard)
    return pages.mount(api, workspace)  # last, since it takes every path that is left


def serve(workspace: Workspace, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    """Answer on `listener`, with one worker alongside, until SIGTERM or Ctrl-C."""
    ingest.recover(workspace)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with Supervisor():
            on_ready()
            yield

    # A page's event stream never ends by itself, so shutting down cannot wait for it.
    config = uvicorn.Config(build(workspace, lifespan), log_level="warning", timeout_graceful_shutdown=2, ws="none")
    uvicorn.Server(config).run([listener])
