"""`acclimate serve`."""

import socket

from app.commands.terminal import say
from app.guard import is_loopback
from app.settings import load_settings
from core.errors import AcclimateError


def run(host: str, port: int) -> None:
    if not is_loopback(host):
        raise AcclimateError(
            "needs_login",
            f"Acclimate has no login, so on {host} anyone who can reach this machine could read your images and run "
            f"jobs. Leave out --host, and from another machine use a tunnel: ssh -L {port}:127.0.0.1:{port} MACHINE",
        )
    settings = load_settings()
    is_ipv6 = ":" in host
    try:  # first, so that a second server on the same port disturbs nothing
        listener = socket.create_server((host, port), family=socket.AF_INET6 if is_ipv6 else socket.AF_INET)
    except OSError as error:
        raise AcclimateError(
            "cannot_listen", f"Cannot listen on port {port}: {error.strerror}. Choose another with --port."
        ) from None
    url = f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"

    from app.server import serve  # Gradio takes seconds to import

    serve(settings.workspace(), listener, lambda: say(f"Acclimate is at {url} and keeps its data in {settings.home}"))
