"""What a large job's two shortcuts cost on real images, with their thresholds forced down. Prints Markdown.

python -m benchmarks.shortcuts DATA WORK
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer
from sklearn.metrics import roc_auc_score

from acclimate.core.arrays import Flags, Floats
from acclimate.core.contract.config import JobConfig
from acclimate.core.features import sample
from acclimate.core.learning import neighbours
from benchmarks.cases import Case
from benchmarks.runs import Runs, calibration_error, print_table

CASES = [
    Case("office31", "webcam", "amazon"),
    Case("pacs", "photo", "sketch"),
    Case("pacs", "photo", "cartoon"),
    Case("fruit", "supermarket", "studio"),
]
"""Large targets, and one that is made of near-duplicates."""
VARIANTS = ("Exact, whole", "Approximate", "A sample of half, and the test images")


def scores(reliability: Floats, right: Flags) -> list[float]:
    """Accuracy in percent, then the reliability's ECE and AUROC."""
    return [100 * right.mean(), calibration_error(reliability, right), roc_auc_score(right, reliability)]


def cells(figures: Floats | list[float]) -> str:
    return "{:.2f}; {:.3f}; {:.3f}".format(*figures)


def _scored(runs: Runs, case: Case, variant: str) -> list[float]:
    outcome = replace(runs, work=runs.work / "shortcuts" / variant).outcome(case)
    labels, right = outcome.served(outcome.draft, later=False)
    return scores(labels.reliability, right)


def variants(runs: Runs, case: Case) -> Iterator[list[float]]:
    yield _scored(runs, case, "whole")
    with patch.object(neighbours, "EXACT_UP_TO", 0):
        yield _scored(runs, case, "approximate")
    with patch.object(sample, "SAMPLE", len(case.job(runs.data, runs.config)[1]) // 2):
        yield _scored(runs, case, "half")


def main(
    data: Path, work: Path, cache: Path | None = None, quality: str = "standard", image_size: int = 224, seed: int = 0
) -> None:
    config = JobConfig(quality=quality, image_size=image_size, seed=seed, mixed_precision=False)
    runs = Runs(data, work / f"{image_size} px", cache or work / "cache", config)
    found = {str(case): np.array(list(variants(runs, case))) for case in CASES}
    found["Mean"] = np.mean(list(found.values()), axis=0)
    print_table(["Accuracy; ECE; AUROC", *VARIANTS], ([name, *map(cells, each)] for name, each in found.items()))


if __name__ == "__main__":
    typer.run(main)
