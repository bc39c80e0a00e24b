"""The folder in which a job's process finds its inputs and leaves its checkpoints."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from acclimate.core.contract.arrivals import History
from acclimate.core.contract.job import Job
from acclimate.core.contract.result import BASELINE_FILE, BASELINE_MODEL
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.arrivals import history_of
from acclimate.tasks.datasets import snapshots
from acclimate.tasks.errors import Damaged
from acclimate.tasks.jobs import backbones
from acclimate.tasks.jobs.lifecycle import Attempt
from acclimate.tasks.models import drafts, joining
from acclimate.tasks.models.joining import Joining
from acclimate.tasks.store import holdings
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.storage import THREADS
from acclimate.tasks.store.workspace import Workspace

OUT_FOLDER = "out"
FIRST_FOLDER = "first"
"""It appears, whole, once the process has taken a first look."""
RESTORED_FOLDER = "restored"
"""The checkpoints of earlier attempts."""
SAVED_FOLDER = "saved"
"""New checkpoints, which the worker takes away."""
_TAKEN_FOLDER = "taken"
_QUEUED_AT_ONCE = 2000


def lay_out(folder: Path) -> None:
    for name in (OUT_FOLDER, SAVED_FOLDER, _TAKEN_FOLDER):
        (folder / name).mkdir()


def prepare(attempt: Attempt, folder: Path, on_image: Callable[[bool], None]) -> tuple[Job, JobRow]:
    """Fetch the job's images, copy its inputs and checkpoints into `folder`, and return the job with its row.

    `on_image` is told whether each image had to be downloaded, and may raise to stop the rest.
    """
    workspace = attempt.workspace
    with workspace.transaction() as session:
        row = session.get_one(JobRow, attempt.job_id)
        labels, checkpoints = (row.target_labels, row.eval_labels), row.checkpoints
        names, model = (row.source.name, row.target.name), row.model
    source, target = (snapshots.load(workspace, key) for key in (row.source_snapshot_id, row.target_snapshot_id))
    config = backbones.within(Path(), row.config)
    baseline = next((Path(name) for name in row.inputs if name in (BASELINE_FILE, BASELINE_MODEL)), None)
    history = History()
    if model.evidence_id and not row.precision:
        hashes = {image.sha256 for image in target.images} if model.target_id == row.target_id else set()
        with suppress(Damaged):  # adapting again is the way to repair that
            if not (evidence := drafts.evidence_of(workspace, model.id)).facts.is_first_look:
                history = history_of(evidence, hashes)
    job = Job(source, target, config, *labels, row.warnings or (), baseline, row.earlier or (), history)
    for images, name in zip((source, target), names, strict=True):
        fetch_images(workspace, images.images, f"the data set '{name}'", on_image)
    copy_in(workspace, row.inputs, folder)
    for name, sha256 in checkpoints.items():
        with suppress(Damaged):  # its work is done again
            copy_in(workspace, {name: sha256}, folder / RESTORED_FOLDER)
    return job, row


def prepare_joining(workspace: Workspace, model_id: str, folder: Path, on_image: Callable[[bool], None]) -> Joining:
    """Fetch the images that wait to join the model, and link the files of its evidence into `folder`."""
    inputs = joining.inputs(workspace, model_id)
    fetch_images(workspace, [each.image for each in inputs.newcomers.values()], "the later images", on_image)
    for name, sha256 in inputs.files.items():
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(workspace.storage.fetch(sha256, name).absolute())
    return inputs


def fetch_images(
    workspace: Workspace, images: Sequence[ImageRecord], of: str, on_image: Callable[[bool], None] = lambda _: None
) -> None:
    def fetch(image: ImageRecord) -> None:
        was_here = image.file.exists()
        workspace.storage.fetch(image.sha256, f"The image '{image.path}' of {of}")
        on_image(not was_here)

    with ThreadPoolExecutor(THREADS) as pool:
        for first in range(0, len(images), _QUEUED_AT_ONCE):
            list(pool.map(fetch, images[first : first + _QUEUED_AT_ONCE]))


def copy_in(workspace: Workspace, files: Mapping[str, str], folder: Path) -> None:
    for name, sha256 in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(workspace.storage.fetch(sha256, f"The job's input '{Path(name).name}'"), folder / name)


def keep_checkpoints(attempt: Attempt, folder: Path) -> bool:
    """Move new checkpoints into storage, where any worker finds them, and say whether there were any."""
    workspace = attempt.workspace
    for file in (folder / SAVED_FOLDER).glob("[!.]*"):
        file.replace(folder / _TAKEN_FOLDER / file.name)  # the process may save under this name again meanwhile
    if not (taken := {file.name: file for file in (folder / _TAKEN_FOLDER).iterdir()}):
        return False
    attempt.heartbeat()
    new = holdings.store_named(workspace, attempt.job_id, taken)
    with attempt.transaction(crashes=0) as session:
        job = session.get_one(JobRow, attempt.job_id)
        before, job.checkpoints = job.checkpoints, job.checkpoints | new
    with suppress(AcclimateError):  # at the latest, they go with the job
        holdings.release(workspace, attempt.job_id, set(before.values()) - set(job.checkpoints.values()))
    for file in taken.values():
        file.unlink()
    return True
