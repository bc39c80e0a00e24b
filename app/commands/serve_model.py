"""`acclimate serve-model`."""

from pathlib import Path

import uvicorn

from acclimate.app.access.listening import is_loopback, listen
from acclimate.app.local.terminal import say
from acclimate.app.serving.connection import Connection
from acclimate.app.serving.service import Service, Terms
from acclimate.core.inference.engine import Engine


def run(model_file: Path, host: str, port: int, terms: Terms) -> None:
    with Engine(model_file) as engine:
        listener, url = listen(host, port)
        say(f"Serving '{terms.name}' at {url} on {engine.model.provider}")
        if not terms.token and not is_loopback(host):
            say("Anyone who can reach this machine can use the model. To prevent that, set --token.", "yellow")
        config = uvicorn.Config(Service(engine, terms).app(), log_level="warning", http=Connection)
        uvicorn.Server(config).run([listener])
