"""Proves the CUDA path on this machine's GPU, with images that it draws itself: `make gpu-check`."""

import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any, get_args

import httpx
import numpy as np
from PIL import Image

from acclimate.core.contract.classes import source_classes
from acclimate.core.contract.config import Depth, JobConfig, RecipeName
from acclimate.core.contract.job import Job
from acclimate.core.contract.methods import METHODS
from acclimate.core.contract.result import Precision, read_report
from acclimate.core.data.example import write_example
from acclimate.core.data.imageset import ImageSet
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.encoders.devices import device_for, device_name
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from acclimate.core.export.conversion import convert
from acclimate.core.features.rows import Rows
from acclimate.core.inference.model import CPU, CUDA, Model
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from benchmarks.running import serving
from benchmarks.step_speed import ENDLESS, recipe_against_plain, utep_against_dann
from benchmarks.training import views_of
from benchmarks.whole_job import first_version

SMALL_IMAGES = {"image_size": 112}
TRAINED = {"quality": "quick", "method": "utep", "depth": "full", "steps": 10} | SMALL_IMAGES
SPEED_STEPS = 10
PHOTO = (6000, 4000)
"""A 24-megapixel camera's width and height."""
RESIZE_TOLERANCE = 0.001  # on a CPU, the right resize differs by 0.00004, and another cubic filter by 0.004


class Checks:
    """Each returns whether it passed, and what it found. Those that serve need the default job's model."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._domains = folder, write_example(folder)
        source, target = (scan([domain], folder) for domain in self._domains)
        truth = {image.path: Path(image.path).stem.split("-")[1] for image in target.images}
        self._job = Job(label_source(source)[0], target, eval_labels=truth)
        self._few = Job(ImageSet(self._job.source.images[::10]), ImageSet(target.images[::10]))

    def default_job(self) -> tuple[bool, str]:
        scores = read_report(self._run("default", self._job, {})).evaluation
        assert scores and scores.source_only_accuracy is not None
        after, before = scores.accuracy.value, scores.source_only_accuracy
        return after > before, f"{after:.1%} against source only's {before:.1%}"

    def same_seed(self) -> tuple[bool, str]:
        again, first = _labels(self._run("again", self._job, {})), _labels(self._folder / "default")
        return again == first, f"{sum(again[path] != first[path] for path in first)} labels differ"

    def every_method(self) -> tuple[bool, str]:
        pairs, rows, failed = list(product(METHODS, get_args(Depth))), Rows.of(self._few), []
        for method, depth in pairs:
            config = _config(SMALL_IMAGES, method=method, depth=depth, steps=2, batch_size=8)
            views = views_of(replace(self._few, config=config), self._folder / "cache")
            if not np.isfinite(fit(chosen_candidate(config), config, rows, views).probabilities()).all():
                failed.append(f"{method} at {depth}")
        return not failed, ", ".join(failed) or f"{len(pairs)} trained"

    def trained(self, name: str, settings: Mapping[str, Any]) -> tuple[bool, str]:
        """A job whose file differs from its model raises."""
        out = self._run(name, self._few, {**TRAINED, **settings})
        return True, f"the file differs by {read_report(out).parity.largest_difference:.0e}"

    def served(self) -> tuple[bool, str]:
        labels, images = _labels(self._folder / "default"), self._job.target.images[:64]
        files = [("file", image.file.read_bytes()) for image in images]
        with serving("serve-model", self._folder / "default" / "model.onnx") as (url, _):
            provider = httpx.get(f"{url}/v2/models/model", trust_env=False).json()["parameters"]["provider"]
            answers = httpx.post(f"{url}/predict", files=files, timeout=120, trust_env=False).json()["predictions"]
        same = sum(answer["label"] == labels[image.path] for answer, image in zip(answers, images, strict=True))
        return provider == CUDA and same == len(images), f"{same} of {len(images)} labels as in the job, on {provider}"

    def large_image(self) -> tuple[bool, str]:
        """The file's own resize on the GPU against Pillow's. The noise would survive a resize that skipped pixels."""
        model = Model(self._folder / "default" / "model.onnx", cuda=True)
        with Image.open(self._job.target.images[0].file) as small:
            pixels = np.asarray(small.convert("RGB").resize(PHOTO))
        noise = np.random.default_rng(0).integers(-100, 101, pixels.shape, np.int16)
        pixels = (pixels + noise).clip(0, 255).astype(np.uint8)
        found, expected = model.run(pixels[None]), model.classify([Image.fromarray(pixels)])
        difference = max(float(np.abs(found[name] - expected[name]).max()) for name in ("probabilities", "novelty"))
        passed = model.provider == CUDA and difference < RESIZE_TOLERANCE
        return passed, f"it differs by {difference:.0e}, on {model.provider}"

    def converted(self, precision: Precision) -> tuple[bool, str]:
        out = self._folder / "default"
        made = convert(out / "model.onnx", precision, ImageSet(self._job.target.images[::4]), out, lambda _: None)
        found = f"{made.agreement:.0%} of the labels kept, {made.speed:.1f} times as quick, on {made.provider}"
        return made.provider == (CPU if precision == "int8" else CUDA) and made.agreement > 0.9, found

    def utep_speed(self) -> tuple[None, str]:
        utep, dann = utep_against_dann(*self._domains, self._folder, _config(SMALL_IMAGES))
        return None, f"ratio {utep / dann:.2f}"

    def recipe_speed(self, recipe: RecipeName) -> tuple[None, str]:
        config = _config({}, recipe=recipe, batch_size=16, steps=ENDLESS)
        return None, recipe_against_plain(*self._domains, config, SPEED_STEPS)

    def _run(self, name: str, job: Job, settings: Mapping[str, Any]) -> Path:
        (out := self._folder / name).mkdir()
        first_version(replace(job, config=_config(settings)), out, out / "cache")
        return out


def _config(settings: Mapping[str, Any], **more: Any) -> JobConfig:
    return JobConfig(**{**settings, **more}, device="cuda")


def _labels(result: Path) -> dict[str, str]:
    """Return the model's own labels, which the answers that score would hide in `predictions.csv`."""
    evidence = Evidence(result.joinpath)
    draft = learn(evidence, source_classes(each.name for each in evidence.facts.report.classes), [])
    return dict(zip(evidence.paths.to_pylist(), (draft.names[label] for label in draft.labels.labels), strict=True))


