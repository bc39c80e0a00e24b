"""Text and progress bars for the commands."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import Report, Verdict
from acclimate.core.data.imageset import ImageSet, Skipped
from acclimate.core.data.limits import Limits
from acclimate.core.data.names import counted, quoted
from acclimate.core.data.scan import OnProgress, scan
from acclimate.core.data.tables.choice import TableReading

# Users' names are printed as they are: no markup, and no line breaks of ours inside a path.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FLAGS = {
    "as the path column": "--path-column",
    "as the label column": "--label-column",
    "take the names exactly": "--exact-names",
    "name its encoding": "--encoding",
    "Choose one table": "--table",
    "take the classes from the names": "--classes-in-names",
    "set the bands": "--bands",
    "raise the image size": "--image-size",
}


def with_flags(message: str) -> str:
    """Append the flags of the settings that a message mentions. Messages name no flags, as pages show them too."""
    flags = [flag for words, flag in _FLAGS.items() if words in message]
    return f"{message} See {' and '.join(flags)}." if flags and "See --" not in message else message


def printable(text: str) -> str:
    """Replace control characters, so that a file's name cannot send commands to the terminal."""
    return _CONTROL.sub("\ufffd", text)


def say(text: str, style: str | None = None) -> None:
    console.print(printable(text), style=style)


def with_range(accuracy: Accuracy) -> str:
    return f"{accuracy.value:.1%} ({accuracy.low:.1%} to {accuracy.high:.1%})"


def summary(report: Report) -> Iterator[str]:
    """Yield the lines that sum up a report. They give no percentage that is not known."""
    if against := report.baseline:
        theirs = "" if against.accuracy is None else f" Yours scores {against.accuracy:.1%}."
        yield f"Verdict against your present model: {against.verdict}. {against.verdict_reason}{theirs}"
    if report.has_source:
        yield f"{'Against the unadapted model' if against else 'Verdict'}: {report.verdict}. {report.verdict_reason}"
    if scores := report.evaluation:
        unadapted = "" if scores.source_only_accuracy is None else f"; source only: {scores.source_only_accuracy:.1%}"
        yield f"Accuracy on {counted(scores.images, 'test image')}: {with_range(scores.accuracy)}{unadapted}"
        if recalls := {each.name: each.recall for each in scores.classes if each.recall}:
            weakest = min(recalls, key=lambda name: recalls[name].value)
            yield f"Lowest recall: '{weakest}', {with_range(recalls[weakest])}"
    else:
        yield f"Accuracy: {_estimated(report.estimated_accuracy, report.verdict)}"
    for site in report.sites:
        size = counted(site.images, "image")
        yield f"Site {site.name}, {size}: {site.verdict}; {_estimated(site.estimated_accuracy, site.verdict)}"
    if report.rule:
        yield f"Goal: {report.rule.promise} {report.rule.outlook}"
    if paths := [image.path for image in report.mislabelled]:
        yield f"Source images that look mislabelled, as report.html lists them: {quoted(paths, 3)}."
    for warning in report.warnings:
        yield f"Warning ({warning.code}): {warning.message}"


def _estimated(accuracy: Accuracy | None, verdict: Verdict) -> str:
    return (
        "not known yet"
        if verdict == "uncertain" or not accuracy
        else f"{with_range(accuracy)}, estimated without labels"
    )


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    is_live = console.is_terminal or console.is_jupyter
    return Progress(*columns, console=console, transient=True, disable=not is_live, speed_estimate_period=300)


@contextmanager
def progress_bar(title: str) -> Iterator[OnProgress]:
    with progress_bars() as bars:
        bar = bars.add_task(title, total=None)
        yield lambda done, total: bars.update(bar, completed=done, total=total)


def read_images(place: Path, scratch: Path, limits: Limits, encoding: str | None, what: str) -> ImageSet:
    with progress_bar(f"Reading the {what}") as on_progress:
        return scan([place], scratch, limits=limits, encoding=encoding, on_progress=on_progress)


def show_reading(reading: TableReading, advised: Callable[[str], str] = with_flags) -> None:
    say(f"{reading.description}.")
    for row in reading.rows:
        say(f"  Line {row.line}: {row.path} is {row.label}")
    for note in reading.notes:
        say(advised(note), "yellow")


def list_skipped(skipped: Sequence[Skipped]) -> None:
    for file in skipped:
        say(f"Skipped {file.path}: {file.reason}", "yellow")
