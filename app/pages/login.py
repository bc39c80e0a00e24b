"""Logging in and out. The page needs no other file, since every other route is closed."""

from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import HTMLResponse

from acclimate.app.access.guard import LOGIN, cookie_name, redirect
from acclimate.app.access.routing import BoundedRoute, Here
from acclimate.app.pages.templating import STATIC, render
from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts import accounts, credentials
from acclimate.tasks.errors import Unreachable
from acclimate.tasks.store import viewers

router = APIRouter(include_in_schema=False, route_class=BoundedRoute)

Text = Annotated[str, Form()]


@router.get(LOGIN)
def login_page(workspace: Here, request: Request, next: str = "/") -> Response:
    if viewers.current().account or not accounts.names(workspace):
        return redirect(request, _own_page(next))
    return _page(HTTPStatus.OK, next=next, name="", refusal=None)


@router.post(LOGIN)
def log_in(workspace: Here, request: Request, name: Text = "", password: Text = "", next: Text = "/") -> Response:
    try:
        account = accounts.verify(workspace, name, password, request.client.host if request.client else "")
    except Unreachable as error:
        return _page(HTTPStatus.SERVICE_UNAVAILABLE, next=next, name=name, refusal=error.message)
    except AcclimateError as error:
        status = HTTPStatus.TOO_MANY_REQUESTS if error.code == "too_many_attempts" else HTTPStatus.UNAUTHORIZED
        return _page(status, next=next, name=name, refusal=error.message)
    response = redirect(request, _own_page(next))
    response.set_cookie(
        cookie_name(workspace),
        credentials.open_session(workspace, account),
        max_age=int(credentials.SESSION_LIFETIME.total_seconds()),
        path=_cookie_path(request),
        httponly=True,
        secure="https" in (request.url.scheme, request.headers.get("x-forwarded-proto")),
    )
    return response


@router.post("/logout")
def log_out(workspace: Here, request: Request) -> Response:
    credentials.close_session(workspace, request.cookies.get(cookie_name(workspace), ""))
    response = redirect(request, LOGIN)
    response.delete_cookie(cookie_name(workspace), _cookie_path(request))
    return response


def _cookie_path(request: Request) -> str:
    """Return the session cookie's path, which keeps the cookie from the host's other applications."""
    return f"{request.scope.get('root_path', '')}/"


def _own_page(path: str) -> str:
    """Return `path` if it is on this site, or else `/`, so that a link cannot send a user on to another site."""
    return path if path.startswith("/") and not path.startswith("//") and "\\" not in path else "/"


def _page(status: HTTPStatus, **values: Any) -> Response:
    files = {key: (STATIC / name).read_text("utf-8") for key, name in (("style", "base.css"), ("logo", "logo.svg"))}
    return HTMLResponse(render("login", **files, **values), status)
