"""The speed table. Each figure is a ratio to a baseline in the same run, so leave the machine alone meanwhile.

python -m benchmarks.speed SOURCE TARGET WORK
"""

import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage
from statistics import median
from typing import Annotated

import httpx
import numpy as np
import torch
import typer
from PIL import Image

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import read_report
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.scan import scan
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.export.conversion import convert
from benchmarks.running import ACCLIMATE, seconds_for, serving
from benchmarks.step_speed import utep_against_dann

CLIENTS, SAMPLE = 8, 96
Row = tuple[str, str, float, float]
"""What was measured, its unit, its figure and the baseline's."""


@torch.inference_mode()
def plain_loop(images: ImageSet, name: str) -> float:
    """The seconds for each image in which eager float32 PyTorch decodes and embeds a sample. Loading is not counted."""
    size, sample = JobConfig().image_size, sorted(images.images, key=lambda image: image.sha256)[: SAMPLE + 8]
    encoder, side, starts = load_encoder(name, size), (size, size), []
    for first in range(0, len(sample), 8):
        starts.append(time.perf_counter())
        batch = [Image.open(image.file).convert("RGB").resize(side) for image in sample[first : first + 8]]
        encoder(torch.from_numpy(np.array(batch)).permute(0, 3, 1, 2))
    return (time.perf_counter() - starts[1]) / (len(sample) - 8)  # the first batch warms up


def served(model: Path, images: ImageSet) -> float:
    """The seconds in which `CLIENTS` clients get every file labelled, one in each request."""
    with serving("serve-model", model) as (url, _), httpx.Client(timeout=60, trust_env=False) as client:

        def ask(file: Path) -> None:
            client.post(f"{url}/predict", files={"file": file.read_bytes()}).raise_for_status()

        ask(images.images[0].file)
        start = time.perf_counter()
        with ThreadPoolExecutor(CLIENTS) as pool:
            list(pool.map(ask, (image.file for image in images.images)))
        return time.perf_counter() - start


def jobs(source: Path, target: Path, work: Path) -> Iterator[Row]:
    images = ImageSet(scan([source], work).images + scan([target], work).images)
    before = sum(plain_loop(images, name) for name in JobConfig().encoders)
    adapt = ACCLIMATE, "adapt", source, target, "--out"
    first, again = (seconds_for(*adapt, work / str(seed), "--seed", seed, home=work) for seed in range(2))
    plain = len(images.images) * (before + sum(plain_loop(images, name) for name in JobConfig().encoders)) / 2
    yield "The default job with an empty cache; the plain loop", "s", first, plain
    yield "The same with cached features; the plain loop", "s", again, plain
    print(f"The jobs' peak memory: {getrusage(RUSAGE_CHILDREN).ru_maxrss / 1e6:.1f} GB", file=sys.stderr)


def others(source: Path, target: Path, work: Path) -> Iterator[Row]:
    commands = (ACCLIMATE, "--help"), (sys.executable, "-c", "import torch")
    helping, importing = (median(seconds_for(*command) for _ in range(5)) for command in commands)
    yield "`acclimate --help`; `import torch`", "s", helping, importing

    images, int8 = scan([target], work), work / "model.int8.onnx"
    count, eager = len(images.images), 1 / plain_loop(images, read_report(work / "0").student.backbone)
    conversion = convert(work / "0" / "model.onnx", "int8", images, work, lambda _: None)
    print(f"int8: {conversion}", file=sys.stderr)
    if not conversion.withheld:
        rate = count / seconds_for(ACCLIMATE, "predict", int8, target, "--out", work / "labels.csv")
        yield "`predict` with the int8 file; eager PyTorch", "images/s", rate, eager
        yield f"`serve-model`, {CLIENTS} clients; `predict`", "images/s", count / served(int8, images), rate
    yield "A UTEP step at `full`; a DANN step", "s", *utep_against_dann(source, target, work, JobConfig(batch_size=4))


def main(
    source: Path,
    target: Annotated[Path, typer.Argument(help="In class folders.")],
    work: Annotated[Path, typer.Argument(help="A folder that does not exist yet.")],
    only_jobs: bool = False,
) -> None:
    work.mkdir(parents=True)
    print("| Work; baseline | Figures | Ratio |\n|---|---|---|")
    for part in (jobs,) if only_jobs else (jobs, others):
        for what, unit, figure, baseline in part(source, target, work):
            print(f"| {what} | {figure:.4g}; {baseline:.4g} {unit} | {figure / baseline:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
