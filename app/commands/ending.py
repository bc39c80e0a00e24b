"""How a command ends: with a summary of its result, and the quality gate."""

from pathlib import Path

import typer

from acclimate.app.local.terminal import say, summary
from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import read_report

GATE_FAILED = 3


def announce(folder: Path, *, as_json: bool, min_accuracy: float | None = None) -> None:
    report = read_report(folder)
    if as_json:
        print(report.model_dump_json(indent=2, exclude={"diagnostics"}))
    for line in summary(report):
        say(line, "bold" if line.startswith("Verdict") else "yellow" if line.startswith("Warning") else None)
    say(f"Wrote the model, its predictions and its report to {folder}")
    gate(report.estimated_accuracy, min_accuracy)


def gate(accuracy: Accuracy, least: float | None) -> None:
    """It goes by the low end of the range, so an uncertain result never passes."""
    if least is not None and accuracy.low < least:
        say(f"The gate failed: the accuracy may be as low as {accuracy.low:.1%}, and {least:.1%} is needed.", "red")
        raise typer.Exit(GATE_FAILED)
