"""Each paper's method with default settings, and whether `model.onnx` is the model behind `predictions.csv`.

python -m benchmarks.main_job DATA CACHE
"""

import csv
import json
import tempfile
from pathlib import Path
from typing import Annotated

import numpy as np
import onnxruntime
import typer
from PIL import Image

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.contract.methods import SOURCE_ONLY
from acclimate.core.ensemble.candidates import Candidate, fit
from acclimate.core.features.rows import Rows
from benchmarks.cases import Case
from benchmarks.training import views_of
from benchmarks.whole_job import first_version

WEBCAM, SKETCH = Case("office31", "amazon", "webcam"), Case("pacs", "photo", "sketch")


def file_agreement(job: Job, cache: Path) -> float:
    """The share of the original target images on which plain onnxruntime gives the table's label."""
    with tempfile.TemporaryDirectory() as out:
        first_version(job, Path(out), cache)
        session = onnxruntime.InferenceSession(Path(out) / "model.onnx", providers=["CPUExecutionProvider"])
        with (Path(out) / "predictions.csv").open(encoding="utf-8-sig") as table:
            labels = {row["path"]: row["label"] for row in csv.DictReader(table)}
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    agrees = []
    for image in job.target.images:
        [probabilities] = session.run(["probabilities"], {"image": np.array([Image.open(image.file).convert("RGB")])})
        agrees.append(classes[probabilities.argmax()] == labels[image.path])
    return float(np.mean(agrees))


def main(
    data: Annotated[Path, typer.Argument(help="Holds office31 and pacs.")],
    cache: Annotated[Path, typer.Argument(help="The feature cache.")],
) -> None:
    for case in (WEBCAM, SKETCH):
        job, truth = case.job(data, JobConfig())
        rows = Rows.of(job)
        views = views_of(job, cache)
        for method in (SOURCE_ONLY, "utep", "seebs+"):
            labels = fit(Candidate(job.config.encoders[0], method), job.config, rows, views).probabilities().argmax(1)
            right = [rows.classes[label] == truth[image.path] for label, image in zip(labels, rows.target, strict=True)]
            print(f"{case}: {method} {np.mean(right):.1%}", flush=True)
    agreement = file_agreement(WEBCAM.job(data, JobConfig())[0], cache)
    print(f"{WEBCAM}: model.onnx agrees with predictions.csv on {agreement:.2%}")


if __name__ == "__main__":
    typer.run(main)
