"""All that follows embedding in a default job, on made-up features in the real cache: time and memory. Prints Markdown.

python -m benchmarks.million [TARGET IMAGES ...]

The features of a million images, with their layers, take about 100 GB of the temporary folder.
"""

import hashlib
import resource
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer
from PIL import Image

from acclimate.core.arrays import Floats
from acclimate.core.contract.classes import source_classes
from acclimate.core.contract.job import Epoch, Job, Progress
from acclimate.core.contract.quality import SAMPLE
from acclimate.core.contract.shards import MOST_IMAGES
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.export import parity
from acclimate.core.features import sample
from acclimate.core.features.cache import CLEAN, MASKED, ROUGH
from acclimate.core.features.layers import layer_widths
from acclimate.core.learning import neighbours
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.pipeline.job import run_job
from acclimate.core.pipeline.run import Run
from benchmarks.runs import print_table
from benchmarks.shortcuts import cells, scores

SOURCE, CLASSES, KINDS, LATENT = 3000, 30, 8, 48
"""Each class has several kinds of image, which are clusters in a space of `LATENT` dimensions."""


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
    """The first of the sample check the exported file, so the job embeds those."""
    Image.new("RGB", (64, 64), "teal").save(trial.folder / "image.png")
    run, random = Run(trial.job(), trial.folder / "cache", lambda _: None), np.random.default_rng(1)
    rest = run.rest
    for images in (list(run.job.source.images), run.rows.target[parity.IMAGES :], rest):
        for first in range(0, len(images), MOST_IMAGES):
            latent = _latent(shard := images[first : first + MOST_IMAGES], random)
            for number, embedder in enumerate(run.embedders.values()):
                width = sum(layer_widths(embedder.encoder))
                axes = np.random.default_rng(number).standard_normal((LATENT, width), np.float32)
                whole = (latent + 0.5 * random.standard_normal(latent.shape, np.float32)) @ axes / LATENT**0.5
                whole += random.standard_normal(whole.shape, np.float32)
                views = {CLEAN: whole} | ({ROUGH: whole} if number == 0 or images is not rest else {})
                if number == 0 and images is not rest:
                    noise = random.standard_normal((len(shard), 4, embedder.encoder.width), np.float32)
                    views[MASKED] = whole[:, None, : embedder.encoder.width] + noise
                embedder.cache.store(shard, views)


def measure(trial: Trial) -> dict[str, str]:
    job, out = trial.job(), trial.folder / "result"
    out.mkdir()
    told = [("Loading the pretrained network", time.perf_counter(), time.process_time())]

    def listen(event: Progress | Epoch) -> None:
        if isinstance(event, Progress):
            told.append((event.stage.partition(" with ")[0], time.perf_counter(), time.process_time()))

    run_job(job, out, trial.folder / "cache", listen)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    stages, clock, processor = zip(*told, strict=True)
    seconds = Counter[str]()
    for stage, took in zip(stages, np.diff(clock), strict=False):
        seconds[stage] += took
    draft = learn(evidence := Evidence(out.joinpath), source_classes(job.source.classes), [])
    truths = np.array([path.partition("/")[0] for path in evidence.paths.to_pylist()])
    is_right, report = np.array(draft.names)[draft.labels.labels] == truths, evidence.facts.report
    return {
        "All": f"{seconds.total():.0f} s",
        "Processor time": f"{processor[-1] - processor[0]:.0f} s",
        "Peak memory": f"{peak / 1e9:.1f} GB",
        "Longest silence": f"{np.diff(clock).max():.0f} s",
        "Accuracy; ECE; AUROC": cells(scores(draft.labels.reliability, is_right)),
        "Verdict; estimate": f"{report.verdict}; {report.estimated_accuracy}",
    } | {stage: f"{took:.0f} s" for stage, took in seconds.items()}


def _in_fresh_process(work: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def main(
    images: Annotated[list[int] | None, typer.Argument()] = None,
    sample_size: int = SAMPLE,
    exact_up_to: int = neighbours.EXACT_UP_TO,
) -> None:
    columns = {}
    for count in images or (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            _in_fresh_process(make_up_features, trial := Trial(count, Path(folder), sample_size, exact_up_to))
            columns[f"{count:,}"] = _in_fresh_process(measure, trial)
    measures = dict.fromkeys(name for column in columns.values() for name in column)
    print_table(["", *columns], ([name, *(column.get(name, "") for column in columns.values())] for name in measures))


if __name__ == "__main__":
    typer.run(main)
