"""What a few answers buy, with the true labels standing in for a person. Prints Markdown.

python -m benchmarks.labelling DATA WORK

It reuses the candidates that `benchmarks.trust` left in WORK.
"""

from itertools import combinations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.ensemble.answers import learn, questions
from acclimate.core.ensemble.teacher import combine
from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.inference.measuring import SURE, Contest, fit_correction
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.trust.calibration import FITTED
from acclimate.tasks.labelling.batches import SIZE
from benchmarks.cases import FIELD, Case
from benchmarks.trust import calibration_error, print_table
from benchmarks.trust_runs import Outcome, Runs

CASES = [case for case in FIELD if case.form == "whole"]
SAMPLES = 40
"""Random samples for each case and seed."""


def picked(outcome: Outcome, count: int) -> list[int]:
    """In batches as the page deals them, each from the teacher that has learnt the ones before."""
    ensemble, teacher, asked = outcome.ensemble, combine(outcome.ensemble), list[int]()
    groups = ensemble.neighbourhood.groups
    while len(asked) < count:
        learnt = learn(teacher, ensemble, {at: int(outcome.truth[at]) for at in asked})
        asked += questions(learnt, ensemble, np.isin(groups, groups[asked]))[: SIZE // 2]
    return asked


def accuracies(runs: Runs, case: Case) -> tuple[list[float], list[Integers]]:
    """The student's on the unanswered images, and its labels: with no answers, 20 and 50 picked ones, and 20 random."""
    outcome = runs.outcome(case)
    asked, drawn = picked(outcome, 50), np.random.default_rng(runs.config.seed).permutation(len(outcome.truth))
    answered = [asked[:20], asked[:20], asked, drawn[:20].tolist()]
    labels = [outcome.labels, *(runs.student_labels(case, each) for each in answered[1:])]
    return [np.delete(ours == outcome.truth, at).mean() for ours, at in zip(labels, answered, strict=True)], labels


def measured(right: Flags, reliability: Floats, random: np.random.Generator) -> tuple[bool, float, float]:
    """With 50 random answers: whether the interval covers the truth, and the ECE of the others before and after."""
    drawn, others = np.split(random.permutation(len(right)), [50])
    interval = labelled_accuracy(int(right[drawn].sum()), 50)
    correction = fit_correction(reliability[drawn].tolist(), right[drawn].tolist())
    before, after = reliability[others], np.array([correction.of(each) for each in reliability[others]])
    errors = calibration_error(before, right[others]), calibration_error(after, right[others])
    return interval.low <= right.mean() <= interval.high, *errors


def named(better: Integers, worse: Integers, truth: Integers, random: np.random.Generator) -> tuple[bool, bool]:
    """With answers for 30 of the images on which they differ: whether the better one is named, and the worse."""
    differing = random.permutation(np.flatnonzero(better != worse))
    ours, theirs, answers = (each[differing[:30]].tolist() for each in (better, worse, truth))
    chances = Contest.of(ours, theirs, answers, len(differing)).chances
    return chances[0] >= SURE, chances[1] >= SURE


def main(
    data: Annotated[Path, typer.Argument(help="Holds the six field sets.")],
    work: Path,
    cache: Path | None = None,
    seeds: int = 3,
) -> None:
    scores, measures, namings = [], [], []
    for seed in range(seeds):
        runs, random = Runs(data, work, cache or work / "cache", JobConfig(seed=seed)), np.random.default_rng(seed)
        for case in CASES:
            outcome, (figures, labels) = runs.outcome(case), accuracies(runs, case)
            scores.append(figures)
            right, reliability = outcome.labels == outcome.truth, outcome.trust(FITTED).reliability
            measures += [measured(right, reliability, random) for _ in range(SAMPLES)]
            trained = [each.argmax(1) for name, each in outcome.ensemble.probabilities.items() if "," not in name]
            for worse, better in combinations(sorted([labels[0], *trained], key=outcome.accuracy), 2):
                if outcome.accuracy(better) - outcome.accuracy(worse) >= 0.05:
                    namings += [named(better, worse, outcome.truth, random) for _ in range(SAMPLES // 8)]
    by_case = 100 * np.reshape(scores, (seeds, len(CASES), 4)).mean(0)
    rows = zip([*CASES, "Mean"], [*by_case, by_case.mean(0)], strict=True)
    header = ["Case", "No answers", "20 picked", "50 picked", "20 random"]
    print_table(header, ([str(case), *(f"{each:.1f}" for each in row)] for case, row in rows))
    covered, before, after = np.mean(measures, axis=0)
    further = {
        "The worst run after 20 answers, against none": f"{100 * min(run[1] - run[0] for run in scores):+.1f}",
        "With 50 random answers, the 95% interval covers the truth": f"{covered:.1%}",
        "ECE of reliability: without answers; corrected by those 50": f"{before:.3f}; {after:.3f}",
        f"Compare with 30 answers, {len(namings)} trials: names the better; the worse": "; ".join(
            f"{share:.1%}" for share in np.mean(namings, axis=0)
        ),
    }
    print_table(["Measure", "Figure"], further.items())


if __name__ == "__main__":
    typer.run(main)
