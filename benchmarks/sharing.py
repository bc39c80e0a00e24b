"""How much sooner a default job's images are embedded by two workers of one core each than by one.

python -m benchmarks.sharing [--images 2000] [--image-size 64]
"""

import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import typer
from PIL import Image

from acclimate.core.contract.config import JobConfig
from acclimate.tasks.datasets import ingest
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs import jobs, roster
from acclimate.tasks.store.workspace import Workspace
from benchmarks.running import ACCLIMATE

CLASSES = 10
POLL_SECONDS = 0.5


def write_domain(folder: Path, images: int, haze: int) -> None:
    random = np.random.default_rng(haze)
    for number in range(images):
        pixels = random.integers(0, 80, (32, 32, 3)) + haze
        pixels[3 * (number % CLASSES) :][:3] += 120
        (folder / str(number % CLASSES)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels.astype(np.uint8)).save(folder / str(number % CLASSES) / f"{number}.png")


def measure(folder: Path, workers: int, config: JobConfig) -> tuple[float, float, bytes]:
    """The seconds of embedding and of the whole job, and its table. A helper's start-up counts."""
    workspace = Workspace(folder / f"home of {workers}")
    source = ingest.add_folder(workspace, folder / "source", "source", "source")
    target = ingest.add_folder(workspace, folder / "target", "target", "target")
    variables = os.environ | {"ACCLIMATE_HOME": str(workspace.home), "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:
        for core in sorted(os.sched_getaffinity(0))[:workers]:
            command = ["taskset", "--cpu-list", str(core), str(ACCLIMATE), "worker"]
            stack.callback(stack.enter_context(subprocess.Popen(command, env=variables)).terminate)
        while len(roster.browse(workspace)) < workers:
            time.sleep(POLL_SECONDS)
        job, embedding = jobs.submit(workspace, source.id, target.id, config), 0.0
        while not job.finished_at:
            start, is_embedding = time.perf_counter(), job.stage.startswith("Looking")
            time.sleep(POLL_SECONDS)
            job = jobs.get(workspace, job.id)
            embedding += is_embedding * (time.perf_counter() - start)
    return embedding, job.seconds_run, result_file(workspace, job.id, "predictions.csv").read_bytes()


def main(images: int = 2000, image_size: int = 64) -> None:
    with tempfile.TemporaryDirectory() as name:
        write_domain(Path(name, "source"), images // 4, 0)
        write_domain(Path(name, "target"), images - images // 4, 40)
        one, two = (measure(Path(name), count, JobConfig(image_size=image_size, device="cpu")) for count in (1, 2))
    print("| | One worker | Two | Ratio |\n|---|---|---|---|")
    for row, alone, together in (("Embedding", one[0], two[0]), ("The whole job", one[1], two[1])):
        print(f"| {row} | {alone:.0f} s | {together:.0f} s | {alone / together:.2f} |")
    print(f"The two tables of predictions are {'the same' if one[2] == two[2] else 'different'}.")


if __name__ == "__main__":
    typer.run(main)
