"""What halving and doubling each constant behind the teacher and its reliability does. Prints Markdown.

python -m benchmarks.constants DATA WORK

It reuses the candidates that `benchmarks.trust` left in WORK, and scores the teacher's own labels on the field
shifts and the suite.
"""

from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.ensemble import probe, rebias, teacher
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.features import neighbours
from acclimate.core.arrays import Integers
from acclimate.core.trust import calibration, judging, shift, unknown
from benchmarks.cases import WITHHELD, Case
from benchmarks.trust import TUNED, NothingToFit, judge_apart, print_table, trust_rows, unknown_row
from benchmarks.trust_runs import Outcome, Runs

MODULES = (neighbours, probe, rebias, teacher, calibration, shift, unknown, judging)


def redone(ensemble: Ensemble, truth: Integers, *, from_features: bool) -> Outcome:
    if from_features:
        fresh = {name: replace(each) for name, each in ensemble.embeddings.items()}  # whose neighbours are sought again
        ensemble = replace(ensemble, embeddings=fresh, probabilities=dict(ensemble.probabilities))
        rebias.add_rebias(ensemble, np.zeros_like(truth))
    return Outcome.of(ensemble, truth)


def main(data: Path, work: Path, cache: Path | None = None) -> None:
    runs = Runs(data, work, cache or work / "cache", JobConfig())
    stored = {case: runs.ensemble(case) for case in [*TUNED, *WITHHELD]}

    def figures(withheld: list[Case], *, from_features: bool = False) -> dict[str, str]:
        tuned = {case: redone(*stored[case], from_features=from_features) for case in TUNED}
        flagged = [judge_apart(case, Outcome.of(*stored[case]), tuned) for case in withheld]
        rows = trust_rows([judge_apart(case, outcome, tuned) for case, outcome in tuned.items()])
        return rows | {"Unknown": unknown_row(flagged)[1] if flagged else ""}

    shipped = figures(WITHHELD)
    print_table(["Constant", *shipped], [["As shipped", *shipped.values()]])
    for module in MODULES:
        own = {name: value for name, value in vars(module).items() if name.isupper() and type(value) in (int, float)}
        for name, value in own.items():
            for changed in (type(value)(value / 2), 2 * value):
                with patch.object(module, name, changed):
                    try:
                        row = figures(WITHHELD if module is unknown else [], from_features=module in MODULES[:3])
                    except NothingToFit:
                        row = {"": "Too few sound cases to calibrate"}
                print(f"| {module.__name__}.{name} = {changed:g} | {' | '.join(row.values())} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
