"""What a large job's two shortcuts cost on real images, with their thresholds forced down. Prints Markdown.

python -m benchmarks.shortcuts DATA CACHE
"""

from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from acclimate.core.export.exporting import outputs_of
from sklearn.metrics import roc_auc_score

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.config import JobConfig
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.features import neighbours, sample
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline.run import Run
from benchmarks.cases import Case
from benchmarks.trust import calibration_error, print_table
from benchmarks.trust_runs import Runs, true_labels

CASES = [
    Case("office31", "webcam", "amazon"),
    Case("pacs", "photo", "sketch"),
    Case("pacs", "photo", "cartoon"),
    Case("fruit", "supermarket", "studio"),
]
"""Large targets, and one that is made of near-duplicates."""
VARIANTS = ("Exact, whole", "Approximate", "A sample of half")


def scores(reliability: Floats, right: Flags) -> list[float]:
    """Accuracy in percent, then the reliability's ECE and AUROC."""
    return [100 * right.mean(), calibration_error(reliability, right), roc_auc_score(right, reliability)]


def cells(figures: Floats | list[float]) -> str:
    return "{:.2f}; {:.3f}; {:.3f}".format(*figures)


def _scored(run: Run, candidates: list[Trained], truth: Integers) -> list[float]:
    features = steps.embed(run)
    ensemble = steps.gather(run, candidates, features)
    student = steps.distil(run, steps.teach(run, ensemble), ensemble, candidates, features)
    trust = steps.judge(run, student, ensemble)
    found = steps.label(run, student, outputs_of(student, trust), trust, ensemble, candidates)
    return scores(found.reliability, found.labels == truth)


def _trained(run: Run) -> tuple[Run, list[Trained]]:
    features = steps.embed(run)
    return run, [steps.train(run, candidate, features) for candidate in run.candidates]


def variants(runs: Runs, case: Case) -> Iterator[list[float]]:
    job, names = case.job(runs.data, runs.config)
    truth, whole = true_labels(job, names), _trained(runs.run(job))
    yield _scored(*whole, truth)
    with patch.object(neighbours, "EXACT_UP_TO", 0):
        yield _scored(*whole, truth)
    with patch.object(sample, "SAMPLE", len(truth) // 2):
        yield _scored(*_trained(runs.run(job)), truth)


def main(data: Path, cache: Path, quality: str = "quick", image_size: int = 96, seed: int = 0) -> None:
    runs = Runs(data, cache, cache, JobConfig(quality=quality, image_size=image_size, seed=seed, mixed_precision=False))
    found = {str(case): np.array(list(variants(runs, case))) for case in CASES}
    found["Mean"] = np.mean(list(found.values()), axis=0)
    print_table(["Accuracy; ECE; AUROC", *VARIANTS], ([name, *map(cells, each)] for name, each in found.items()))


if __name__ == "__main__":
    typer.run(main)
