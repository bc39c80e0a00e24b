"""`acclimate serve-model`."""

import logging
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from starlette.formparsers import MultiPartParser

from acclimate.app.access.listening import is_loopback, listen
from acclimate.app.local.terminal import say
from acclimate.app.serving.connection import Connection
from acclimate.app.serving.folder import claimed
from acclimate.app.serving.following import POLL_SECONDS, Follower
from acclimate.app.serving.live_files import LiveFiles
from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.queue import Queue
from acclimate.app.serving.repeating import repeating
from acclimate.app.serving.sending import SEND_SECONDS, Sender
from acclimate.app.serving.service import Service, Terms
from acclimate.app.serving.slot import Served, Slot
from acclimate.app.serving.upstream import Upstream
from acclimate.core.errors import AcclimateError


@dataclass(frozen=True)
class Upkeep:
    """The flags for following the app's live version, and for queueing images to send to the app."""

    app: str | None
    app_token: str | None
    follow: bool
    queue: bool
    folder: Path
    queue_bytes: int
    queue_rate: int


def run(model_file: Path, host: str, port: int, terms: Terms, upkeep: Upkeep) -> None:
    if upkeep.follow and not upkeep.app:
        raise AcclimateError("no_app", "--follow needs the app's address, in --app.")
    upstream = Upstream(upkeep.app, upkeep.app_token) if upkeep.app else None
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("acclimate").setLevel(logging.INFO)
    MultiPartParser.spool_max_size = terms.max_bytes  # Uploads stay in memory, so a full disk fails no request.
    with ExitStack() as stack:
        if upkeep.queue or upkeep.follow:
            stack.enter_context(claimed(upkeep.folder))
        files = LiveFiles(upkeep.folder, upstream) if upstream and upkeep.follow else None
        slot = Slot((files.restore() if files else None) or Served(model_file))
        stack.callback(lambda: slot.served.close())
        metrics = Metrics(slot)
        model_id = upstream.model_id if upstream else None
        queue = Queue(upkeep.folder, upkeep.queue_bytes, metrics, model_id) if upkeep.queue else None

        listener, url = listen(host, port)
        say(f"Serving '{terms.name}' at {url} on {slot.served.model.provider}")
        if not terms.token and not is_loopback(host):
            say("Anyone who can reach this machine can use the model. To prevent that, set --token.", "yellow")
        if upstream and not (queue or files):
            say("--app does nothing without --queue or --follow.", "yellow")
        elif upstream and upstream.is_exposed:
            say("The app's token, images and models travel unencrypted. To prevent that, use https.", "yellow")

        if upstream and queue:
            sender = Sender(queue, upstream, upkeep.queue_rate, metrics)
            stack.enter_context(repeating("Sending images", sender.step, SEND_SECONDS, metrics))
        if upstream and files:
            follower = Follower(slot, upstream, files, metrics)
            stack.enter_context(repeating("Following the live version", follower.step, POLL_SECONDS, metrics))
        config = uvicorn.Config(Service(slot, terms, metrics, queue).app(), log_level="warning", http=Connection)
        uvicorn.Server(config).run([listener])
