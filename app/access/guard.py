"""One guard before every route, Gradio's too. It keeps other web sites out, and asks for a login where one is due."""

import re
from http import HTTPStatus
from urllib.parse import urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from acclimate.app.access.listening import is_loopback
from acclimate.app.access.routing import PREFIX, SERVING
from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts import accounts, credentials, projects, server_tokens
from acclimate.tasks.store.viewers import NOBODY, Viewer, acting_as
from acclimate.tasks.store.workspace import Workspace

LOGIN = "/login"
HEALTH, READY = "/health", "/health/ready"

_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::\d+)?")
_URL_PROXY = re.compile(r"/gradio_api/(proxy=|file[=/]\s*https?:)", re.IGNORECASE)
_UNUSED = re.compile(
    r"/monitoring|/pwa_icon|/gradio_api/(?!(run/predict|component_server/?|upload|upload_progress|app_id|info)$)"
)
"""Gradio's other routes would give any account its cache of uploads, its queue and other browsers' pages."""
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")


def cookie_name(workspace: Workspace) -> str:
    """Return this installation's own name for the session cookie, since all ports of a host share their cookies."""
    return f"acclimate-{workspace.id[:8]}"


def redirect(request: HTTPConnection, route: str) -> Response:
    return RedirectResponse(request.scope.get("root_path", "") + route, HTTPStatus.SEE_OTHER)


class Guard:
    """Middleware that admits or refuses each request, and sets the viewer of those that it admits."""

    def __init__(self, app: ASGIApp, workspace: Workspace) -> None:
        self.app, self._workspace = app, workspace

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outcome: Viewer | Response = NOBODY
        if scope["type"] != "lifespan" and _route(scope) not in (HEALTH, READY):
            request = HTTPConnection(scope)
            try:
                outcome = await run_in_threadpool(self._admit, request)
            except AcclimateError as error:
                outcome = _error(HTTPStatus.SERVICE_UNAVAILABLE, error.message, error.code)
                if _wants_page(request):
                    outcome = PlainTextResponse(f"{error.message}\n\nLoad this page again soon.", outcome.status_code)
        if isinstance(outcome, Response):
            return await outcome(scope, receive, send)
        with acting_as(outcome):
            await self.app(scope, receive, send)

    def _admit(self, request: HTTPConnection) -> Viewer | Response:
        route = _route(request.scope)
        if _is_from_another_site(request):
            return _error(HTTPStatus.FORBIDDEN, "Requests from other web sites are refused.")
        if _URL_PROXY.search(route):
            return _error(HTTPStatus.FORBIDDEN, "Acclimate does not fetch URLs.")
        if _UNUSED.match(route):
            return _error(HTTPStatus.FORBIDDEN, "Acclimate does not use this route of Gradio's.")
        if route.startswith(PREFIX + SERVING):
            refusal = _unauthorised("Send a model server's token, which you get on the model's page under Use.")
            return server_tokens.viewer(self._workspace, _bearer(request) or "") or refusal
        if account := self._account(request):
            return projects.viewer(self._workspace, account)
        if not accounts.names(self._workspace):
            if _is_local(request):
                return projects.viewer(self._workspace, None)
            advice = "With no accounts, Acclimate answers only on its own machine, at localhost and through no proxy."
            return _error(HTTPStatus.FORBIDDEN, f"{advice} Run: acclimate user add NAME")
        if route == LOGIN:
            return NOBODY
        if _wants_page(request):
            wanted = request.url.replace(scheme="", netloc="", path=route)
            return redirect(request, f"{LOGIN}?{urlencode({'next': wanted})}")
        return _unauthorised("Log in, or send a valid token as Authorization: Bearer TOKEN.")

    def _account(self, request: HTTPConnection) -> str | None:
        if (token := _bearer(request)) is not None:
            return credentials.account_of(self._workspace, "token", token)
        session = request.cookies.get(cookie_name(self._workspace))
        return credentials.account_of(self._workspace, "session", session) if session else None


def _bearer(request: HTTPConnection) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _unauthorised(message: str) -> Response:
    refusal = _error(HTTPStatus.UNAUTHORIZED, message)
    refusal.headers["WWW-Authenticate"] = "Bearer"
    return refusal


def _route(scope: Scope) -> str:
    """Return the request's path, without the sub-path under which a proxy serves Acclimate."""
    return str(scope["path"]).removeprefix(scope.get("root_path", ""))


def _wants_page(request: HTTPConnection) -> bool:
    return request.scope.get("method") == "GET" and "text/html" in request.headers.get("accept", "")


def _is_local(request: HTTPConnection) -> bool:
    # A site can point its own name at 127.0.0.1, but the browser still sends that name.
    host = _HOST.fullmatch(request.headers.get("host", ""))
    is_direct = not any(name in request.headers for name in _PROXY_HEADERS)
    is_near = request.client is not None and is_loopback(request.client.host)
    return is_direct and is_near and host is not None and is_loopback(host["ipv6"] or host["name"])


def _is_from_another_site(request: HTTPConnection) -> bool:
    headers = request.headers
    if headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        # Images and scripts are fetched with no Origin. Only following a link may start at another site.
        return headers.get("sec-fetch-dest") != "document" or request.scope.get("method") != "GET"
    own = (headers.get("host"), headers.get("x-forwarded-host"))
    return "origin" in headers and headers["origin"].partition("://")[2] not in filter(None, own)


def _error(status: HTTPStatus, message: str, code: str | None = None) -> Response:
    return JSONResponse({"code": code or status.name.lower(), "message": message}, status)
