"""How soon a job on a server gives its first question and its model. Prints Markdown.

python -m benchmarks.speed DATA [--release CHECKOUT]

Each figure is a ratio to a baseline of the same run, so leave the machine alone meanwhile. Every job starts with an
empty cache of features and graphs. `benchmarks.ladder`, `.sharing` and `.peer` have the other measures of speed.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple
from unittest.mock import patch

import numpy as np
import psutil
import torch
import typer
from PIL import Image

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.imageset import ImageRecord
from acclimate.tasks.datasets import ingest
from acclimate.tasks.jobs import jobs, roster
from acclimate.tasks.jobs.example import submit_example
from acclimate.tasks.store.workspace import Workspace
from benchmarks.cases import Case
from benchmarks.living import connect
from benchmarks.running import serving
from benchmarks.runs import Row, loaded_once, print_table

CASES = Case("office31", "amazon", "webcam"), Case("fruit", "studio", "supermarket")
SAMPLE, BATCH, POLL_SECONDS = 48, 8, 0.5


class Timed(NamedTuple):
    """The seconds count from when the job was submitted."""

    first_question: float
    whole: float
    peak_bytes: int


@torch.inference_mode()
def plain_seconds(images: Sequence[ImageRecord], name: str, clock: Callable[[], float] = time.perf_counter) -> float:
    """Return the seconds for each image in which eager float32 PyTorch decodes and embeds a sample of `images`."""
    size, sample = JobConfig().image_size, sorted(images, key=lambda image: image.sha256)[: SAMPLE + BATCH]
    encoder, starts = loaded_once(name, size), []
    for first in range(0, len(sample), BATCH):
        starts.append(clock())
        batch = [Image.open(image.file).convert("RGB").resize((size, size)) for image in sample[first : first + BATCH]]
        encoder(torch.from_numpy(np.array(batch)).permute(0, 3, 1, 2))
    return (clock() - starts[1]) / (len(sample) - BATCH)  # The first batch warms up.


def timed(submit: Callable[[Workspace], jobs.JobView], on_question: Callable[[], bool] = lambda: True) -> Timed:
    """The job is left unfinished if `on_question` says False."""
    with tempfile.TemporaryDirectory() as home, serving("serve", home=Path(home)) as (url, pid), connect(url) as client:
        workspace, first, peak = Workspace(Path(home)), 0.0, 0
        while not roster.browse(workspace):
            time.sleep(POLL_SECONDS)
        job, start = submit(workspace), time.perf_counter()
        while not job.finished_at:
            time.sleep(POLL_SECONDS)
            job = jobs.get(workspace, job.id)
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(each.memory_info().rss for each in psutil.Process(pid).children(recursive=True)))
            if not first and client.get(f"/models/{job.model_id}").json()["is_adapted"]:
                client.get(f"/models/{job.model_id}/predictions")
                assert client.post(f"/models/{job.model_id}/question").json()["image"]
                first = time.perf_counter() - start
                if not on_question():
                    return Timed(first, 0, peak)
        assert job.status == "succeeded", job.error
        return Timed(first, time.perf_counter() - start, peak)


def _submit(data: Path, case: Case, workspace: Workspace) -> jobs.JobView:
    source = ingest.add_folder(workspace, data / case.data_set / case.source, "Source", "source")
    target = ingest.add_folder(workspace, data / case.data_set / case.target, "Target", "target")
    return jobs.submit(workspace, source.id, target.id, JobConfig(device="cpu", mixed_precision=False))


def job_rows(data: Path, case: Case) -> Iterator[Row]:
    """The plain pass is timed on a sample before the job and after it."""
    job = case.job(data, JobConfig())[0]
    images = [*job.source.images, *job.target.images]
    before = sum(plain_seconds(images, name) for name in job.config.encoders)
    found = timed(partial(_submit, data, case))
    plain = len(images) * (before + sum(plain_seconds(images, name) for name in job.config.encoders)) / 2
    yield _row(f"{case}: first labels and a question; the plain pass", found.first_question, plain)
    yield _row(f"{case}: the whole job; the plain pass", found.whole, plain)
    yield f"{case}: the job's peak memory", f"{found.peak_bytes / 1e9:.2f} GB", ""


def example_rows(release: Path) -> Iterator[Row]:
    """The earlier release has its weights at hand, and this one downloads them."""
    command, variables = [sys.executable, "-m", "benchmarks.example"], os.environ | {"PYTHONPATH": str(release)}
    earlier = float(subprocess.check_output(command, cwd=release, env=variables, text=True).split()[0])
    with tempfile.TemporaryDirectory() as hub, patch.dict(os.environ, HF_HUB_CACHE=hub):
        downloads: list[int] = []

        def weigh() -> bool:
            downloads.extend(each.stat().st_size for each in Path(hub).glob("*/snapshots/*/*"))
            return False

        found = timed(submit_example, weigh)
    yield _row("The example's first question; its whole job in the earlier release", found.first_question, earlier)
    yield "Downloaded until then", f"{sum(downloads) / 1e6:.0f} MB", ""


def _row(measure: str, seconds: float, baseline: float) -> Row:
    return measure, f"{seconds:.0f} s; {baseline:.0f} s", f"{seconds / baseline:.3f}"


def main(
    data: Path,
    release: Annotated[Path | None, typer.Option(help="A checkout of release 0.2.0, for the example's row.")] = None,
    only: str = "",
) -> None:
    """`only` keeps the data sets whose names hold it."""
    rows = [row for case in CASES if only in case.data_set for row in job_rows(data, case)]
    print_table(["Measure; baseline", "Figures", "Ratio"], [*rows, *(example_rows(release) if release else ())])


if __name__ == "__main__":
    typer.run(main)
