"""Every route of the app, as the app itself lists them."""

import re

from fastapi.routing import iter_route_contexts


def routes(app, prefix=""):
    """Each method and path, with 1 for any parameter."""
    for route in iter_route_contexts(app.routes):
        path = prefix + re.sub(r"{[^}]*}", "1", route.path or "")
        if getattr(route, "routes", None):
            yield from routes(route, path)
        else:
            yield from ((method, path or "/") for method in getattr(route, "methods", None) or ["GET"])
