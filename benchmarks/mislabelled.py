"""How many wrong labels, put into each field source at random, a result would list. Prints Markdown.

python -m benchmarks.mislabelled DATA WORK

It reuses the features that `benchmarks.trust` left in WORK.
"""

from pathlib import Path

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.trust.mislabelled import suspects
from benchmarks.labelling import CASES
from benchmarks.trust import print_table
from benchmarks.trust_runs import Runs

WRONG_SHARE = 0.05


def main(data: Path, work: Path, cache: Path | None = None) -> None:
    runs, random, shares = Runs(data, work, cache or work / "cache", JobConfig()), np.random.default_rng(0), []
    for case in CASES:
        ensemble, _ = runs.ensemble(case)
        truth, classes = ensemble.source_labels, ensemble.classes
        is_wrong = random.random(len(truth)) < WRONG_SHARE
        labels = (truth + is_wrong * random.integers(1, classes, len(truth))) % classes
        is_listed = np.isin(np.arange(len(truth)), list(suspects(ensemble.split(ensemble.tokens)[0], labels)))
        shares.append((is_listed[is_wrong].mean(), is_listed[~is_wrong].mean()))
    rows = zip([*(case.source for case in CASES), "Mean"], [*shares, np.mean(shares, axis=0)], strict=True)
    header = ["Source", "Wrong labels that are listed", "Others that are"]
    print_table(header, ([name, *(f"{share:.1%}" for share in pair)] for name, pair in rows))


if __name__ == "__main__":
    typer.run(main)
