"""The Celery worker. It takes one job at a time or helps with another, and finds the work that was lost."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from celery.signals import setup_logging, worker_shutting_down

from acclimate.core.errors import AcclimateError
from acclimate.tasks.jobs import cleanup, lifecycle, queue, roster
from acclimate.tasks.jobs.shards import Shard
from acclimate.tasks.models import joining
from acclimate.tasks.store import broker, holdings
from acclimate.tasks.store.workspace import Workspace
from acclimate.tasks.worker.attempts import Runner
from acclimate.tasks.worker.helping import LINGER_SECONDS, Helper
from acclimate.tasks.worker.logs import start_logging
from acclimate.tasks.worker.machine import find_device
from acclimate.tasks.worker.watchdog import Watchdog

SWEEP_SECONDS = 2
CLEANUP_SECONDS = 3600

log = logging.getLogger(__name__)


def work(workspace: Workspace, *, needs_gpu: bool = False) -> None:
    """Run jobs until SIGTERM or Ctrl-C. A job that is running then goes back to the queue."""
    start_logging()
    stopping, busy = threading.Event(), threading.Event()
    me, watchdog = roster.new_worker(*find_device()), Watchdog(workspace)
    if needs_gpu and not me.has_gpu:
        raise AcclimateError("no_gpu", "PyTorch cannot use a GPU of that number. See what nvidia-smi lists.")

    helper = Helper(workspace, me, stopping)

    @contextmanager
    def working() -> Iterator[None]:
        busy.set()
        try:
            yield
        except AcclimateError as error:
            log.warning("The work will be taken up again. %s", error)
        finally:
            busy.clear()

    @workspace.broker.celery.task(name=broker.RUN_JOB, shared=False)
    def run_jobs(_: str) -> None:
        """Run queued jobs until none is left. The message only wakes the worker; `queue.first` picks each job."""
        with working():
            while not stopping.is_set() and (job := queue.first(workspace, has_gpu=me.has_gpu)):
                if attempt := lifecycle.claim(workspace, job.id, me.id):
                    helper.unload()
                    Runner(attempt, me, stopping).execute()

    @workspace.broker.celery.task(name=broker.EMBED, shared=False)
    def embed(job_id: str, attempt: int, shard: object) -> None:
        """Embed a shard of another worker's job. Queued jobs run first, wherever their own messages are."""
        run_jobs(job_id)
        with working():
            if not stopping.is_set():
                helper.embed(job_id, attempt, Shard.model_validate(shard))

    def sweep() -> None:
        watchdog.look()
        roster.register(workspace, me)
        queue.reroute(workspace)
        joining.start_due(workspace)
        # A message may have been lost. Only an idle worker resends, or a long queue would fill the broker with copies.
        if not busy.is_set() and (job := queue.first(workspace, has_gpu=me.has_gpu)):
            workspace.broker.send(job.id, gpu=job.needs_gpu)

    def tidy() -> None:
        cleanup.collect(workspace)
        holdings.weigh(workspace)
        workspace.broker.forget_delivered()

    worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    setup_logging.connect(lambda **_: None, weak=False)  # so that Celery leaves the log's form alone
    # A prefork child may not start processes, and a pool of threads idles for up to two seconds after each task.
    worker = workspace.broker.celery.Worker(
        pool="solo",
        concurrency=1,
        queues=[workspace.broker.queue(gpu=gpu) for gpu in {False, me.has_gpu}],
        quiet=True,
        redirect_stdouts=False,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    unload_if_idle = partial(helper.unload, after_seconds=LINGER_SECONDS)
    for action, seconds in ((sweep, SWEEP_SECONDS), (unload_if_idle, SWEEP_SECONDS), (tidy, CLEANUP_SECONDS)):
        threading.Thread(target=_repeat, args=[action, seconds, stopping], daemon=True).start()
    log.info("Worker %s waits for jobs, on %s", me.name, me.device)
    try:
        worker.start()
    finally:
        stopping.set()
        helper.unload()
        with suppress(AcclimateError):
            roster.unregister(workspace, me)


def _repeat(action: Callable[[], None], seconds: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            action()
        except Exception as error:
            log.warning("%s", error, exc_info=not isinstance(error, AcclimateError))
        stopping.wait(seconds)
