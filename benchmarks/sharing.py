"""How much sooner a default job's images are embedded by two workers of one core each than by one.

python -m benchmarks.sharing SOURCE TARGET [--images 2000] [--quality quick]
"""

import os
import shutil
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.pipeline.run import COMBINING, JUDGING
from acclimate.tasks.datasets import ingest
from acclimate.tasks.jobs import jobs, roster
from acclimate.tasks.store.workspace import Workspace
from benchmarks.running import ACCLIMATE

POLL_SECONDS = 0.5
FIRST_LOOK, EMBEDDING, AFTER_EMBEDDING = "Taking a first look", "Looking", ("Training", COMBINING, JUDGING)
"""How the names of those stages begin."""


def draw(images: Sequence[ImageRecord], count: int, folder: Path) -> int:
    """Copy the distinct images with the lowest hashes, and return how many there were."""
    drawn = sorted({image.sha256: image for image in images}.items())[:count]
    for sha256, image in drawn:
        (place := folder / (image.label or "")).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(image.file, place / f"{sha256}{Path(image.path).suffix}")
    return len(drawn)


def measure(folder: Path, workers: int, config: JobConfig) -> dict[str, float]:
    """Return the seconds of each stage until the embedding has ended. A helper's start-up counts."""
    workspace = Workspace(folder / f"home of {workers}")
    source = ingest.add_folder(workspace, folder / "source", "source", "source")
    target = ingest.add_folder(workspace, folder / "target", "target", "target")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("ACCLIMATE_")}
    variables |= {"ACCLIMATE_HOME": str(workspace.home), "OMP_NUM_THREADS": "1"}
    seconds: dict[str, float] = defaultdict(float)
    with ExitStack() as stack:
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            command = ["taskset", "--cpu-list", str(core), str(ACCLIMATE), "worker"]
            stack.callback(stack.enter_context(subprocess.Popen(command, env=variables)).terminate)
        while len(roster.browse(workspace)) < workers:
            time.sleep(POLL_SECONDS)
        job = jobs.submit(workspace, source.id, target.id, config)
        while not job.finished_at and not job.stage.startswith(AFTER_EMBEDDING):
            start, stage = time.perf_counter(), job.stage
            time.sleep(POLL_SECONDS)
            job = jobs.get(workspace, job.id)
            seconds[stage] += time.perf_counter() - start
        if job.error:
            raise SystemExit(job.error.message)
        if not job.finished_at:
            jobs.cancel(workspace, job.id)
    return seconds


def main(source: Path, target: Path, images: int = 2000, quality: str = "standard") -> None:
    """Three quarters of the images are the target's, if it has so many."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        targets = draw(scan([target], folder / "unpacked target").images, images - images // 4, folder / "target")
        sources = draw(label_source(scan([source], folder / "unpacked"))[0].images, images - targets, folder / "source")
        config = JobConfig(quality=quality, device="cpu", whole_source=True)
        runs = [measure(folder, count, config) for count in (1, 2)]
    stages = {stage: stage for stage in runs[0] if stage.startswith(EMBEDDING)}
    print(f"{sources:,} source and {targets:,} target images\n\n| | One worker | Two | Ratio |\n|---|---|---|---|")
    for row, start in {"The first look, which is not shared": FIRST_LOOK, **stages, "All embedding": EMBEDDING}.items():
        one, two = (sum(spent for stage, spent in run.items() if stage.startswith(start)) for run in runs)
        print(f"| {row} | {one:.0f} s | {two:.0f} s | {f'{one / two:.2f}' if two else ''} |")


if __name__ == "__main__":
    typer.run(main)
