"""How a command ends: with a summary of its result, and the quality gates."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import typer

from acclimate.app.local.terminal import say, summary
from acclimate.core.contract.goals import Accuracy

if TYPE_CHECKING:
    from acclimate.app.local.results import Result

GATE_FAILED = 3


def announce(result: "Result", as_json: bool, min_accuracy: float | None, min_recall: float | None) -> None:
    report, measured = result.report, result.report.evaluation
    if as_json:
        print(report.model_dump_json(indent=2, exclude={"diagnostics"}))
    for line in summary(report):
        say(line, "bold" if line.startswith("Verdict") else "yellow" if line.startswith("Warning") else None)
    say(f"Wrote the model, its predictions and its report to {result.folder}")
    say(result.next_step)
    gate({"the accuracy": measured.accuracy if measured else None}, min_accuracy)
    recalls = {each.name: each.recall for each in measured.classes if each.recall} if measured else {}
    names = [report.rule.class_name] if report.rule and report.rule.class_name else list(recalls)
    gate({f"the recall of '{name}'": recalls.get(name) for name in names} or {"the recall": None}, min_recall)


def gate(shares: Mapping[str, Accuracy | None], least: float | None) -> None:
    """Each share must be measured, and the low end of its interval must reach `least`."""
    if least is None:
        return
    failed = {name: share for name, share in shares.items() if not share or share.low < least}
    for name, share in failed.items():
        found = f"may be as low as {share.low:.1%}" if share else "is not measured. Give --eval-labels"
        say(f"The gate of {least:.1%} failed: {name} {found}.", "red")
    if failed:
        raise typer.Exit(GATE_FAILED)
