"""AutoGluon's image classifier beside the default job, with the same source and 40 answers. Prints Markdown.

python -m benchmarks.peer DATA PYTHON

PYTHON is that of an environment with `autogluon.multimodal`. A third of each target is kept from both, and scores them.
AutoGluon asks no questions, so its answers are of random images. Each time is of a fresh start, with no cache.
"""

import csv
import subprocess
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.export.model import write_model
from acclimate.core.pipeline.job import run_job
from benchmarks.cases import Case
from benchmarks.ladder import labelled
from benchmarks.runs import Outcome, Row, Runs, mean, print_table

CASES = Case("fruit", "studio", "supermarket"), Case("surface_cracks", "magnetic_tile", "commutator")
ANSWERS = 40


def _write(file: Path, images: Iterable[ImageRecord]) -> None:
    with file.open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([("image", "label"), *((each.file, each.label) for each in images)])


def compared(data: Path, case: Case, python: Path, backbone: str, folder: Path) -> Row:
    job, truth, later = Runs(data, folder, folder, JobConfig(mixed_precision=False)).parted(case, keeps_later=True)
    truths, drawn = [truth[each.path] for each in later], np.random.default_rng(0).permutation(len(job.target.images))
    answered = (replace(each, label=truth[each.path]) for each in map(job.target.images.__getitem__, drawn[:ANSWERS]))
    _write(folder / "train.csv", [*job.source.images, *answered])
    _write(folder / "later.csv", later)
    subprocess.run([python, "-P", Path(__file__).with_name("peer_autogluon.py"), folder, backbone], check=True)
    their_seconds, *theirs = (folder / "labels.txt").read_text(encoding="utf-8").splitlines()

    start = time.perf_counter()
    (out := folder / "evidence").mkdir()
    run_job(job, out, folder / "cache", lambda _: None)
    write_model(draft := Outcome.of(out, truth, later).teach(ANSWERS), folder / "model.onnx")
    seconds = time.perf_counter() - start
    ours = [draft.names[label] for label in labelled(folder / "model.onnx", later)[0]]
    right = (mean(np.array(each) == truths) for each in (ours, theirs))
    return [str(case), *right, f"{seconds:.0f} s", f"{float(their_seconds):.0f} s"]


def main(data: Path, python: Path, backbone: str = "resnet18.a1_in1k", only: str = "") -> None:
    """`only` keeps the data sets whose names hold it."""
    rows = []
    for case in (case for case in CASES if only in case.data_set):
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compared(data, case, python, backbone, Path(folder)))
    print_table(["Case", "Accuracy", "AutoGluon's", "Time", "AutoGluon's"], rows)


if __name__ == "__main__":
    typer.run(main)
