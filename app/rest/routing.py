"""What all routes share: the workspace, paging, and a bound on the request's size."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from starlette.types import Message

from core.errors import AcclimateError
from tasks import uploads
from tasks.workspace import Workspace

LARGEST_INDEX = 2**31 - 1
_ENVELOPE_BYTES = 2**20
"""Room for a form's fields around its files."""


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


Here = Annotated[Workspace, Depends(_workspace)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_INDEX)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Position = Annotated[int, Path(ge=0, le=LARGEST_INDEX)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


def new_router(tag: str, *, takes_uploads: bool = False) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_UploadRoute if takes_uploads else APIRoute)


class _TooLarge(HTTPException):
    """FastAPI lets only an HTTPException out of its body parser."""

    def __init__(self, refusal: AcclimateError) -> None:
        super().__init__(413)
        self.refusal = refusal


class _UploadRoute(APIRoute):
    """Stops at the upload limit, since FastAPI would spool a body of any size before the route sees it."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            workspace, received = _workspace(request), 0

            async def receive() -> Message:
                nonlocal received
                message = await request.receive()
                received += len(message.get("body", b""))
                declared = int(request.headers.get("content-length", 0))
                try:
                    workspace.limits.enforce("upload_bytes", max(received, declared) - _ENVELOPE_BYTES)
                except AcclimateError as refusal:
                    raise _TooLarge(refusal) from None
                return message

            try:
                return await handle(Request(request.scope, receive))
            except _TooLarge as stop:
                with suppress(AcclimateError):
                    await run_in_threadpool(uploads.discard, workspace, request.path_params.get("dataset_id", ""))
                raise stop.refusal from None

        return bounded
