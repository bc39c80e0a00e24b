"""What all routes share: the workspace, the caller, paging, and a bound on the request's size."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from pydantic import BaseModel, ConfigDict
from starlette.types import Message

from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import uploads
from acclimate.tasks.errors import Conflict
from acclimate.tasks.store import viewers
from acclimate.tasks.store.workspace import Workspace

PREFIX = "/api/v1"
SERVING = "/serving/"
"""Below `PREFIX`, it starts the routes of model servers."""
LARGEST_INDEX = 2**31 - 1
_ENVELOPE_BYTES = 2**20
"""Room for a form's fields around its files."""


def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


async def _account() -> str | None:
    return viewers.current().account


async def _required_account() -> str:
    if account := viewers.current().account:
        return account
    raise Conflict("no_accounts", "There are no accounts, so no login or token is needed. Run: acclimate user add NAME")


async def in_project(acclimate_project: Annotated[str | None, Header()] = None) -> AsyncIterator[None]:
    with viewers.within(acclimate_project):
        yield


Here = Annotated[Workspace, Depends(_workspace)]
Caller = Annotated[str | None, Depends(_account)]
"""The account's name; None where there is no login."""
LoggedIn = Annotated[str, Depends(_required_account)]
Offset = Annotated[int, Query(ge=0, le=LARGEST_INDEX)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Position = Annotated[int, Path(ge=0, le=LARGEST_INDEX)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid")


def new_router(tag: str, *, takes_uploads: bool = False) -> APIRouter:
    return APIRouter(tags=[tag], route_class=_UploadRoute if takes_uploads else BoundedRoute)


class _TooLarge(HTTPException):
    """Carries a refusal out of FastAPI's body parser, which lets only an HTTPException through."""

    def __init__(self, refusal: AcclimateError) -> None:
        super().__init__(413)
        self.refusal = refusal


class BoundedRoute(APIRoute):
    """A route that limits a request's size, since FastAPI would read a body of any size before the route sees it."""

    most_bytes = _ENVELOPE_BYTES

    def enforce(self, workspace: Workspace, size: int) -> None:
        if size > self.most_bytes:
            raise AcclimateError("upload_too_large", f"This route takes at most {self.most_bytes:,} bytes.")

    def tidy(self, workspace: Workspace, request: Request) -> None:
        """Clean up after a request was refused as too large. By default there is nothing to do."""

    def get_route_handler(self) -> Callable[[Request], Awaitable[Response]]:  # type: ignore[override]
        handle = super().get_route_handler()

        async def bounded(request: Request) -> Response:
            workspace, received = _workspace(request), 0

            async def receive() -> Message:
                nonlocal received
                message = await request.receive()
                received += len(message.get("body", b""))
                try:
                    self.enforce(workspace, max(received, int(request.headers.get("content-length", 0))))
                except AcclimateError as refusal:
                    raise _TooLarge(refusal) from None
                return message

            try:
                return await handle(Request(request.scope, receive))
            except _TooLarge as stop:
                await run_in_threadpool(self.tidy, workspace, request)
                raise stop.refusal from None

        return bounded


class _UploadRoute(BoundedRoute):
    def enforce(self, workspace: Workspace, size: int) -> None:
        workspace.limits.enforce("upload_bytes", size - _ENVELOPE_BYTES)

    def tidy(self, workspace: Workspace, request: Request) -> None:
        with suppress(AcclimateError):
            uploads.discard(workspace, request.path_params.get("dataset_id", ""))
