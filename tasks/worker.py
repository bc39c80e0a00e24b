"""The Celery worker. It takes one job at a time, and finds the jobs that other workers or the broker lost."""

import logging
import threading
from contextlib import suppress

from celery.signals import worker_shutting_down

from tasks import attempts, broker, lifecycle
from tasks.workspace import Workspace

SWEEP_SECONDS = 10

log = logging.getLogger(__name__)


def work(workspace: Workspace) -> None:
    """Run jobs until SIGTERM or Ctrl-C. A job that is running then goes back to the queue."""
    stopping, busy = threading.Event(), threading.Event()

    @workspace.celery.task(name=broker.RUN_JOB, shared=False)
    def run_job(job_id: str) -> None:
        if stopping.is_set() or not (attempt := lifecycle.claim(workspace, job_id)):
            return
        busy.set()
        try:
            attempts.run(attempt, stopping)
        finally:
            busy.clear()
        lifecycle.resend_oldest(workspace)

    def keep_sweeping() -> None:
        while not stopping.is_set():
            try:
                sweep(workspace, idle=not busy.is_set())
            except Exception:
                log.exception("Could not look for lost jobs.")
            stopping.wait(SWEEP_SECONDS)

    worker_shutting_down.connect(lambda **_: stopping.set(), weak=False)
    # Threads, since a prefork child may not start data loaders, and the training has its own process anyway.
    worker = workspace.celery.Worker(
        pool="threads",
        concurrency=1,
        loglevel="WARNING",
        quiet=True,
        redirect_stdouts=False,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
    )
    threading.Thread(target=keep_sweeping, daemon=True).start()
    try:
        worker.start()
    finally:
        stopping.set()


def sweep(workspace: Workspace, *, idle: bool) -> None:
    for attempt in lifecycle.stale_attempts(workspace):
        with suppress(lifecycle.Superseded):
            attempt.crash("its worker fell silent. Check that the machine stays on and has enough memory.")
    # Only an idle worker resends, or a long queue would fill the broker with copies.
    if idle:
        lifecycle.resend_oldest(workspace)
