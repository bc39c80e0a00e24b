"""Runs a table of tasks × methods × seeds: `python -m benchmarks.table --help`."""

import argparse
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any, get_args

import numpy as np
import torch
from pydantic import ValidationError

from acclimate.core.contract.checking import check_config
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch, Job
from acclimate.core.contract.methods import METHODS
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.ensemble.candidates import Trained, chosen_candidate, fit
from acclimate.core.errors import AcclimateError
from acclimate.core.features.modes import evaluating
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import LiveViews, Views
from acclimate.core.files import atomic_write
from benchmarks.table_data import BENCHMARKS, Setting, benchmark_for, pose, read_domain
from benchmarks.table_results import CLASS_MEAN, OVERALL, Run, write_tables
from benchmarks.table_variants import NAMES, variant_config
from benchmarks.training import views_of
from benchmarks.whole_job import first_version


def main(arguments: Sequence[str] | None = None) -> None:
    parser = _parser()
    try:
        run_table(parser.parse_args(arguments))
    except (AcclimateError, ValidationError) as error:
        parser.exit(1, f"{error}\n")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Train and score methods. Run it again to resume, or to add to it.")
    add = parser.add_argument
    add("benchmark", choices=[*BENCHMARKS, "folders"], help="folders reads any DATA/<domain>/<class>/<image>")
    add("data", type=Path, help="the unpacked data set")
    add("--out", type=Path, required=True, help="gets table.csv, table.md and a file for each run")
    every = [name for name in METHODS if name != "utep"]
    add("--methods", nargs="+", choices=NAMES, default=every, metavar="NAME", help=f"of: {', '.join(NAMES)}")
    add("--tasks", nargs="+", metavar="SOURCE:TARGET", help="default: all of the benchmark's")
    add("--seeds", nargs="+", type=int, default=[0])
    add("--setting", choices=get_args(Setting), default="unsupervised")
    add("--config", type=json.loads, default={}, help='job settings as JSON, such as \'{"depth": "top"}\'')
    add("--cache", type=Path, help="the feature cache; default: OUT/cache")
    add("--export", action="store_true", help="also run each as a whole job, with its model.onnx and report")
    return parser


def run_table(options: argparse.Namespace) -> None:
    benchmark, out = benchmark_for(options.benchmark, options.data), options.out
    tasks, store = benchmark.tasks(options.setting), options.cache or out / "cache"
    if not tasks or set(options.tasks or []) - set(tasks):
        raise AcclimateError("unknown_task", f"The tasks in {options.data} are: {', '.join(tasks) or 'none'}.")
    for name in options.methods:
        check_config(variant_config(name, options.config, 0))
    _claim(out, {"benchmark": options.benchmark, "setting": options.setting, "config": options.config})
    read = cache(lambda domain, split="train": read_domain(benchmark, options.data, domain, split))
    kept_views = _view_maker(store)
    runs = [Run.model_validate_json(file.read_bytes()) for file in out.glob("runs/*/[!.]*.json")]
    headline = CLASS_MEAN if benchmark.by_class else OVERALL
    write_tables(out, runs, headline)
    for task, seed, name in product(options.tasks or tasks, options.seeds, options.methods):
        source, target = task.split(":")
        file = out / "runs" / f"{source} to {target}" / f"{name} {seed}.json"
        job = replace(
            pose(options.setting, read(source), read(target), seed), config=variant_config(name, options.config, seed)
        )
        if not file.exists():
            run = _train(task, name, job, kept_views(job), read(target, "test") if benchmark.lists else None)
            with atomic_write(file) as scratch:
                scratch.write_text(run.model_dump_json(), encoding="utf-8")
            runs.append(run)
            write_tables(out, runs, headline)
            print(f"{task} {name} seed {seed}: {run.overall:.1f}% in {run.seconds:.0f} s", flush=True)
        if options.export and not (folder := file.with_suffix("")).exists():
            (scratch := folder.with_name(f".{folder.name}")).mkdir(exist_ok=True)
            first_version(job, scratch, store)
            scratch.rename(folder)


def _claim(out: Path, settings: dict[str, Any]) -> None:
    """Runs with other settings must not pass for finished ones."""
    file = out / "settings.json"
    if file.exists() and json.loads(file.read_bytes()) != settings:
        raise AcclimateError("other_settings", f"{out} holds runs with other settings: see {file}. Give a new --out.")
    with atomic_write(file) as scratch:
        scratch.write_text(json.dumps(settings), encoding="utf-8")


def _view_maker(store: Path) -> Callable[[Job], Views]:
    """A frozen encoder's views are read once for all the runs on the same images."""

    kept: dict[object, Views] = {}

    def kept_views(job: Job) -> Views:
        if job.config.depth != "frozen":
            return views_of(job, store)
        key = (job.source.images, job.target.images, METHODS[job.config.method].needs_perturbed)
        if key not in kept:
            kept.clear()
            kept[key] = views_of(job, store)
        return kept[key]

    return kept_views


def _train(task: str, name: str, job: Job, views: Views, test: list[ImageRecord] | None) -> Run:
    """Score the last model on `test` or, without one, on the target images whose labels did not train."""
    rows, start = Rows.of(job), time.process_time()
    epochs: list[Epoch] = []
    fitted = fit(
        chosen_candidate(job.config),
        job.config,
        rows,
        views,
        lambda step: epochs.append(step.epoch) if step.epoch else None,
    )
    if test is None:
        labels, probabilities = [job.eval_labels.get(image.path) for image in rows.target], fitted.probabilities()
    else:
        labels, probabilities = [image.label for image in test], _predict(fitted, job.config, test)
    right = defaultdict(list)
    for label, predicted in zip(labels, probabilities.argmax(1), strict=True):
        if label is not None:
            right[label].append(100 * (rows.classes[predicted] == label))
    return Run(
        task=task,
        method=name,
        seed=job.config.seed,
        overall=fmean(mark for marks in right.values() for mark in marks),
        by_class={label: fmean(marks) for label, marks in sorted(right.items())},
        seconds=time.process_time() - start,
        epochs=epochs,
    )


def _predict(fitted: Trained, config: JobConfig, images: list[ImageRecord]) -> np.ndarray:
    encoder: Encoder
    if isinstance(fitted.views, LiveViews):
        encoder = fitted.views.encoder
    else:
        encoder = load_encoder(config.encoders[0], config.image_size).to(fitted.views.device)
    batches = pixel_batches([image.file for image in images], config.image_size, 32, config.decoding)
    with evaluating(encoder):
        embeddings = [
            encoder(torch.from_numpy(pixels).to(fitted.views.device).permute(0, 3, 1, 2)) for pixels in batches
        ]
    return fitted.probabilities(torch.cat(embeddings))


if __name__ == "__main__":
    main()
