"""`acclimate serve`."""

import tempfile

from acclimate.app.access.listening import is_loopback, listen
from acclimate.app.local.terminal import say
from acclimate.app.settings import load_settings
from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts import accounts


def run(host: str, port: int, *, with_worker: bool) -> None:
    settings = load_settings()
    workspace = settings.workspace()
    if not is_loopback(host) and not accounts.names(workspace):
        raise AcclimateError(
            "needs_login",
            f"On {host}, anyone who can reach this machine could read your images and run jobs, so it needs a login. "
            "Make an account first: acclimate user add NAME",
        )
    listener, url = listen(host, port)  # before serving, so that a second server on the same port disturbs nothing

    (spool := settings.home / "tmp").mkdir(exist_ok=True)
    # Starlette and Gradio spool uploads there, and the system's may be small or in memory.
    tempfile.tempdir = str(spool)
    from acclimate.app.server import serve  # Gradio takes seconds to import

    greeting = f"Acclimate is at {url} and keeps its data in {settings.home}"
    serve(workspace, listener, lambda: say(greeting), with_worker=with_worker)
