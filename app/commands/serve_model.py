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
from acclimate.app.serving.service import Service, ServiceOptions
from acclimate.app.serving.slot import Served, Slot
from acclimate.app.serving.upstream import Upstream
from acclimate.core.errors import AcclimateError


@dataclass(frozen=True)
class AppOptions:
    """The flags for following the app's live version, and for queueing images to send to the app."""

    app: str | None
    app_token: str | None
    follow: bool
    queue: bool
    folder: Path
    queue_bytes: int
    queue_rate: int


def run(model_file: Path, host: str, port: int, options: ServiceOptions, app_options: AppOptions) -> None:
    if app_options.follow and not app_options.app:
        raise AcclimateError("no_app", "--follow needs the app's address, in --app.")
    upstream = Upstream(app_options.app, app_options.app_token) if app_options.app else None
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("acclimate").setLevel(logging.INFO)
    MultiPartParser.spool_max_size = options.max_bytes  # Uploads stay in memory, so a full disk fails no request.
    with ExitStack() as stack:
        if app_options.queue or app_options.follow:
            stack.enter_context(claimed(app_options.folder))
        files = LiveFiles(app_options.folder, upstream) if upstream and app_options.follow else None
        slot = Slot((files.restore() if files else None) or Served(model_file))
        stack.callback(lambda: slot.served.close())
        metrics = Metrics(slot)
        model_id = upstream.model_id if upstream else None
        queue = Queue(app_options.folder, app_options.queue_bytes, metrics, model_id) if app_options.queue else None

        listener, url = listen(host, port)
        say(f"Serving '{options.name}' at {url} on {slot.served.model.provider}")
        if not options.token and not is_loopback(host):
            say("Anyone who can reach this machine can use the model. To prevent that, set --token.", "yellow")
        if upstream and not (queue or files):
            say("--app does nothing without --queue or --follow.", "yellow")
        elif upstream and upstream.is_exposed:
            say("The app's token, images and models travel unencrypted. To prevent that, use https.", "yellow")

        if upstream and queue:
            sender = Sender(queue, upstream, app_options.queue_rate, metrics)
            stack.enter_context(repeating("Sending images", sender.step, SEND_SECONDS, metrics))
        if upstream and files:
            follower = Follower(slot, upstream, files, metrics)
            stack.enter_context(repeating("Following the live version", follower.step, POLL_SECONDS, metrics))
        config = uvicorn.Config(Service(slot, options, metrics, queue).app(), log_level="warning", http=Connection)
        uvicorn.Server(config).run([listener])
