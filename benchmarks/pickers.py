"""The product's questions against other ways to pick them, with the same head. Prints Markdown.

python -m benchmarks.pickers DATA WORK

It needs scikit-activeml, which the product does not depend on. The cases are those of `benchmarks.teaching`.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import typer
from scipy.spatial.distance import pdist
from sklearn.metrics.pairwise import rbf_kernel

from acclimate.core.arrays import Floats, Integers
from acclimate.core.contract.config import JobConfig
from acclimate.core.learning.neck import CONSTANT
from acclimate.core.learning.neighbours import normalize
from benchmarks.cases import WHOLE_FIELD
from benchmarks.runs import Outcome, Runs, mean, print_table

COUNTS = (10, 20, 40)
Picker = Callable[[Outcome, int], object]
"""It has questions answered until there are so many answers."""


def pool_of(outcome: Outcome) -> tuple[Integers, Floats, Integers]:
    """Return the rows that may teach, one for each scene, their features, and the places of the answered ones."""
    evidence = outcome.evidence
    rows = evidence.sample[~evidence.is_test[evidence.sample]]
    rows = rows[np.sort(np.unique(evidence.groups[rows], return_index=True)[1])]
    whole = [number for number, each in enumerate(evidence.facts.networks) if not each.exported.first_blocks]
    features = [evidence.network(number).features[rows, :CONSTANT] for number in whole]
    is_answered = np.isin(evidence.hashes[rows], [each.sha256.encode() for each in outcome.answers])
    return rows, normalize(np.hstack(features)), np.flatnonzero(is_answered)


def at_random(outcome: Outcome, total: int) -> None:
    outcome.answer(pool_of(outcome)[0][len(outcome.answers) : total].tolist())


def uncertainty_herding(outcome: Outcome, total: int) -> None:
    """Each pick covers the most doubt that is not covered yet. It is our own version of that idea.

    The kernel's radius is the least distance between two answered images. The doubt is 1 less the reliability.
    """
    for _ in range(len(outcome.answers), min(total, len(pool_of(outcome)[0]))):
        rows, features, answered = pool_of(outcome)
        radius = pdist(features[answered]).min() if len(answered) > 1 else 1
        kernel, draft = rbf_kernel(features, gamma=1 / radius**2), outcome.draft
        doubt = 1 - draft.outputs(draft.scores(rows)).reliability
        gains = (kernel - kernel[answered].max(0, initial=0)).clip(0) @ doubt
        gains[answered] = -1
        outcome.answer([int(rows[gains.argmax()])])


def from_library(name: str, outcome: Outcome, total: int) -> None:
    """These read no label, so each picks all that is lacking as one batch, with its default settings."""
    rows, features, answered = pool_of(outcome)
    labels = np.full(len(rows), np.nan)
    labels[answered] = outcome.truths()[rows[answered]]
    if lacking := min(total, len(rows)) - len(answered):
        strategy = getattr(import_module("skactiveml.pool"), name)(random_state=0)
        outcome.answer(rows[strategy.query(features, labels, batch_size=lacking)].tolist())


PICKERS: dict[str, Picker] = {
    "The product": Outcome.teach,
    "Uncertainty Herding": uncertainty_herding,
    **{name: partial(from_library, name) for name in ("MaxHerding", "TypiClust")},
    "Random": at_random,
}


def accuracies(outcome: Outcome, picker: Picker) -> list[float]:
    """Score the head on the later images at each of `COUNTS`."""
    outcome, found = replace(outcome, answers=[]), []
    for count in COUNTS:
        picker(outcome, count)
        found.append(outcome.served(outcome.draft)[1].mean())
    return found


def main(data: Path, work: Path, cache: Path | None = None, seeds: int = 3, only: str = "") -> None:
    """`only` keeps the data sets whose names hold it."""
    seeded = [Runs(data, work, cache or work / "cache", JobConfig(seed=s, mixed_precision=False)) for s in range(seeds)]
    cases = [case for case in WHOLE_FIELD if only in case.data_set]
    outcomes = [runs.outcome(case, keeps_later=True) for runs in seeded for case in cases]
    rows = (
        [name, *map(mean, np.transpose([accuracies(each, picker) for each in outcomes]))]
        for name, picker in PICKERS.items()
    )
    print_table(["Picker", *(f"{count} answers" for count in COUNTS)], rows)


if __name__ == "__main__":
    typer.run(main)
