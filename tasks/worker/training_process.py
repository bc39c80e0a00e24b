"""The fresh process that does one job, or embeds shards of one, in a folder of its own.

It sees neither the database nor the storage, so only its worker can record anything. It tells its events through a
pipe, which still carries the news of a full disk.
"""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, NamedTuple

from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.job import Job, Progress
from acclimate.core.contract.result import Precision
from acclimate.core.contract.shards import Order, Peers
from acclimate.core.data.imageset import ImageSet
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.versions import VERSION_FILE, load_version
from acclimate.tasks.errors import explain
from acclimate.tasks.jobs.jobs import MODEL_PARTS
from acclimate.tasks.worker.job_folder import FIRST_FOLDER, OUT_FOLDER, RESTORED_FOLDER, SAVED_FOLDER
from acclimate.tasks.worker.logs import start_logging

log = logging.getLogger(__name__)
gc.set_threshold(10_000)  # before the fork server imports torch, whose objects all last


class Call(NamedTuple):
    """A call of a `Peers` method from the job's process, which waits for the worker to send the result."""

    method: str
    arguments: tuple[Any, ...]


@contextmanager
def running(
    work: Callable[..., None], job_id: str, folder: Path, *arguments: object
) -> Iterator[tuple[BaseProcess, Connection]]:
    """Start `work` in a new process, and yield that and its pipe. The process is killed when the block ends.

    On Linux it is forked from a server that has imported torch but not started CUDA, which saves seconds a job.
    """
    os.environ["PYTHONSAFEPATH"] = "1"  # keeps a user's own celery.py or torch.py off the import path
    context = (
        multiprocessing.get_context("forkserver") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    )
    context.set_forkserver_preload([__name__, "acclimate.core.pipeline.job", "acclimate.core.export.conversion"])
    ours, theirs = context.Pipe()
    with ours:
        with theirs:
            process = context.Process(target=_main, args=(work, job_id, folder, theirs, *arguments))
            process.start()
        try:
            yield process, ours
        finally:
            process.kill()
            process.join()


def train(pipe: Connection, cache: Path, job: Job, has_no_draft: bool) -> None:
    """Run an adapting job, after a first look if the model has no draft and that is worth it.

    The imports are inside, so that the worker needs no torch, and a broken one is reported like any other failure.
    """
    from acclimate.core.pipeline import first_look
    from acclimate.core.pipeline.job import run_job
    from acclimate.core.training.checkpoints import Checkpoints

    if has_no_draft and first_look.is_worth_it(job):
        (aside := Path(f".{FIRST_FOLDER}")).mkdir()
        try:
            first_look.take_first_look(job, aside, cache, pipe.send)
            aside.rename(FIRST_FOLDER)
        except AcclimateError as error:  # the job may do without that backbone, or else it meets the same error
            log.warning("There is no first look. %s", error)
    checkpoints = Checkpoints(Path(RESTORED_FOLDER), Path(SAVED_FOLDER))
    run_job(job, Path(OUT_FOLDER), cache, pipe.send, checkpoints, _Worker(pipe))


def convert(pipe: Connection, precision: Precision, target: ImageSet) -> None:
    """Convert the version whose files and evidence are in the folder. An old release's result has only its model."""
    from acclimate.core.export import conversion

    model, saved = Path("model.onnx"), Path(VERSION_FILE)
    if not model.exists():
        with model.open("wb") as file:
            file.writelines(part.read_bytes() for part in sorted(Path(MODEL_PARTS).iterdir()))
    version = load_version(saved, Evidence(Path)) if saved.exists() else None
    conversion.convert(model, precision, target, Path(OUT_FOLDER), pipe.send, version)


def join(pipe: Connection, newcomers: Sequence[Newcomer]) -> None:
    """Join later images to the model's evidence, whose files are in the current folder."""
    from acclimate.core.pipeline import joining

    def tell(share: float) -> None:
        pipe.send(Progress(stage="Labelling the later images", fraction=share, device="cpu"))

    joining.join(Evidence(Path), newcomers, Path(OUT_FOLDER), tell)


def embed(pipe: Connection, cache: Path, has_gpu: bool) -> None:
    """Embed each order's images as they come through the pipe, and send back the paths of the shard's files."""
    from acclimate.core.features.shard_orders import Orders

    orders = Orders(cache, has_gpu)
    while True:
        pipe.send(orders.fill(*pipe.recv()))


class _Worker(Peers):
    """Passes each call on to the process's worker."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def spread(self, order: Order, images: Sequence[str]) -> list[Sequence[str]]:
        return list(self._call("spread", order, images))

    def arrived(self) -> set[int]:
        return set(self._call("arrived"))

    def store(self, number: int, files: Sequence[Path]) -> None:
        self._call("store", number, files)

    def _call(self, method: str, *arguments: object) -> Any:
        self._pipe.send(Call(method, arguments))
        return self._pipe.recv()


def _main(work: Callable[..., None], job_id: str, folder: Path, pipe: Connection, *arguments: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # after Ctrl-C, the worker decides what becomes of the job
    threading.Thread(target=_exit_with_the_worker, daemon=True).start()
    start_logging(f"job={job_id} ")
    os.chdir(folder)
    try:
        work(pipe, *arguments)
    except Exception as error:
        log.exception("failed")
        pipe.send(explain(error))


def _exit_with_the_worker() -> None:
    worker = multiprocessing.parent_process()
    assert worker
    worker.join()
    os._exit(1)
