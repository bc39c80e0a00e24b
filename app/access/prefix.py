"""Serving under a sub-path, which a proxy strips from each request and names in `X-Forwarded-Prefix`."""

import re

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

_PREFIX = re.compile(r"(/[\w~-][\w.~-]*)+", re.ASCII)


class Prefixed:
    """Middleware that makes the sub-path the request's `root_path`, for redirects, cookies, Gradio and OpenAPI."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        prefix = Headers(scope=scope).get("x-forwarded-prefix", "").rstrip("/") if scope["type"] == "http" else ""
        if _PREFIX.fullmatch(prefix):
            paths = {"path": prefix + scope["path"], "raw_path": prefix.encode() + scope["raw_path"]}
            scope = {**scope, **paths, "root_path": prefix}
        await self.app(scope, receive, send)
