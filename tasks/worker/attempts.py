"""Running one attempt at a job: prepare its inputs, watch its process, publish its result."""

import logging
import shutil
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from sqlalchemy import case
from tenacity import Retrying, retry_if_exception_type, stop_when_event_set, wait_fixed

from acclimate.core.contract.job import Epoch, Progress
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache_limit import cache_in_use
from acclimate.tasks.errors import Problem, Unreachable, explain
from acclimate.tasks.jobs import queue
from acclimate.tasks.jobs.lifecycle import Attempt, Superseded
from acclimate.tasks.models import joining
from acclimate.tasks.models.publishing import publish, publish_first_look
from acclimate.tasks.store.records import EpochRow, JobRow, WorkerRow
from acclimate.tasks.worker import job_folder, training_process
from acclimate.tasks.worker.sharing import Sharing
from acclimate.tasks.worker.training_process import Call

POLL_SECONDS = 0.5
HEARTBEAT_SECONDS = 1

log = logging.getLogger(__name__)


class _Stopping(Exception):
    """The worker was told to stop, or a smaller job needs it."""


class _Work(NamedTuple):
    """The function that a job's process runs, and the one that records the folder which it leaves."""

    function: Callable[..., None]
    arguments: tuple[object, ...]
    publish: Callable[[Path], bool]
    sharing: Sharing | None = None


