"""How well the drift alarms tell a harmful change of later images from a harmless one. Prints Markdown.

python -m benchmarks.later DATA WORK

A third of each whole target is kept from the job, and passes through the exported graph from the encoder on. WORK is
that of `benchmarks.trust`, whose features it reuses.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import typer
from PIL import Image, ImageFilter

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.images.decode import decode_to_size
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.scan import scan
from acclimate.core.export.neck import neck_graph
from acclimate.core.features.cache import ROUGH
from acclimate.core.inference.drift import WINDOW, Drift, drift_of
from acclimate.core.learning.evidence import NetworkFacts
from acclimate.core.learning.head import Decisions
from acclimate.core.pipeline.students import Student
from benchmarks import runs as running
from benchmarks.cases import FIELD, SUITE, Case
from benchmarks.runs import Runs, mean, print_table, through_neck, unexported

CASES = [case for case in FIELD + SUITE if case.form == "whole"]
DAMAGED = list({case.data_set: case for case in reversed(CASES)}.values())
"""One case of each data set."""
DRAWS = 20


def _noisy(image: Image.Image) -> Image.Image:
    pixels = np.asarray(image)
    return Image.fromarray(np.random.default_rng(int(pixels.sum())).normal(pixels, 40).clip(0, 255).astype(np.uint8))


DAMAGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "blur": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
    "darkness": lambda image: image.point(lambda level: level // 8),
    "noise": _noisy,
    "swapped channels": lambda image: Image.merge("RGB", image.split()[::-1]),
}


class Served(NamedTuple):
    labels: Integers
    departures: Floats
    truth: Integers

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.labels == self.truth))


def _serve(runs: Runs, case: Case, later: list[ImageRecord], student: Student, number: int, out: Path) -> NetworkFacts:
    """In place of the export, keep what it would say of the later images, the source's, and the damaged ones."""
    (job, truth), backbone = case.job(runs.data, runs.config), student.backbone
    source, later = (sorted(each, key=lambda image: image.sha256) for each in (job.source.images, later))
    names = [truth[image.path] for image in later]
    sets = {"later": (later, names), "another domain": (source[:500], [str(each.label) for each in source[:500]])}
    for name in DAMAGES if case in DAMAGED and not number else ():
        sets[name] = _damaged(later[:WINDOW], name, runs.work / "damaged" / case.target / name), names[:WINDOW]
    for name, (images, classes) in sets.items() if not number else ():
        list(backbone.cache.fill(images, [ROUGH]))
        features = backbone.cache.read_with_layers(images, ROUGH)
        labels = Decisions.of(backbone.outputs(features) @ student.network.prior).labels
        numbers = np.array([job.source.classes.index(each) for each in classes])
        departures = through_neck(neck_graph(backbone.neck, has_opinion=False).SerializeToString(), features)[1]
        np.savez(out / f"served {name}.npz", labels, departures, numbers)
    return unexported(student)


def _damaged(images: list[ImageRecord], damage: str, folder: Path) -> list[ImageRecord]:
    folder.mkdir(parents=True, exist_ok=True)
    for number, image in enumerate(images):
        DAMAGES[damage](Image.fromarray(decode_to_size(image.file, 224))).save(folder / f"{number:03}.bmp")
    return list(scan([folder], folder).images)


def windows(before: list[int], served: Served, random: np.random.Generator, *, skewed: bool = False) -> list[Drift]:
    """`before` counts the target's labels. With `skewed`, the true classes' shares are drawn at random."""
    names, drifts = list(map(str, range(len(before)))), []
    for _ in range(DRAWS if len(served.truth) > WINDOW else 1):
        weights = (random.dirichlet([0.5] * len(names)) + 1e-9)[served.truth] if skewed else np.ones(len(served.truth))
        at = random.choice(len(weights), WINDOW, replace=skewed or len(weights) < WINDOW, p=weights / weights.sum())
        drifts.append(drift_of([""] * WINDOW, served.labels[at], served.departures[at].astype("f4"), names, before))
    return drifts


def figures(runs: Runs, case: Case) -> dict[str, list[float]]:
    with patch.object(running, "_keep_later", partial(_serve, runs, case)):
        outcome = runs.outcome(case, keeps_later=True)
    parts = {file.stem: Served(*np.load(file).values()) for file in sorted(outcome.folder.glob("served *.npz"))}
    before = [each.predicted_images for each in outcome.evidence.facts.report.classes]
    later, drawn = parts.pop("served later"), partial(windows, before, random=np.random.default_rng(0))
    harmful = [each for each in parts.values() if each.accuracy <= later.accuracy - 0.1]
    usual, skewed = drawn(later), drawn(later, skewed=True)
    return {
        "Windows of 100 from the same target: either alarm": [d.images_changed or d.shares_changed for d in usual],
        "With other class shares: `images_changed`": [drift.images_changed for drift in skewed],
        "With other class shares: `shares_changed`": [drift.shares_changed for drift in skewed],
        "Where accuracy falls by 10 points or more: `images_changed`": [
            float(np.mean([drift.images_changed for drift in drawn(each)])) for each in harmful
        ],
    }


def main(data: Path, work: Path, cache: Path | None = None, only: list[str] | None = None) -> None:
    """`only` names a data set, and can be repeated."""
    runs = Runs(data, work / "drift", cache or work / "cache", JobConfig())
    found = [figures(runs, case) for case in CASES if not only or case.data_set in only]
    values = {measure: [value for each in found for value in each[measure]] for measure in found[0]}
    print_table(["Measure", "%", "Trials"], ([name, mean(each), str(len(each))] for name, each in values.items()))


if __name__ == "__main__":
    typer.run(main)
