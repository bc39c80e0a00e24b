"""Whether a heat map's peak lies on a defect that was drawn into a real image. Prints Markdown.

python -m benchmarks.heat DATA WORK

Half of each domain's sound images get a defect. The default job runs, the truth answers 40 of its questions, and each
exported network explains the class `defect` on defective images that the job never had, whatever label it gives them.
A peak is on the defect if it is within half a patch of the drawn mask, in the square that the model sees.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import distance_transform_edt

from acclimate.core.arrays import Flags
from acclimate.core.contract.config import JobConfig
from acclimate.core.data.images.decode import decode
from acclimate.core.export.model import write_model
from acclimate.core.inference.explaining import Explainer
from acclimate.core.learning.draft import Draft
from acclimate.core.learning.evidence import FACTS_FILE
from acclimate.core.pipeline.job import run_job
from benchmarks.cases import Case
from benchmarks.runs import Outcome, Row, mean, print_table

CASES = [
    (Case("surface_cracks", "commutator", "magnetic_tile"), "intact"),
    (Case("surface_cracks", "magnetic_tile", "commutator"), "intact"),
    (Case("chest_xray", "adults", "children"), "normal"),
]
"""Each with its class of sound images. Only the first was looked at while the heat map was designed."""
SOURCE, TARGET, LATER = 80, 110, 40  # a domain has 150 sound images
ANSWERS = 40
KINDS = "scratch", "blob", "stain"
SIDE = 448
"""A defect is drawn on a square of this size, and stretched to the image."""
Defective = tuple[Image.Image, Flags, str]
"""An image, the mask of its defect, and the defect's kind."""


def with_defect(image: Image.Image, random: np.random.Generator) -> Defective:
    """A scratch is a thin bent line, a blob has a sharp edge, and a stain is wider, fainter and soft."""
    kind, mask = str(random.choice(KINDS)), Image.new("L", (SIDE, SIDE))
    centre = SIDE * random.uniform(0.12, 0.88, 2)
    if kind == "scratch":
        angles = random.uniform(0, np.pi) + random.normal(0, 0.2, 6).cumsum()
        points = (SIDE * random.uniform(0.025, 0.06) * np.c_[np.cos(angles), np.sin(angles)]).cumsum(0)
        ImageDraw.Draw(mask).line((centre + points - points.mean(0)).ravel().tolist(), 255, int(random.integers(3, 7)))
    else:
        angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
        radius = SIDE * (random.uniform(0.025, 0.055) if kind == "blob" else random.uniform(0.05, 0.095))
        points = radius * random.uniform(0.7, 1.3, (12, 1)) * np.c_[np.cos(angles), np.sin(angles)]
        ImageDraw.Draw(mask).polygon((centre + points).ravel().tolist(), 255)
    soft = mask.filter(ImageFilter.GaussianBlur(5 if kind == "stain" else 1)).resize(image.size)
    pixels, cover = np.asarray(image, float), np.asarray(soft)[..., None] / 255
    paint = 255 * ((pixels * cover).mean() / cover.mean() < 128)  # white on a dark place, and black on a light one
    contrast = random.uniform(0.25, 0.5) if kind == "stain" else random.uniform(0.4, 0.8)
    drawn = pixels + contrast * cover * (paint - pixels)
    return Image.fromarray(drawn.round().astype(np.uint8)), np.asarray(mask) > 0, kind


def write_images(data: Path, case: Case, sound: str, out: Path, seed: int) -> list[Defective]:
    """Write the source and the target, and return the defective images that are kept from the job."""
    random = np.random.default_rng(seed)
    for domain, count in ((case.source, SOURCE), (case.target, TARGET)):
        files = sorted((data / case.data_set / domain / sound).iterdir())
        files = [files[at] for at in random.permutation(len(files))]
        for name in ("sound", "defect"):
            (out / case.data_set / domain / name).mkdir(parents=True, exist_ok=True)
        for file in files[:count:2]:
            shutil.copyfile(file, out / case.data_set / domain / "sound" / file.name)
        for file in files[1:count:2]:
            with_defect(decode(file), random)[0].save(out / case.data_set / domain / "defect" / f"{file.stem}.png")
    return [with_defect(decode(file), random) for file in files[TARGET : TARGET + LATER]]


def drafts(case: Case, folder: Path, cache: Path, seed: int) -> Iterator[Draft]:
    """Yield the taught model, and then what the same answers make of the job's other networks."""
    job, truth = case.job(folder, JobConfig(seed=seed, mixed_precision=False))
    if not (out := folder / "evidence").joinpath(FACTS_FILE).exists():
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        run_job(job, out, cache, lambda _: None)
    outcome = Outcome.of(out, truth, [])
    yield (chosen := outcome.teach(ANSWERS))
    yield from (chosen.on(rung) for rung in chosen.ladder if rung.head.network != chosen.head.network)


def accuracy(draft: Draft) -> str:
    """Score the target's unanswered images. A model that has not learnt the defects cannot point at them."""
    truths = [Path(path).parent.name for path in draft.evidence.paths.to_pylist()]
    return mean((np.array(draft.names)[draft.labels.labels] == truths)[~draft.labels.answered])


def measure(file: Path, later: list[Defective], threads: int) -> Row:
    explainer, found, by_chance, labelled = Explainer(file, threads=threads), [], [], []
    for image, mask, _ in later:
        heat = explainer.explain(image, "defect")
        is_near = distance_transform_edt(~mask) <= SIDE / len(heat.scores) / 2
        found.append(is_near[int(SIDE * heat.peak[1]), int(SIDE * heat.peak[0])])
        by_chance.append(is_near.mean())
        labelled.append(heat.label == "defect")
    by_kind = ([hit for hit, each in zip(found, later, strict=True) if each[2] == kind] for kind in KINDS)
    return [mean(found), *(f"{sum(hits)} of {len(hits)}" for hits in by_kind), mean(by_chance), mean(labelled)]


def main(data: Path, work: Path, cache: Path | None = None, seed: int = 0, only: str = "", threads: int = 0) -> None:
    """`only` keeps the cases whose target's name holds it."""
    rows = []
    for case, sound in (each for each in CASES if only in each[0].target):
        folder = work / f"{case.target}, seed {seed}"
        later = write_images(data, case, sound, folder, seed)
        for place, draft in enumerate(drafts(case, folder, cache or work / "cache", seed)):
            write_model(draft, file := folder / f"model-{draft.head.network}.onnx")
            name = draft.evidence.facts.networks[draft.head.network].exported.title + " (chosen)" * (place == 0)
            area = mean(mask.mean() for _, mask, _ in later)
            rows.append([f"{case.source}→{case.target}", name, accuracy(draft), area, *measure(file, later, threads)])
    measures = "Peak on it, %", *KINDS, "A random peak, %", "Labelled defect, %"
    print_table(["Case", "Network", "Accuracy, %", "Defect's area, %", *measures], rows)


if __name__ == "__main__":
    typer.run(main)
