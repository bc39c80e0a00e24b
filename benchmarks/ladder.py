"""The speed and the accuracy of the default export and of `fast`, after 40 answers. Prints Markdown.

python -m benchmarks.ladder DATA WORK

A third of each whole field target is kept from the job, and scores the files. A speed is images for each second of one
core's time, over that of eager SigLIP on the same images. The jobs share their checkpoints with `benchmarks.teaching`.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import typer
from scipy.stats import gmean

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import converted_name
from acclimate.core.data.images.decode import decode
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.export.conversion import convert
from acclimate.core.export.model import write_model
from acclimate.core.inference.model import Model
from benchmarks.cases import WHOLE_FIELD, Case
from benchmarks.runs import Runs, mean, print_table
from benchmarks.speed import plain_seconds

TIMED = 24


def labelled(file: Path, images: list[ImageRecord]) -> tuple[list[int], float]:
    """Return the file's labels, and the seconds in which it decodes and labels an image."""
    model, labels, starts = Model(file, threads=1), [], []
    for image in images:
        starts.append(time.process_time())
        labels.append(int(model.classify([decode(image.file, model.decoding)])["probabilities"].argmax()))
    return labels, (time.process_time() - starts[1]) / (len(images) - 1)  # The first image warms up.


def figures(runs: Runs, case: Case, folder: Path) -> tuple[list[float], list[float], list[str]]:
    """Return the accuracies of the large backbone, the default and `fast`, and what the last two hold and cost."""
    job, truth, later = runs.parted(case, keeps_later=True)
    outcome = runs.of_job(job, f"{case}, later", truth, later, into=folder / "evidence")
    draft, later = outcome.teach(40), sorted(later, key=lambda image: image.sha256)
    largest = draft.on(max(draft.ladder, key=lambda rung: rung.facts.size))
    write_model(draft, default := folder / "model.onnx")
    made = convert(default, "fast", job.target, folder, lambda _: None, draft)
    eager = plain_seconds(later[:TIMED], job.config.encoders[-1], time.process_time)
    labels, seconds = labelled(folder / converted_name("fast"), later)
    of_fast = np.mean([draft.names[label] == truth[image.path] for label, image in zip(labels, later, strict=True)])
    assert made.exported
    return (
        [*(outcome.served(each)[1].mean() for each in (largest, draft)), float(of_fast)],
        [eager / labelled(default, later[:TIMED])[1], eager / seconds],
        [
            draft.evidence.facts.networks[draft.head.network].exported.title,
            made.exported.title + " in int8" * made.is_int8,
        ],
    )


def main(data: Path, work: Path, cache: Path | None = None, seeds: int = 3) -> None:
    torch.set_num_threads(1)
    found = []
    for seed in range(seeds):
        runs = Runs(data, work, cache or work / "cache", JobConfig(seed=seed, mixed_precision=False))
        for case in WHOLE_FIELD:
            with tempfile.TemporaryDirectory() as folder:
                found.append((str(case), *figures(runs, case, Path(folder))))
    accuracies, speeds = (np.array([each[column] for each in found]) for column in (1, 2))
    rows = [[case, *(mean([a]) for a in right), *(f"{s:.1f}" for s in own), *held] for case, right, own, held in found]
    means = ["Mean", *map(mean, accuracies.T), *(f"{each:.1f}" for each in gmean(speeds)), "", ""]
    names = "Large backbone", "Default", "Fast", "Default's speed", "Fast's speed", "The default holds", "Fast holds"
    print_table(["Case", *names], [*rows, means])


if __name__ == "__main__":
    typer.run(main)
