"""How many wrong labels, put into each field source at random, a result would list. Prints Markdown.

python -m benchmarks.mislabelled DATA WORK

It reuses the features that `benchmarks.trust` left in WORK.
"""

from pathlib import Path

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.features.cache import ROUGH
from acclimate.core.features.embeddings import Embeddings, join
from acclimate.core.pipeline.run import Run
from acclimate.core.trust.mislabelled import suspects
from benchmarks.cases import FIELD
from benchmarks.runs import print_table

CASES = [case for case in FIELD if case.form == "whole"]
WRONG_SHARE = 0.05


def main(data: Path, work: Path, cache: Path | None = None) -> None:
    random, shares = np.random.default_rng(0), []
    for case in CASES:
        run, embeddings = Run(case.job(data, JobConfig())[0], cache or work / "cache", lambda _: None), []
        for each in run.embedders.values():
            list(each.cache.fill(run.rows.source, [ROUGH]))
            embeddings.append(Embeddings(each.cache.read(run.rows.source, ROUGH).cpu().numpy(), each.encoder.parts))
        truth, classes = run.rows.source_labels, len(run.rows.classes)
        is_wrong = random.random(len(truth)) < WRONG_SHARE
        labels = (truth + is_wrong * random.integers(1, classes, len(truth))) % classes
        is_listed = np.isin(np.arange(len(truth)), list(suspects(join(embeddings).tokens, labels)))
        shares.append((is_listed[is_wrong].mean(), is_listed[~is_wrong].mean()))
    rows = zip([*(case.source for case in CASES), "Mean"], [*shares, np.mean(shares, axis=0)], strict=True)
    header = ["Source", "Wrong labels that are listed", "Others that are"]
    print_table(header, ([name, *(f"{share:.1%}" for share in pair)] for name, pair in rows))


if __name__ == "__main__":
    typer.run(main)
