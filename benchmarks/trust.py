"""How accurate `auto` is, and how honest its reliability, estimate and verdict are. Prints Markdown.

python -m benchmarks.trust DATA WORK
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from acclimate.core.contract.config import JobConfig
from acclimate.core.arrays import Flags, Floats
from acclimate.core.trust.calibration import Calibration
from acclimate.core.trust.judging import Trust
from benchmarks.cases import FEW_SHOT, FIELD, LOPSIDED, OFFICE, REVERSE, SUITE, WITHHELD, Case
from benchmarks.trust_runs import Outcome, Runs

Judged = tuple[Outcome, Trust]
Row = Sequence[str]
TUNED = [*FIELD, *SUITE]


class NothingToFit(Exception):
    """Every case's evidence is in doubt."""


def calibrate(outcomes: Iterable[Outcome]) -> Calibration:
    """Fit the slope and the intercept on the cases whose evidence is not in doubt, each counting the same."""
    sound = [outcome for outcome in outcomes if not outcome.judge.doubts]
    if not sound:
        raise NothingToFit
    evidence = np.concatenate([outcome.judge.evidence for outcome in sound])
    right = np.concatenate([outcome.teacher_labels == outcome.truth for outcome in sound])
    weights = np.concatenate([np.full(len(outcome.truth), 1000 / len(outcome.truth)) for outcome in sound])
    fit = LogisticRegression(C=100).fit(evidence[:, None], right, weights)
    return Calibration(round(float(fit.coef_[0, 0]), 2), round(float(fit.intercept_[0]), 2))


def judge_apart(case: Case, outcome: Outcome, tuned: Mapping[Case, Outcome]) -> Judged:
    """With a calibration that has not seen the case's own data set."""
    return outcome, outcome.trust(calibrate(other for known, other in tuned.items() if known.data_set != case.data_set))


def calibration_error(reliability: Floats, right: Flags) -> float:
    """ECE over ten equal bins."""
    bins = np.minimum((reliability * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, reliability - right)).sum() / len(right))


def _mean(values: Iterable[float], scale: float = 100, digits: int = 1) -> str:
    listed = list(values)
    return f"{scale * np.mean(listed):.{digits}f}" if listed else ""


def _gain(outcome: Outcome) -> float:
    return outcome.accuracy() - outcome.source_only


def trust_rows(judged: Sequence[Judged]) -> dict[str, str]:
    def count(flags: Iterable[bool]) -> str:
        return f"{sum(flags)} of {len(judged)}"

    sure = [(o, t) for o, t in judged if t.verdict != "uncertain"]
    scored = [(t.reliability, o.labels == o.truth) for o, t in sure]
    aurocs = (roc_auc_score(right, r) for r, right in scored if min(right.sum(), (~right).sum()) >= 5)
    return {
        "Mean accuracy, %": _mean(o.accuracy() for o, _ in judged),
        "The same for source only": _mean(o.source_only for o, _ in judged),
        "Over 5 points below source only": count(_gain(o) < -0.05 for o, _ in judged),
        "`improved`, and over 2 points lost": count(t.verdict == "improved" and _gain(o) < -0.02 for o, t in judged),
        "Not `uncertain`, and estimated over 15 points too high": count(
            t.estimate.value - o.accuracy() > 0.15 for o, t in sure
        ),
        "The truth is in the range": count(t.estimate.low <= o.accuracy() <= t.estimate.high for o, t in judged),
        "Not `uncertain`": count(t.verdict != "uncertain" for _, t in judged),
        "On those: the estimate's error, points": _mean(abs(o.accuracy() - t.estimate.value) for o, t in sure),
        "On those: the range's width, points": _mean(t.estimate.high - t.estimate.low for _, t in sure),
        "On those: AUROC of reliability": _mean(aurocs, 1, 3),
        "On those: ECE of reliability": _mean((calibration_error(*pair) for pair in scored), 1, 3),
    }


def _case_row(case: Case, judged: Sequence[Judged]) -> Row:
    """Means over the seeds."""
    accuracies = [(o.source_only, o.accuracy()) for o, _ in judged]
    value, low, high = 100 * np.mean([(t.estimate.value, t.estimate.low, t.estimate.high) for _, t in judged], axis=0)
    verdicts = ", ".join(verdict for verdict, _ in Counter(t.verdict for _, t in judged).most_common())
    return [str(case), *map(_mean, zip(*accuracies, strict=True)), f"{value:.0f} ({low:.0f}–{high:.0f})", verdicts]


def unknown_row(judged: Sequence[Judged]) -> Row:
    auroc = _mean((roc_auc_score(o.truth >= 0, o.judge.familiarity) for o, _ in judged), 1, 2)
    found = _mean(t.unknown[o.truth < 0].mean() for o, t in judged)
    false = _mean(t.unknown[o.truth >= 0].mean() for o, t in judged)
    return ["Two classes withheld: AUROC; their images flagged; the others flagged", f"{auroc}; {found}%; {false}%"]


def print_table(header: Row, rows: Iterable[Row]) -> None:
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def print_further(runs: Runs, tuned: Mapping[Case, Outcome]) -> None:
    unknown = unknown_row([judge_apart(case, runs.outcome(case), tuned) for case in WITHHELD])
    few, lopsided = (runs.outcome(case).accuracy() for case in (FEW_SHOT, LOPSIDED))
    rows = [
        unknown,
        ["5 source images a class; the same with 100 in one class", f"{few:.1%}; {lopsided:.1%}"],
    ]
    print_table(["Measure", "Figure"], rows)


def main(
    data: Annotated[Path, typer.Argument(help="Holds the sets that docs/benchmarks.md lists.")],
    work: Annotated[Path, typer.Argument(help="Finished runs are kept here. Empty it after changing a method.")],
    cache: Annotated[Path | None, typer.Option(help="The feature cache. Default: WORK/cache.")] = None,
    seed: Annotated[list[int] | None, typer.Option(help="Repeatable. Default: 0, 1 and 2.")] = None,
    quality: str = "standard",
    only_field: bool = False,
) -> None:
    """All but the field shifts and the suite use the first seed alone."""
    configs = [JobConfig.model_validate({"seed": each, "quality": quality}) for each in seed or range(3)]
    seeded = [Runs(data, work, cache or work / "cache", config) for config in configs]
    tuned = [{case: runs.outcome(case) for case in (FIELD if only_field else TUNED)} for runs in seeded]
    groups = {"Field": FIELD, "Suite": SUITE, "Field and suite": TUNED, "Office-31": OFFICE, "Reverse": REVERSE}
    groups = {"Field": FIELD} if only_field else groups
    print(f"Fitted on all: {calibrate(outcome for each in tuned for outcome in each.values())}\n", flush=True)

    judged = {
        case: [
            judge_apart(case, outcomes.get(case) or runs.outcome(case), outcomes)
            for runs, outcomes in list(zip(seeded, tuned, strict=True))[: None if case in TUNED else 1]
        ]
        for case in dict.fromkeys(case for cases in groups.values() for case in cases)
    }
    columns = [trust_rows([each for case in cases for each in judged[case]]) for cases in groups.values()]
    print_table(["Measure", *groups], ([measure, *(column[measure] for column in columns)] for measure in columns[0]))
    header = ["Case", "Source only", "auto", "Estimate", "Verdict"]
    print_table(header, (_case_row(case, each) for case, each in judged.items()))
    if not only_field:
        print_further(seeded[0], tuned[0])


if __name__ == "__main__":
    typer.run(main)
