"""How a command ends: with a summary of its result, and the quality gates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import typer

from acclimate.app.local.terminal import say, summary
from acclimate.core.contract.goals import Accuracy

if TYPE_CHECKING:
    from acclimate.app.local.results import Result

GATE_FAILED = 3


def print_result(result: "Result", as_json: bool, min_accuracy: float | None, min_recall: float | None) -> None:
    report, measured = result.report, result.report.evaluation
    if as_json:
        print(report.model_dump_json(indent=2, exclude={"diagnostics"}))
    for line in summary(report):
        say(line, "bold" if line.startswith("Verdict") else "yellow" if line.startswith("Warning") else None)
    say(f"Wrote the model, its predictions and its report to {result.folder}")
    say(result.next_step)
    found = {each.name: each.recall for each in measured.classes} if measured else {}
    recalls = {each.name: found.get(each.name) for each in report.classes} if measured else {}
    goal_class = report.rule.class_name if report.rule else None
    gate(measured.accuracy if measured else None, recalls, goal_class, min_accuracy, min_recall)


def gate(
    accuracy: Accuracy | None,
    recalls: Mapping[str, Accuracy | None],
    goal_class: str | None,
    min_accuracy: float | None,
    min_recall: float | None,
) -> None:
    """Exit with `GATE_FAILED` unless each gated figure is measured, and its interval's low end reaches the gate."""
    of_classes = {f"the recall of '{name}'": recalls.get(name) for name in ([goal_class] if goal_class else recalls)}
    gates = (min_accuracy, {"the accuracy": accuracy}), (min_recall, of_classes or {"the recall": None})
    failed = [
        (least, name, share)
        for least, shares in gates
        for name, share in shares.items()
        if least is not None and (not share or share.low < least)
    ]
    for least, name, share in failed:
        found = (
            f"may be as low as {share.low:.1%}"
            if share
            else "is not measured. Give more labelled images, with --eval-labels or to `evaluate`"
        )
        say(f"The gate of {least:.1%} failed: {name} {found}.", "red")
    if failed:
        raise typer.Exit(GATE_FAILED)
