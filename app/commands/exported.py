"""The commands that run an exported model. Each imports its own machinery, so that `--help` is instant."""

from pathlib import Path
from typing import Annotated

import typer

from acclimate.app.commands.parameters import (
    READING,
    Encoding,
    Images,
    Json,
    LabelColumn,
    MinAccuracy,
    MinRecall,
    ModelFile,
    PathColumn,
    Port,
    file,
    option,
)

commands = typer.Typer(rich_help_panel="With an exported model")
UPKEEP = "Keeping the model good"


@commands.command()
def predict(
    model: ModelFile,
    images: Annotated[Path, typer.Argument(help="A folder, an archive or one image.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The CSV file to write.")],
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Label images with an exported model."""
    from acclimate.app.commands import predict

    predict.run(model, images, out, encoding, as_json=as_json)


@commands.command()
def monitor(model: ModelFile, images: Images, encoding: Encoding = None, as_json: Json = False) -> None:
    """Test new images for drift from a model's target."""
    from acclimate.app.commands import predict

    predict.monitor(model, images, encoding, as_json=as_json)


@commands.command()
def explain(
    model: ModelFile,
    image: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="One image.")],
    out: Annotated[Path, typer.Option(dir_okay=False, help="The PNG file to write.")],
    class_name: Annotated[str | None, typer.Option("--class", help="Default: the image's label.")] = None,
) -> None:
    """Draw a heat map of the parts of an image that led to its label."""
    from acclimate.app.commands import predict

    predict.explain(model, image, out, class_name)


@commands.command()
def evaluate(
    model: ModelFile,
    folder: Annotated[Path, typer.Argument(help="A folder or archive of class folders.")],
    labels: Annotated[Path | None, file("A table of path and label, in place of class folders.", READING)] = None,
    path_column: PathColumn = None,
    label_column: LabelColumn = None,
    baseline: Annotated[Path | None, file("Another model to compare it with.", "Options")] = None,
    min_accuracy: MinAccuracy = None,
    min_recall: MinRecall = None,
    as_json: Json = False,
    encoding: Encoding = None,
) -> None:
    """Score an exported model on labelled images."""
    from acclimate.app.commands import evaluate
    from acclimate.app.commands.ending import gate
    from acclimate.core.data.tables.choice import TableChoice

    choice = TableChoice(path_column=path_column, label_column=label_column, encoding=encoding)
    found = evaluate.run(model, folder, labels, baseline, choice, as_json=as_json)
    gate(found.accuracy, found.recalls, found.goal_class, min_accuracy, min_recall)


@commands.command()
def serve_model(
    model: ModelFile,
    host: Annotated[str, typer.Option(help="On any but a loopback address, set a token.")] = "127.0.0.1",
    port: Port = 8000,
    name: Annotated[str, typer.Option(help="The model's name in the routes.")] = "model",
    token: Annotated[
        str | None, typer.Option(envvar="ACCLIMATE_MODEL_TOKEN", help="Clients must send it as a bearer token.")
    ] = None,
    max_bytes: Annotated[int, typer.Option(min=1, help="The largest request.")] = 64 * 2**20,
    max_images: Annotated[int, typer.Option(min=1, help="The most images in a request.")] = 256,
    app: Annotated[str | None, option("The address of `acclimate serve`.", UPKEEP)] = None,
    app_token: Annotated[
        str | None, typer.Option(envvar="ACCLIMATE_APP_TOKEN", help="The app's token.", rich_help_panel=UPKEEP)
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", help="Serve the app's live version.", rich_help_panel=UPKEEP)
    ] = False,
    queue: Annotated[
        bool, typer.Option("--queue", help="Store images for review, and send them to the app.", rich_help_panel=UPKEEP)
    ] = False,
    folder: Annotated[Path, option("Where the queue and the live version are kept.", UPKEEP)] = Path(
        "acclimate-serving"
    ),
    queue_bytes: Annotated[int, typer.Option(min=1, help="The most that waits.", rich_help_panel=UPKEEP)] = 2**30,
    queue_rate: Annotated[int, typer.Option(min=1, help="Images sent an hour.", rich_help_panel=UPKEEP)] = 600,
    queue_sample: Annotated[
        float, typer.Option(min=0, max=1, help="The share of all images kept at random.", rich_help_panel=UPKEEP)
    ] = 0.05,
) -> None:
    """Serve an exported model over HTTP."""
    from acclimate.app.commands import serve_model
    from acclimate.app.serving.service import ServiceOptions

    app_options = serve_model.AppOptions(app, app_token, follow, queue, folder, queue_bytes, queue_rate)
    serve_model.run(model, host, port, ServiceOptions(name, token, max_bytes, max_images, queue_sample), app_options)
