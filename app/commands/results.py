"""The commands that go on from a result's folder. Each imports its own machinery, so that `--help` is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from acclimate.app.commands.parameters import (
    Encoding,
    EvalLabels,
    Json,
    LabelColumn,
    MinAccuracy,
    MinRecall,
    Out,
    PathColumn,
    TargetLabels,
    file,
    option,
)

if TYPE_CHECKING:
    from acclimate.app.local.results import Result

commands = typer.Typer(rich_help_panel="From a result")

Folder = Annotated[Path, typer.Argument(help="A result's folder.")]
Moved = Annotated[list[Path] | None, typer.Option("--images", help="Where its images have moved to. Repeatable.")]
CHANGES = "Other changes"


@commands.command()
def ask(
    result: Folder,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The table to write. Fill in its column label.")],
    purpose: Annotated[
        Literal["train", "measure", "check"],
        typer.Option(help="measure lists test images, and check only those that bear on the goal."),
    ] = "train",
    count: Annotated[int, typer.Option(min=1)] = 20,
    images: Moved = None,
) -> None:
    """List the images to label next."""
    from acclimate.core.data.names import counted
    from acclimate.core.data.tables.writing import write_table
    from acclimate.core.errors import AcclimateError

    if out.exists():
        raise AcclimateError("out_taken", f"{out} exists already, and may hold your answers. Choose another --out.")
    paths = _load(result, images).ask(count, purpose)
    write_table(out, ["path", "label"], ([path, None] for path in paths))
    command = "accept" if purpose == "check" else "learn"
    flag = "--target-labels" if purpose == "train" else "--eval-labels"
    advice = (
        f"Fill in every label, and give it to `acclimate {command}` as {flag}." if paths else "None is left to ask."
    )
    typer.echo(f"Wrote {counted(len(paths), 'path')} to {out}. {advice}")


@commands.command()
def learn(
    result: Folder,
    out: Out,
    target_labels: TargetLabels = None,
    eval_labels: EvalLabels = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    new_class: Annotated[list[str] | None, option("A class that the model lacks. Repeatable.", CHANGES)] = None,
    rename_class: Annotated[list[str] | None, option("As in OLD=NEW. Repeatable.", CHANGES)] = None,
    merge_class: Annotated[list[str] | None, option("As in NAME=INTO. Repeatable.", CHANGES)] = None,
    take_back: Annotated[Path | None, file("A table of earlier answers to undo.", CHANGES)] = None,
    milliseconds: Annotated[float | None, option("The time that an image may take. 0 is no limit.", CHANGES)] = None,
    images: Moved = None,
    min_accuracy: MinAccuracy = None,
    min_recall: MinRecall = None,
    as_json: Json = False,
) -> None:
    """Learn from your answers, and measure the new model."""
    from acclimate.app.commands.ending import print_result

    renamed, merged = _pairs("--rename-class", rename_class), _pairs("--merge-class", merge_class)
    new = _load(result, images).learn(
        out,
        target_labels=target_labels,
        eval_labels=eval_labels,
        new_classes=new_class or (),
        rename_classes=renamed,
        merge_classes=merged,
        take_back=take_back,
        milliseconds=milliseconds,
        path_column=path_column,
        label_column=label_column,
        encoding=encoding,
    )
    print_result(new, as_json, min_accuracy, min_recall)


@commands.command()
def accept(
    result: Folder,
    out: Out,
    error: Annotated[float | None, typer.Option(help="The share of accepted labels that may be wrong.")] = None,
    recall: Annotated[float | None, typer.Option(help="The share of --class that must be found.")] = None,
    class_name: Annotated[str | None, typer.Option("--class", help="The class whose misses are bounded.")] = None,
    eval_labels: EvalLabels = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    images: Moved = None,
    min_accuracy: MinAccuracy = None,
    min_recall: MinRecall = None,
    as_json: Json = False,
) -> None:
    """Check the model against a new goal or its present one. It then accepts the labels that are proved."""
    from acclimate.app.commands.ending import print_result

    reading = {"path_column": path_column, "label_column": label_column, "encoding": encoding}
    new = _load(result, images).accept(
        out, error, recall=recall, class_name=class_name, eval_labels=eval_labels, **reading
    )
    print_result(new, as_json, min_accuracy, min_recall)


@commands.command()
def readapt(
    result: Folder,
    out: Out,
    target: Annotated[Path | None, typer.Argument(help="The later images: a folder or an archive.")] = None,
    adapt: Annotated[bool | None, typer.Option(help="Default: adapt again only if they have drifted.")] = None,
    images: Moved = None,
    min_accuracy: MinAccuracy = None,
    min_recall: MinRecall = None,
    as_json: Json = False,
) -> None:
    """Give the model later images. It keeps its source, settings, classes, answers and goal."""
    from acclimate.app.commands.ending import print_result

    print_result(_load(result, images).adapt_to(target, out, adapt=adapt), as_json, min_accuracy, min_recall)


@commands.command()
def compare(
    first: Folder,
    second: Folder,
    eval_labels: EvalLabels = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Say whether the first of two results is the better one."""
    found = _load(first).compare(
        _load(second), eval_labels=eval_labels, path_column=path_column, label_column=label_column, encoding=encoding
    )
    typer.echo(found.model_dump_json(indent=2) if as_json else f"Verdict: {found.verdict}. {found.verdict_reason}")


