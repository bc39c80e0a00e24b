"""The arguments and flags that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

SETTINGS, LABELS, READING = "Training (docs/cli.md has the defaults)", "Target labels", "Reading the images"


def option(text: str, panel: str = SETTINGS) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=panel)  # type: ignore[no-any-return]


def file(text: str, panel: str) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=panel, exists=True, dir_okay=False)  # type: ignore[no-any-return]


def _keep_stdout_for_json(as_json: bool) -> bool:
    from acclimate.app.local.terminal import console

    console.stderr = as_json
    return as_json


Encoding = Annotated[str | None, option("Of tables and file names that are not UTF-8, such as cp1252.", READING)]
PathColumn = Annotated[str | None, option("The table's column of images: a header, or a number.", READING)]
LabelColumn = Annotated[str | None, option("The table's column of classes.", READING)]
Columns = Annotated[
    tuple[str, str] | None,
    typer.Option(metavar="PATH LABEL", help="That table's columns of images and of classes.", rich_help_panel=LABELS),
]
ModelFile = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A model.onnx that Acclimate exported.")]
Images = Annotated[Path, typer.Argument(help="A folder or an archive.")]
Port = Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")]
Out = Annotated[Path, typer.Option(help="The folder for the model, the predictions and the report.")]
TargetLabels = Annotated[Path | None, file("A table of path and label. These train.", LABELS)]
EvalLabels = Annotated[
    Path | None, file("A table of path and label, for test images or drawn at random. These only score.", LABELS)
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.", callback=_keep_stdout_for_json)]
MinAccuracy = Annotated[
    float | None, typer.Option(min=0, max=1, help="Exit with 3 unless the measured accuracy's low end reaches this.")
]
MinRecall = Annotated[
    float | None, typer.Option(min=0, max=1, help="The same for each class's recall, or for that of the goal's class.")
]
