"""One guard before every route, Gradio's too. With no login, it is what keeps other web sites out."""

import re
from ipaddress import ip_address

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:]+))(?::\d+)?")
_URL_PROXY = re.compile(r"/gradio_api/(proxy=|file[=/]\s*https?:)", re.IGNORECASE)
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (message := _objection(scope)):
            await JSONResponse({"code": "forbidden", "message": message}, 403)(scope, receive, send)
        else:
            await self.app(scope, receive, send)


def _objection(scope: Scope) -> str | None:
    headers = Headers(scope=scope)
    host = _HOST.fullmatch(headers.get("host", ""))
    # A site can point its own name at 127.0.0.1, but the browser still sends that name.
    if not host or not is_loopback(host["ipv6"] or host["name"]):
        return "Acclimate has no login, so it answers only at localhost or a loopback address."
    if any(name in headers for name in _PROXY_HEADERS):
        return "Acclimate has no login, so it does not answer through a proxy."
    own = f"{scope['scheme']}://{host[0]}"
    # Images and scripts are fetched with no Origin. Only following a link may start at another site.
    is_embedded = headers.get("sec-fetch-site") in ("cross-site", "same-site") and (
        headers.get("sec-fetch-dest") != "document"
    )
    if headers.get("origin", own) != own or is_embedded:
        return "Requests from other web sites are refused."
    if _URL_PROXY.search(scope["path"]):
        return "Acclimate does not fetch URLs."
    return None