def run_checks(folder: Path) -> list[str]:
    """Print a line for each, and return the titles of those that failed. A speed fails only if it does not run."""
    checks, failed = Checks(folder), []
    titled: dict[str, Callable[[], tuple[bool | None, str]]] = {
        "The default job": checks.default_job,
        "The same seed again": checks.same_seed,
        "Every method at every depth": checks.every_method,
        "A trained ConvNet and its export": lambda: checks.trained("convnet", {"backbone": "resnet50.tv_in1k"}),
        "A compiled transformer and its export": lambda: checks.trained("compiled", {"compile": True}),
        "serve-model": checks.served,
        "A large image, resized in the file": checks.large_image,
        "The fp16 file": lambda: checks.converted("fp16"),
        "The int8 file": lambda: checks.converted("int8"),
        "A UTEP step against a DANN step": checks.utep_speed,
        "utep-paper against a plain loop": lambda: checks.recipe_speed("utep-paper"),
        "seebs-paper against a plain loop": lambda: checks.recipe_speed("seebs-paper"),
    }
    for title, check in titled.items():
        start = time.perf_counter()
        try:
            passed, found = check()
        except Exception as error:
            traceback.print_exc()
            passed, found = False, repr(error)
        mark = {True: "ok", False: "FAILED", None: "speed"}[passed]
        print(f"{mark:6} {title}: {found} ({time.perf_counter() - start:.0f} s)", flush=True)
        failed += [title] if passed is False else []
    return failed


def main() -> None:
    start = time.perf_counter()
    if (device := device_for(JobConfig())).type != "cuda":
        raise SystemExit("PyTorch cannot use a GPU here, so there is nothing to check. See what nvidia-smi lists.")
    print(f"On {device_name(device)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        failed = run_checks(Path(folder))
    print(f"{len(failed)} failed, in {time.perf_counter() - start:.0f} s")
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main()
