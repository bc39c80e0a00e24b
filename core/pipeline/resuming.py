"""A job with no server keeps its checkpoints in the cache, and goes on from them when it is run again."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path

from acclimate.core.contract.encoders import is_hub_name
from acclimate.core.contract.job import Job, Listener
from acclimate.core.features.rows import Rows, digest
from acclimate.core.files import file_sha256
from acclimate.core.pipeline.job import run_job
from acclimate.core.training.checkpoints import Checkpoints


def run_or_resume(job: Job, out: Path, cache: Path, listener: Listener) -> None:
    """Run a job, resuming from any checkpoints that have the same images, labels, weights and settings."""
    rows, folders = Rows.of(job), [name for name in job.config.named_encoders.values() if not is_hub_name(name)]
    weights = sorted(file for folder in folders for file in Path(folder).iterdir() if file.is_file())
    key = (
        version("acclimate"),
        job.config.model_dump_json(),
        [(file.name, file.stat().st_mtime_ns) for file in weights],
        (digest(rows.source), digest(rows.target), rows.given, rows.positions(job.eval_labels)),
        rows.sites[1].tolist(),
        job.baseline and file_sha256(job.baseline),
    )
    folder = cache / "checkpoints" / hashlib.sha256(repr(key).encode()).hexdigest()[:32]
    run_job(job, out, cache, listener, Checkpoints(folder, folder))
    shutil.rmtree(folder, ignore_errors=True)
