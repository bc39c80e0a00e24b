"""Running one attempt at a job: prepare its inputs, watch its process, publish its result."""

import logging
import shutil
import signal
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sqlalchemy.exc import SQLAlchemyError

from core.job import Epoch, Job, Progress, Settlement
from core.result import CANDIDATES_FILE
from tasks import snapshots
from tasks.errors import Problem, explain
from tasks.lifecycle import Attempt, Superseded
from tasks.messages import EVENT, EVENTS_FILE, JOB, JOB_FILE, OUT_FOLDER, Event
from tasks.parent import spawn
from tasks.publishing import publish
from tasks.records import EpochRow, JobRow

POLL_SECONDS = 0.5
BEAT_SECONDS = 5

log = logging.getLogger(__name__)


def run(attempt: Attempt, stopping: threading.Event) -> None:
    """Return once the job has left this attempt's hands. Setting `stopping` puts it back in the queue."""
    workspace = attempt.workspace
    for leftover in workspace.scratch.glob(f"{attempt.job_id}-*"):  # of a worker that was killed
        shutil.rmtree(leftover, ignore_errors=True)
    with suppress(Superseded), _heartbeat(attempt):
        try:
            with workspace.scratch_folder(f"{attempt.job_id}-") as folder:
                _prepare(attempt, folder)
                _train(attempt, folder, stopping)
        except Superseded:
            raise
        except Exception as error:
            log.exception("Job %s failed in the worker.", attempt.job_id)
            attempt.fail(explain(error))


@contextmanager
def _heartbeat(attempt: Attempt) -> Iterator[None]:
    """Beat from a thread, since fetching images or storing a result may take minutes."""
    ended = threading.Event()

    def beat() -> None:
        with suppress(Superseded):
            while not ended.wait(BEAT_SECONDS):
                with suppress(SQLAlchemyError):  # the next beat may get through
                    attempt.beat()

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def _prepare(attempt: Attempt, folder: Path) -> None:
    workspace = attempt.workspace
    with workspace.transaction() as session:
        row = session.get_one(JobRow, attempt.job_id)
        settlement = None
        if row.settle_answers is not None:
            parent = session.get_one(JobRow, row.parent_id)
            shutil.copyfile(workspace.storage.fetch(parent.files[CANDIDATES_FILE]), folder / CANDIDATES_FILE)
            settlement = Settlement(folder, row.settle_answers)
        source, target = (snapshots.load(workspace, key) for key in (row.source_snapshot_id, row.target_snapshot_id))
        job = Job(source, target, row.config, row.target_labels, row.eval_labels, settlement)
    for image in source.images + target.images:
        workspace.storage.fetch(image.sha256)
    (folder / JOB_FILE).write_bytes(JOB.dump_json(job))
    (folder / EVENTS_FILE).touch()
    (folder / OUT_FOLDER).mkdir()


def _train(attempt: Attempt, folder: Path, stopping: threading.Event) -> None:
    with spawn("tasks.training", folder, attempt.workspace.cache) as process, (folder / EVENTS_FILE).open("rb") as file:
        try:
            while process.returncode is None:
                if stopping.is_set():
                    return attempt.release()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(POLL_SECONDS)
                events = list(_new_events(file))
                _record(attempt, events)
                if events and isinstance(events[-1], Problem):
                    return attempt.fail(events[-1])
        finally:
            process.kill()
    if process.returncode == 0:
        publish(attempt, folder / OUT_FOLDER)
    else:
        how = signal.strsignal(-process.returncode) if process.returncode < 0 else f"exit code {process.returncode}"
        attempt.crash(
            f"its process ended without a result ({how}). The usual cause is a lack of memory: "
            "lower the batch size or the image size, or choose a smaller backbone."
        )


def _new_events(file: IO[bytes]) -> Iterator[Event]:
    while (line := file.readline()).endswith(b"\n"):
        yield EVENT.validate_json(line)
    file.seek(-len(line), 1)  # the rest of this line is still being written


def _record(attempt: Attempt, events: list[Event]) -> None:
    """Raises `Superseded` even with no events, which is how a cancel is noticed."""
    steps = [event for event in events if isinstance(event, Progress)]
    latest = {"stage": steps[-1].stage, "progress": steps[-1].fraction, "device": steps[-1].device} if steps else {}
    with attempt.transaction(**latest) as session:
        session.add_all(EpochRow(job_id=attempt.job_id, epoch=event) for event in events if isinstance(event, Epoch))
