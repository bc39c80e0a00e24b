"""How accurate `auto` is with no answers, and how honest its reliability, estimate and verdict are. Prints Markdown.

python -m benchmarks.trust DATA WORK
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.methods import SOURCE_ONLY
from benchmarks.cases import FIELD, OFFICE, REVERSE, SUITE
from benchmarks.runs import Outcome, Runs, auroc, calibration_error, mean, print_table

GROUPS = {"field": FIELD, "suite": SUITE, "office": OFFICE, "reverse": REVERSE}


class Judged(NamedTuple):
    source_only: float
    accuracy: float
    after_ten: float
    after_twenty: float
    verdict: str
    estimate: Accuracy
    reliability: float
    auroc: float
    calibration_error: float

    @classmethod
    def of(cls, outcome: Outcome) -> "Judged":
        """With answers, it is scored on the images that have none."""
        report, (labels, right) = outcome.evidence.facts.report, outcome.served(outcome.draft, later=False)
        ten, twenty = (
            outcome.served(d, later=False)[1][~d.labels.answered].mean() for d in map(outcome.teach, (10, 20))
        )
        source_only = np.mean(outcome.evidence.votes[SOURCE_ONLY] == outcome.truths())
        scores = (
            labels.reliability.mean(),
            auroc(labels.reliability, right),
            calibration_error(labels.reliability, right),
        )
        assert report.estimated_accuracy
        return cls(source_only, right.mean(), ten, twenty, report.verdict, report.estimated_accuracy, *scores)


def trust_rows(judged: Sequence[Judged]) -> dict[str, str]:
    def count(flags: Iterable[bool]) -> str:
        return f"{sum(flags)} of {len(judged)}"

    sure, unsure = ([each for each in judged if (each.verdict == "uncertain") == side] for side in (False, True))
    return {
        "Mean accuracy, %": mean(j.accuracy for j in judged),
        "The same for source only": mean(j.source_only for j in judged),
        "Over 5 points below source only": count(j.accuracy < j.source_only - 0.05 for j in judged),
        "The same after ten answers": count(j.after_ten < j.source_only - 0.05 for j in judged),
        "`improved`, and over 2 points lost": count(
            j.verdict == "improved" and j.accuracy < j.source_only - 0.02 for j in judged
        ),
        "Not `uncertain`": count(j.verdict != "uncertain" for j in judged),
        "On those: the truth is outside the range": count(
            not j.estimate.low <= j.accuracy <= j.estimate.high for j in sure
        ),
        "On those: the estimate's error, points": mean(abs(j.accuracy - j.estimate.value) for j in sure),
        "On those: AUROC of reliability": mean((j.auroc for j in sure), 1, 2),
        "On those: ECE of reliability": mean((j.calibration_error for j in sure), 1, 3),
        "On the others: mean reliability": mean(j.reliability for j in unsure),
        "On the others: mean accuracy": mean(j.accuracy for j in unsure),
    }


def main(
    data: Annotated[Path, typer.Argument(help="Holds the sets that docs/benchmarks.md lists.")],
    work: Annotated[Path, typer.Argument(help="Finished runs are kept here. Empty it after changing a method.")],
    cache: Annotated[Path | None, typer.Option(help="The feature cache. Default: WORK/cache.")] = None,
    group: Annotated[list[str] | None, typer.Option(help=f"Repeatable. Default: all of {', '.join(GROUPS)}.")] = None,
    seeds: int = 3,
    bfloat16: bool = False,
) -> None:
    seeded = [
        Runs(data, work, cache or work / "cache", JobConfig(seed=s, mixed_precision=bfloat16)) for s in range(seeds)
    ]
    groups = {name: GROUPS[name] for name in group or GROUPS}
    judged = {case: [Judged.of(runs.outcome(case)) for runs in seeded] for cases in groups.values() for case in cases}
    columns = [trust_rows([each for case in cases for each in judged[case]]) for cases in groups.values()]
    print_table(["Measure", *groups], ([measure, *(column[measure] for column in columns)] for measure in columns[0]))
    rows = (
        [str(case), *map(mean, zip(*(j[:4] for j in each), strict=True)), ", ".join(sorted({j.verdict for j in each}))]
        for case, each in judged.items()
    )
    print_table(["Case", "Source only", "No answers", "10 answers", "20 answers", "Verdict"], rows)


if __name__ == "__main__":
    typer.run(main)