class Runner:
    def __init__(self, attempt: Attempt, me: WorkerRow, stopping: threading.Event) -> None:
        """Prepare to run an attempt. Setting `stopping` puts the job back in the queue."""
        self._attempt, self._me, self._stopping = attempt, me, stopping
        self._over = threading.Event()
        self._process: BaseProcess | None = None
        self._events: deque[Progress | Epoch | Problem] = deque()
        self._calls: SimpleQueue[Call | None] = SimpleQueue()
        """None once the process has ended."""
        self._heard_at = time.monotonic()
        self._keeps_worker_until = time.monotonic() + attempt.workspace.allowances.turn_seconds
        self._epochs = 0

    def execute(self) -> None:
        """Run the attempt. Return once the job has ended, is queued again, or has gone to another worker."""
        workspace, job_id = self._attempt.workspace, self._attempt.job_id
        log.info("job=%s attempt %d starts", job_id, self._attempt.number)
        for leftover in workspace.scratch.glob(f"{job_id}-*"):  # of a worker that was killed
            shutil.rmtree(leftover, ignore_errors=True)
        threading.Thread(target=self._send_heartbeats, daemon=True).start()
        try:
            self._work()
        except Superseded:
            log.info("job=%s was cancelled, or has gone to another worker", job_id)
        finally:
            self._over.set()

    def _work(self) -> None:
        attempt, workspace = self._attempt, self._attempt.workspace
        try:
            with (
                cache_in_use(workspace.cache, workspace.allowances.cache_bytes),
                workspace.scratch_folder(f"{attempt.job_id}-") as folder,
            ):
                job_folder.lay_out(folder)
                work = self._retrying(self._prepare, folder)
                if cause := self._watch(work, folder):
                    log.warning("job=%s was cut short: %s", attempt.job_id, cause)
                    self._retrying(attempt.crash, cause)
                else:
                    is_done = self._retrying(work.publish, folder / job_folder.OUT_FOLDER)
                    log.info("job=%s %s", attempt.job_id, "succeeded" if is_done else "runs again: its model changed")
        except Superseded:
            raise
        except (_Stopping, Unreachable):
            self._retrying(attempt.release)
        except Exception as error:  # by now its folder is gone, which leaves a full disk room for the record
            log.error("job=%s failed: %s", attempt.job_id, error, exc_info=not isinstance(error, AcclimateError))
            self._retrying(attempt.fail, explain(error))

    def _prepare(self, folder: Path) -> _Work:
        attempt, workspace, on_image = self._attempt, self._attempt.workspace, self._raise_if_stopped
        with attempt.transaction() as session:
            row = session.get_one(JobRow, attempt.job_id)
        if row.joins:
            inputs = job_folder.prepare_joining(workspace, row.model_id, folder, on_image)
            return _Work(
                training_process.join, ([*inputs.newcomers.values()],), partial(joining.publish, attempt, inputs)
            )
        job, row = job_folder.prepare(attempt, folder, on_image)
        if row.precision:
            return _Work(training_process.convert, (row.precision, job.target), partial(publish, attempt))
        arguments = workspace.cache_of(row.project_id), job, row.model.evidence_id is None
        sharing = Sharing(attempt, job, row, partial(self._raise_if_stopped, has_saved=False))
        return _Work(training_process.train, arguments, partial(publish, attempt), sharing)

    def _retrying(self, action: Callable[..., Any], *arguments: object) -> Any:
        """Call `action`, and retry it while the database or the storage is down. The process trains on meanwhile."""
        outage, stop = retry_if_exception_type(Unreachable), stop_when_event_set(self._stopping)
        return Retrying(retry=outage, wait=wait_fixed(1), stop=stop, reraise=True)(action, *arguments)

    def _send_heartbeats(self) -> None:
        """Send heartbeats, and kill the job's process once the attempt is superseded.

        It has its own thread, since fetching images or storing a file may take minutes, and a cancel must not.
        """
        while not self._over.wait(HEARTBEAT_SECONDS):
            try:
                with suppress(AcclimateError):  # the next beat may get through
                    self._attempt.heartbeat()
            except Superseded:
                self._over.set()
                if self._process:
                    self._process.kill()

    def _raise_if_stopped(self, has_saved: bool) -> None:
        """Raise if the attempt must stop. A job gives way only just after a save, so that it always gets further."""
        if self._over.is_set():
            raise Superseded
        if self._stopping.is_set():
            raise _Stopping
        if has_saved and time.monotonic() > self._keeps_worker_until:
            if self._retrying(queue.should_give_way, self._attempt.workspace, self._attempt.job_id, self._me):
                log.info("job=%s gives way", self._attempt.job_id)
                raise _Stopping
            self._keeps_worker_until = time.monotonic() + POLL_SECONDS

    def _watch(self, work: _Work, folder: Path) -> str | None:
        """Run the job's process. Return the cause if it crashed."""
        attempt, allowances = self._attempt, self._attempt.workspace.allowances
        started = training_process.running(work.function, attempt.job_id, folder, *work.arguments)
        with ExitStack() as stack:
            try:
                process, pipe = stack.enter_context(started)
            except (EOFError, ConnectionError):  # the fork server died
                return "its process did not start. The worker's log has the cause."
            listener = threading.Thread(target=self._listen, args=[pipe])
            self._process, self._heard_at = process, time.monotonic()
            self._keeps_worker_until = time.monotonic() + allowances.turn_seconds
            listener.start()
            stack.callback(listener.join)
            stack.callback(process.kill)
            for call in self._calls_and_pauses():
                if call:
                    answer = self._retrying(getattr(work.sharing, call.method), *call.arguments)
                    self._heard_at = time.monotonic()
                    with suppress(ConnectionError):  # it was killed
                        pipe.send(answer)
                elif work.sharing:
                    self._retrying(work.sharing.look)
                has_saved = self._retrying(job_folder.keep_checkpoints, attempt, folder)
                self._raise_if_stopped(has_saved or (call is not None and call.method == "store"))
                if (first := folder / job_folder.FIRST_FOLDER).exists():
                    self._retrying(publish_first_look, attempt, first)
                    shutil.rmtree(first)
                if not call:
                    self._retrying(self._record)
                if time.monotonic() - self._heard_at > allowances.stall_seconds:
                    return (
                        f"it made no progress for {allowances.stall_seconds:.0f} seconds. If one step "
                        "really takes that long, lower the batch size or raise ACCLIMATE_STALL_SECONDS."
                    )
            process.join()
        self._retrying(job_folder.keep_checkpoints, attempt, folder)
        self._raise_if_stopped(has_saved=False)
        code = process.exitcode or 0
        self._retrying(self._record)
        how = signal.strsignal(-code) if code < 0 else f"exit code {code}"
        advice = "The usual cause is a lack of memory: lower the batch size or image size, or take a smaller backbone."
        return f"its process ended without a result ({how}). {advice}" if code else None

    def _calls_and_pauses(self) -> Iterator[Call | None]:
        """Yield the process's calls as they come, and None at every poll, until the process ends."""
        poll_at = time.monotonic() + POLL_SECONDS
        while True:
            with suppress(Empty):
                if not (call := self._calls.get(timeout=max(0, poll_at - time.monotonic()))):
                    return
                yield call
            if time.monotonic() >= poll_at:
                yield None
                poll_at = time.monotonic() + POLL_SECONDS

    def _listen(self, pipe: Connection) -> None:
        try:
            with suppress(EOFError, OSError):  # a kill may cut the last one short
                while True:
                    message = pipe.recv()
                    self._heard_at = time.monotonic()
                    (self._calls.put if isinstance(message, Call) else self._events.append)(message)
        finally:
            self._calls.put(None)

    def _record(self) -> None:
        """Write the events so far to SQL, or raise a reported `Problem`. It is safe to repeat after a lost reply."""
        events = list(self._events.copy())
        if not events:
            return
        if isinstance(events[-1], Problem):
            raise AcclimateError(events[-1].code, events[-1].message)
        latest = {}
        if last := next((event for event in reversed(events) if isinstance(event, Progress)), None):
            # A resumed job plans only what is left, and its bar must not fall back.
            furthest = case((JobRow.progress > last.fraction, JobRow.progress), else_=last.fraction)
            latest = {"stage": last.stage, "progress": furthest, "device": last.device}
        epochs = [event for event in events if isinstance(event, Epoch)]
        with self._attempt.transaction(**latest) as session:
            for position, epoch in enumerate(epochs, start=self._epochs):
                session.merge(EpochRow(job_id=self._attempt.job_id, position=position, epoch=epoch))
        self._epochs += len(epochs)
        for _ in events:
            self._events.popleft()
