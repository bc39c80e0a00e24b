"""All that follows embedding in a default job, on made-up features in the real cache: time and memory. Prints Markdown.

python -m benchmarks.million [TARGET IMAGES ...]

A million images take 14 GB of the temporary folder.
"""

import hashlib
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from PIL import Image

from acclimate.core.contract.job import Epoch, Job, Progress
from acclimate.core.contract.quality import SAMPLE
from acclimate.core.contract.result import read_predictions, read_report
from acclimate.core.contract.shards import MOST_IMAGES
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.export import parity
from acclimate.core.features import neighbours, sample
from acclimate.core.features.cache import CLEAN, ROUGH, ROUGH_MASKED
from acclimate.core.arrays import Floats
from acclimate.core.features.rows import Rows
from acclimate.core.pipeline.job import run_job
from acclimate.core.pipeline.run import Run
from benchmarks.shortcuts import cells, scores
from benchmarks.trust import print_table

SOURCE, CLASSES, KINDS, LATENT = 3000, 30, 8, 48
"""Each class has several kinds of image, which are clusters in a space of `LATENT` dimensions."""
ANSWERS = 100


class Trial(NamedTuple):
    images: int
    folder: Path
    sample: int
    exact_up_to: int

    def job(self) -> Job:
        """Its images are all one file, under made-up hashes. A path's folder is the true class."""
        vars(sample)["SAMPLE"], neighbours.EXACT_UP_TO = self.sample, self.exact_up_to

        def image(domain: str, number: int) -> ImageRecord:
            name, sha256 = f"class {number % CLASSES}", hashlib.sha256(f"{domain} {number}".encode()).hexdigest()
            file = self.folder / "image.png"
            return ImageRecord(f"{name}/{number}.png", sha256, file, name if domain == "source" else None)

        sizes = {"source": SOURCE, "target": self.images}
        source, target = (tuple(image(domain, at) for at in range(size)) for domain, size in sizes.items())
        return Job(ImageSet(source), ImageSet(target))


def _latent(images: list[ImageRecord], random: np.random.Generator) -> Floats:
    """The target moves as a whole and kind by kind, and is noisier."""
    world = np.random.default_rng(0)
    centres = world.normal(size=(CLASSES, 1, LATENT)) + 0.7 * world.normal(size=(CLASSES, KINDS, LATENT))
    if is_target := images[0].label is None:
        centres += world.normal(size=LATENT) + 0.9 * world.normal(size=centres.shape)
    classes = [int(Path(image.path).stem) % CLASSES for image in images]
    noise = (1.5 if is_target else 1.2) * random.normal(size=(len(images), LATENT))
    return np.asarray(centres[classes, random.integers(KINDS, size=len(images))] + noise, np.float32)


def make_up_features(trial: Trial) -> None:
    """The last of the sample and of the rest check the exports of a job and its child, so the job embeds those."""
    Image.new("RGB", (64, 64), "teal").save(trial.folder / "image.png")
    run, random = Run(trial.job(), trial.folder / "cache", lambda _: None), np.random.default_rng(1)
    rest = run.rest[: -parity.IMAGES]
    for images in (run.rows.source, run.rows.target[: -parity.IMAGES], rest):
        for first in range(0, len(images), MOST_IMAGES):
            latent = _latent(shard := images[first : first + MOST_IMAGES], random)
            for number, embedder in enumerate(run.embedders.values()):
                axes = np.random.default_rng(number).standard_normal((LATENT, embedder.encoder.width), np.float32)
                whole = (latent + 0.5 * random.standard_normal(latent.shape, np.float32)) @ axes / LATENT**0.5
                whole += random.standard_normal(whole.shape, np.float32)
                views = {CLEAN: whole} | ({ROUGH: whole} if number == 0 or images is not rest else {})
                if number == 0 and images is not rest:
                    noise = random.standard_normal((len(shard), 4, whole.shape[1]), np.float32)
                    views[ROUGH_MASKED] = whole[:, None] + noise
                embedder.cache.store(shard, views)


def measure(trial: Trial, is_child: bool) -> dict[str, str]:
    job, out = trial.job(), trial.folder / ("child" if is_child else "result")
    if is_child:
        answers = {image.path: str(Path(image.path).parent) for image in job.target.images[:ANSWERS]}
        last = dict.fromkeys(image.path for image in Rows.of(job).target[-parity.IMAGES :])
        job = replace(job, kind="settle", parent=trial.folder / "result", answers={**answers, **last})
    out.mkdir()
    told = [("Loading the backbone", time.perf_counter(), time.process_time())]

    def listen(event: Progress | Epoch) -> None:
        if isinstance(event, Progress):
            told.append((event.stage.partition(" with ")[0], time.perf_counter(), time.process_time()))

    run_job(job, out, trial.folder / "cache", listen)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    stages, clock, processor = zip(*told, strict=True)
    seconds = Counter[str]()
    for stage, took in zip(stages, np.diff(clock), strict=False):
        seconds[stage] += took
    found = np.array([(p.reliability, p.path.startswith(f"{p.label}/")) for p in read_predictions(out)])
    assert len(found) == trial.images
    return {
        "All": f"{seconds.total():.0f} s",
        "Processor time": f"{processor[-1] - processor[0]:.0f} s",
        "Peak memory": f"{peak / 1e9:.1f} GB",
        "Longest silence": f"{np.diff(clock).max():.0f} s",
        "Accuracy; ECE; AUROC": cells(scores(found[:, 0], found[:, 1] == 1)),
        "Verdict; estimate": f"{(report := read_report(out)).verdict}; {100 * report.estimated_accuracy.value:.1f}",
    } | {stage: f"{took:.0f} s" for stage, took in seconds.items()}


def _in_fresh_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main(
    images: Annotated[list[int] | None, typer.Argument()] = None,
    sample_size: int = SAMPLE,
    exact_up_to: int = neighbours.EXACT_UP_TO,
    settle: Annotated[bool, typer.Option(help=f"Also run a child job with {ANSWERS} answers.")] = False,
) -> None:
    columns = {}
    for count in images or (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            _in_fresh_process(make_up_features, trial := Trial(count, Path(folder), sample_size, exact_up_to))
            for is_child in (False, True)[: 1 + settle]:
                columns[f"{count:,}" + ", child" * is_child] = _in_fresh_process(measure, trial, is_child)
    measures = dict.fromkeys(name for column in columns.values() for name in column)
    print_table(["", *columns], ([name, *(column.get(name, "") for column in columns.values())] for name in measures))


if __name__ == "__main__":
    typer.run(main)
