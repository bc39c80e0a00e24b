"""A table's finished runs on disk, and their summary as CSV and Markdown."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

from pydantic import BaseModel

from acclimate.core.contract.job import Epoch
from acclimate.core.files import atomic_write
from benchmarks.table_variants import NAMES

OVERALL, CLASS_MEAN, MEAN = "overall", "class mean", "mean"


class Run(BaseModel):
    """The last model of one training. Accuracies are percentages."""

    task: str
    method: str
    seed: int
    overall: float
    by_class: dict[str, float]
    seconds: float
    """Of processor time."""
    epochs: list[Epoch]

    def scores(self) -> dict[str, float]:
        classes = {f"class {name}": accuracy for name, accuracy in self.by_class.items()}
        return {OVERALL: self.overall, CLASS_MEAN: fmean(self.by_class.values())} | classes


class Cell(NamedTuple):
    mean: float
    spread: float | None
    """The standard deviation over seeds, if there are several."""
    seeds: int

    @classmethod
    def of(cls, values: list[float]) -> "Cell":
        return cls(round(fmean(values), 3), round(stdev(values), 3) if len(values) > 1 else None, len(values))

    def __str__(self) -> str:
        return f"{self.mean:.1f}" + ("" if self.spread is None else f" ± {self.spread:.1f}")


def summarise(runs: list[Run]) -> dict[tuple[str, str, str], Cell]:
    """By method, task and score. The task `MEAN` counts only the seeds that have finished every task."""
    values: dict[tuple[str, str, str], list[float]] = defaultdict(list)
    by_seed: dict[tuple[str, int], list[dict[str, float]]] = defaultdict(list)
    for run in runs:
        by_seed[run.method, run.seed].append(run.scores())
        for score, value in run.scores().items():
            values[run.method, run.task, score].append(value)
    for (method, _), tasks in by_seed.items():
        if len(tasks) == len({run.task for run in runs}):
            for score in (OVERALL, CLASS_MEAN):
                values[method, MEAN, score].append(fmean(scores[score] for scores in tasks))
    return {key: Cell.of(seeds) for key, seeds in values.items()}


def write_tables(out: Path, runs: list[Run], headline: str) -> None:
    """Write `table.csv` and `table.md`. `headline` is the score that the benchmark is known by."""
    runs = sorted(runs, key=lambda run: (NAMES.index(run.method), run.task, run.seed))
    cells = summarise(runs)
    with atomic_write(out / "table.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(
            [("method", "task", "score", *Cell._fields), *(key + cell for key, cell in cells.items())]
        )
    methods, tasks = list(dict.fromkeys(run.method for run in runs)), sorted({run.task for run in runs})
    sections = []
    for score in dict.fromkeys((headline, OVERALL, CLASS_MEAN)):
        rows = [[method, *(cells.get((method, task, score), "") for task in [*tasks, MEAN])] for method in methods]
        sections.append(_section(f"Accuracy, %: {score}", ["Method", *tasks, "Mean"], rows))
    for task in tasks:
        classes = sorted({name for run in runs if run.task == task for name in run.by_class})
        rows = [[name, *(cells.get((method, task, f"class {name}"), "") for method in methods)] for name in classes]
        sections.append(_section(f"By class: {task}", ["Class", *methods], rows))
    with atomic_write(out / "table.md") as scratch:
        scratch.write_text("\n".join(sections), encoding="utf-8")


def _section(title: str, header: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows)]
    return f"## {title}\n\n{''.join(lines)}"
