"""The `acclimate` command. A command imports its own machinery, so that `--help` is instant."""

import atexit
import gc
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer

from acclimate.app.commands import exported, results, user
from acclimate.app.commands.parameters import (
    LABELS,
    READING,
    SETTINGS,
    Columns,
    Encoding,
    EvalLabels,
    Json,
    LabelColumn,
    MinAccuracy,
    MinRecall,
    Out,
    PathColumn,
    Port,
    TargetLabels,
    file,
    option,
)
from acclimate.core.contract.methods import method_summaries
from acclimate.core.errors import AcclimateError

cli = typer.Typer(
    help="Adapt an image classifier to a new domain, and learn how far to trust it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
cli.add_typer(user.commands, name="user")
cli.add_typer(results.commands)
cli.add_typer(exported.commands)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"acclimate {version('acclimate')}")
        raise typer.Exit


@cli.callback()
def _common(
    _: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _refuse_windows() -> None:
    """Raise on Windows, where the thread that watches a worker's stdin can deadlock the training process."""
    if sys.platform == "win32":
        raise AcclimateError("unsupported_platform", "On Windows, run Acclimate inside WSL 2. See docs/install.md.")


@cli.command()
def serve(
    host: Annotated[str, typer.Option(help="Any but a loopback address needs an account.")] = "127.0.0.1",
    port: Port = 7860,
    worker: Annotated[bool, typer.Option(help="Whether a worker runs beside it.")] = True,
) -> None:
    """Run the pages, the REST API and one worker."""
    from acclimate.app.commands import serve

    _refuse_windows()
    serve.run(host, port, with_worker=worker)


@cli.command()
def worker(
    gpu: Annotated[int | None, typer.Option(min=0, help="Its GPU's number. Default: the first, if any.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Start none; fail unless one runs on this machine.")] = False,
) -> None:
    """Run one more worker."""
    from acclimate.app.settings import load_settings
    from acclimate.tasks.jobs import roster
    from acclimate.tasks.worker.worker import work

    _refuse_windows()
    if check:
        return roster.check_this_machine(load_settings().workspace())
    if gpu is not None:
        os.environ |= {"CUDA_DEVICE_ORDER": "PCI_BUS_ID", "CUDA_VISIBLE_DEVICES": str(gpu)}  # nvidia-smi's numbers
    work(load_settings().workspace(), needs_gpu=gpu is not None)


@cli.command()
def check_storage() -> None:
    """Check every stored file against its hash, and name the damaged ones."""
    from acclimate.app.commands import storage

    storage.check_storage()


@cli.command()
def backup(out: Annotated[Path, typer.Argument(metavar="FOLDER", help="A new folder.")]) -> None:
    """Copy the server's database and files, also while it runs."""
    from acclimate.app.commands import storage

    storage.backup(out)


@cli.command()
def live(
    model: Annotated[str, typer.Argument(help="The name or the id of a model of the app on this machine.")],
    number: Annotated[int | None, typer.Argument(metavar="[VERSION]", help="The number of the one to go live.")] = None,
    back: Annotated[bool, typer.Option("--back", help="Go back to the version that was live before.")] = False,
    override: Annotated[bool, typer.Option("--override", help="Go live even if it is measurably worse.")] = False,
) -> None:
    """Show or change the version that model servers follow."""
    from acclimate.app.commands import live

    if back and number is not None:
        raise typer.BadParameter("Give a version or --back, but not both.", param_hint="--back")
    live.run(model, number, back=back, override=override)


@cli.command()
def adapt(
    context: typer.Context,
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="[SOURCE] TARGET", help="Labelled images, then unlabelled ones: folders or archives."),
    ],
    out: Out,
    classes: Annotated[str | None, typer.Option(help="With no SOURCE, the names of the classes: good,crack.")] = None,
    quality: Annotated[str | None, option("quick, standard (the default) or thorough (for a GPU).")] = None,
    method: Annotated[str | None, option(f"One of: {', '.join(method_summaries())}.")] = None,
    backbone: Annotated[str | None, option("A timm model, a hub repository or a checkpoint's folder.")] = None,
    architecture: Annotated[str | None, option("If --backbone is a state dict's file, its model in timm.")] = None,
    mean: Annotated[str | None, option("The mean that the state dict was trained with: 0.5,0.5,0.5.")] = None,
    std: Annotated[str | None, option("Likewise, its standard deviation.")] = None,
    student: Annotated[str | None, option("Another backbone to train on the job's labels, and export.")] = None,
    depth: Annotated[str | None, option("What trains: frozen, top or full.")] = None,
    recipe: Annotated[str | None, option("The optimiser, schedule and augmentation.")] = None,
    steps: Annotated[int | None, option("Adaptation steps; the other stages scale with it.")] = None,
    batch_size: Annotated[int | None, option("Images from each domain in a step.")] = None,
    image_size: Annotated[int | None, option("The side, in pixels, that images are squeezed to.")] = None,
    seed: Annotated[int | None, option("The same seed and images give the same result.")] = None,
    device: Annotated[str | None, option("auto, cpu or cuda.")] = None,
    class_shares: Annotated[str | None, option("The target's, if you know any: good=0.95,crack=0.03.")] = None,
    whole_source: Annotated[
        bool | None, typer.Option("--whole-source", help="Read even a large source whole.", rich_help_panel=SETTINGS)
    ] = None,
    config: Annotated[Path | None, file("Settings in JSON, TOML or YAML. Flags win over it.", SETTINGS)] = None,
    target_labels: TargetLabels = None,
    eval_labels: EvalLabels = None,
    baseline: Annotated[
        Path | None, file("Your present model: an ONNX file, or a table of its labels.", LABELS)
    ] = None,
    learn_from_baseline: Annotated[
        bool | None, typer.Option("--learn-from-baseline", help="Learn its labels too.", rich_help_panel=LABELS)
    ] = None,
    target_labels_columns: Columns = None,
    eval_labels_columns: Columns = None,
    baseline_columns: Columns = None,
    source_labels: Annotated[Path | None, file("A table of the source's images and classes.", READING)] = None,
    table: Annotated[str | None, option("The table to use, of those among the source's files.", READING)] = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    exact_names: Annotated[
        bool, typer.Option("--exact-names", help="Merge and drop no class's name.", rich_help_panel=READING)
    ] = False,
    classes_in_names: Annotated[
        bool, typer.Option("--classes-in-names", help="As in cat.12.jpg.", rich_help_panel=READING)
    ] = False,
    class_level: Annotated[int | None, option("The level of folders that names the classes.", READING)] = None,
    site_level: Annotated[int | None, option("The level of the target's folders that names sites.", READING)] = None,
    split: Annotated[list[str] | None, option("A folder above the classes to keep. Repeatable.", READING)] = None,
    bands: Annotated[str | None, option("Of over three, those for red, green and blue: 4,3,2.", READING)] = None,
    pages: Annotated[str | None, option("Of a TIFF stack: all (the default), middle or first.", READING)] = None,
    encoding: Encoding = None,
    min_accuracy: MinAccuracy = None,
    min_recall: MinRecall = None,
    as_json: Json = False,
) -> None:
    """Adapt a model to the target's images, with no server."""
    from acclimate.app.commands.ending import print_result
    from acclimate.app.local import results

    if len(folders) != 2 and not (len(folders) == 1 and (classes or baseline or target_labels)):
        raise typer.BadParameter("Give a source and a target, or only a target with --classes.", param_hint="TARGET")
    own, source = ("folders", "min_accuracy", "min_recall", "as_json"), folders[0] if folders[1:] else None
    result = results.adapt(
        source, folders[-1], **{name: value for name, value in context.params.items() if name not in own}
    )
    print_result(result, as_json, min_accuracy, min_recall)


def _skip_the_last_search() -> None:
    if "triton" not in sys.modules:  # which would print a page of "leaked" objects
        gc.freeze()


def main() -> None:
    # Gradio and torch make a million lasting objects. Searching them for garbage, on import and at exit, takes seconds.
    gc.set_threshold(10_000)
    atexit.register(_skip_the_last_search)
    try:
        cli()
    except Exception as error:
        from acclimate.app.local.terminal import with_flags
        from acclimate.tasks.errors import explain

        problem = explain(error, with_path=True)
        if problem.code == "internal_error":
            raise
        typer.echo(f"Error: {with_flags(problem.message)}", err=True)
        raise SystemExit(1) from None
