"""The commands that go on from a result's folder. Each imports its own machinery, so that `--help` is instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from acclimate.app.commands.parameters import EvalLabels, Images, Json, MinAccuracy, Out, TargetLabels

if TYPE_CHECKING:
    from acclimate.app.local.results import Result

commands = typer.Typer(rich_help_panel="From a result")

Folder = Annotated[Path, typer.Argument(help="A result's folder.")]
Moved = Annotated[list[Path] | None, typer.Option("--images", help="Where its images have moved to. Repeatable.")]


@commands.command()
def ask(
    result: Folder,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The table to write. Fill in its column label.")],
    purpose: Annotated[Literal["train", "measure"], typer.Option(help="measure draws at random.")] = "train",
    count: Annotated[int, typer.Option(min=1)] = 20,
) -> None:
    """List the images to label next."""
    from acclimate.core.data.tables.writing import write_table
    from acclimate.core.errors import AcclimateError

    if out.exists():
        raise AcclimateError("out_taken", f"{out} exists already, and may hold your answers. Choose another --out.")
    paths = _load(result).ask(count, purpose)
    write_table(out, ["path", "label"], ([path, None] for path in paths))
    flag = "--target-labels" if purpose == "train" else "--eval-labels"
    typer.echo(f"Wrote {len(paths)} paths to {out}. Fill in their labels, and give it to `acclimate learn` as {flag}.")


@commands.command()
def learn(
    result: Folder,
    out: Out,
    target_labels: TargetLabels = None,
    eval_labels: EvalLabels = None,
    images: Moved = None,
    min_accuracy: MinAccuracy = None,
    as_json: Json = False,
) -> None:
    """Learn from your answers, and measure the new model."""
    from acclimate.app.commands.ending import announce

    _load(result, images).learn(out, target_labels=target_labels, eval_labels=eval_labels)
    announce(out, as_json=as_json, min_accuracy=min_accuracy)


@commands.command()
def accept(
    result: Folder,
    out: Out,
    error: Annotated[float, typer.Option(help="The error that you can bear, such as 0.05.")],
    class_name: Annotated[str | None, typer.Option("--class", help="Bound the misses of this class instead.")] = None,
    eval_labels: EvalLabels = None,
    as_json: Json = False,
) -> None:
    """Give the model a rule for which labels to accept, and which to review."""
    from acclimate.app.commands.ending import announce

    _load(result).accept(out, error, class_name=class_name, eval_labels=eval_labels)
    announce(out, as_json=as_json)


@commands.command()
def readapt(
    result: Folder,
    target: Images,
    out: Out,
    images: Moved = None,
    min_accuracy: MinAccuracy = None,
    as_json: Json = False,
) -> None:
    """Adapt to new images, with the same source and settings and the old answers."""
    from acclimate.app.commands.ending import announce

    _load(result, images).adapt_to(target, out)
    announce(out, as_json=as_json, min_accuracy=min_accuracy)


@commands.command()
def compare(first: Folder, second: Folder, eval_labels: EvalLabels = None, as_json: Json = False) -> None:
    """Say whether the first of two results is the better one."""
    found = _load(first).compare(_load(second), eval_labels=eval_labels)
    typer.echo(found.model_dump_json(indent=2) if as_json else f"Verdict: {found.verdict}. {found.verdict_reason}")


@commands.command()
def export(
    result: Folder,
    kind: Annotated[Literal["bundle", "sorted", "label-studio", "fiftyone", "int8", "fp16"], typer.Argument()],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The zip, or the smaller model, to write.")],
    min_reliability: Annotated[float, typer.Option(min=0, max=1, help="For sorted.")] = 0,
    images: Moved = None,
) -> None:
    """Write a deployment bundle, the labelled target, or a smaller model."""
    _load(result, images).export(kind, out, min_reliability=min_reliability)
    typer.echo(f"Wrote {out}.")


@commands.command("import")
def import_result(result: Folder, images: Moved = None) -> None:
    """Add a result, with its images and answers, to the app on this machine."""
    from acclimate.app.local.folder import Record, copy_flat
    from acclimate.app.local.running import scratch_folder
    from acclimate.app.settings import load_settings
    from acclimate.tasks.importing import add_result

    settings, record = load_settings(), Record.read(_load(result).folder)
    with scratch_folder() as scratch:
        job, names = record.job(result, scratch, settings.limits, images or []), [p.name for p in record.places]
        job_id = add_result(settings.workspace(), job, copy_flat(result, scratch / "result"), names[0], names[1])
    typer.echo(f"It is the job {job_id}: open /job?id={job_id} in the app.")


def _load(folder: Path, images: list[Path] | None = None) -> "Result":
    from acclimate.app.local.results import load

    return load(folder, images=images or [])