@commands.command()
def networks(result: Folder) -> None:
    """List the networks that the model can export, by speed and accuracy."""
    from rich.table import Column, Table
    from rich.text import Text

    from acclimate.app.local.terminal import console

    table = Table(Column("Network", overflow="fold"), "MB", "ms an\nimage", "Same label\nas the best", "Accuracy", "")
    for each in _load(result).networks():
        time = f"{each.milliseconds:.0f}" if each.milliseconds else ""
        accuracy = f"{each.accuracy.value:.1%}" if each.accuracy else "not measured"
        size = f"{each.size / 1e6:.0f}" if each.size else ""
        table.add_row(
            Text(each.exported.title), size, time, f"{each.agreement:.1%}", accuracy, "in use" * each.is_chosen
        )
    console.print(table, soft_wrap=False)


@commands.command()
def export(
    result: Folder,
    kind: Annotated[Literal["bundle", "sorted", "label-studio", "fiftyone", "fast", "int8", "fp16"], typer.Argument()],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The zip, or the smaller model, to write.")],
    min_reliability: Annotated[float, typer.Option(min=0, max=1, help="For sorted.")] = 0,
    milliseconds: Annotated[float | None, typer.Option(help="For fast: the time that an image may take.")] = None,
    images: Moved = None,
) -> None:
    """Write a deployment bundle, the labelled target, or a faster or smaller model."""
    _load(result, images).export(kind, out, min_reliability=min_reliability, milliseconds=milliseconds)
    typer.echo(f"Wrote {out}.")


@commands.command("import")
def import_result(result: Folder, images: Moved = None) -> None:
    """Add a result, with its images and answers, to the app on this machine."""
    from acclimate.app.local.scratch import scratch_folder
    from acclimate.app.settings import load_settings
    from acclimate.core.contract.result import RESULT_FILES
    from acclimate.tasks.importing import add_result

    files = _load(result, images).files
    record, version, stored = files.record, files.teachable, {name: files.file(name) for name in RESULT_FILES}
    if not version.is_old:
        del stored["model.onnx"]  # The app makes the same bytes from the evidence.
    known = version.evidence.rows({each.sha256 for each in record.answers})
    with scratch_folder() as scratch:
        source, target = files.find(scratch, record.source, files.target)
        model_id, version_id = add_result(
            load_settings().workspace(),
            source=files.named(source),
            target=target,
            names=(record.places[0].name, record.places[1].name),
            version=version,
            answers=[each for each in record.answers if each.sha256 in known],
            evidence_files={name: version.evidence.file(name) for name in files.evidence_names},
            result_files=stored,
        )
    typer.echo(f"It is the job {version_id} of a new model: open /model?id={model_id} in the app.")


def _pairs(flag: str, values: list[str] | None) -> dict[str, str]:
    if not all("=" in each for each in values or ()):
        raise typer.BadParameter("Give two names with = between them.", param_hint=flag)
    return dict(each.split("=", 1) for each in values or ())


def _load(folder: Path, images: list[Path] | None = None) -> "Result":
    from acclimate.app.local.results import load

    return load(folder, images=images or [])
