"""Text and progress bars for the commands."""

import re
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from core.data.imageset import ImageSet, Skipped
from core.data.limits import Limits
from core.data.scan import scan

# Users' names are printed as they are: no markup, and no line breaks of ours inside a path.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(text: str, style: str | None = None) -> None:
    """Print one line. A file's name cannot send the terminal commands."""
    console.print(_CONTROL.sub("\ufffd", text), style=style)


def progress_bars() -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal, speed_estimate_period=300
    )


def read_images(place: Path, scratch: Path, limits: Limits, encoding: str | None, what: str) -> ImageSet:
    with progress_bars() as bars:
        bar = bars.add_task(f"Reading the {what}", total=None)
        return scan(
            [place],
            scratch,
            limits=limits,
            encoding=encoding,
            on_progress=lambda done, total: bars.update(bar, completed=done, total=total),
        )


def list_skipped(skipped: Sequence[Skipped]) -> None:
    for file in skipped:
        say(f"Skipped {file.path}: {file.reason}", "yellow")
