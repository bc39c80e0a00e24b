"""The papers' own recipes, each on one shift, with the target's accuracy along the way.

python -m benchmarks.recipes train DATA OUT utep-paper dann
python -m benchmarks.recipes draw OUT curves.svg
"""

import json
import tempfile
import time
from itertools import accumulate
from pathlib import Path
from typing import Annotated

import torch
import typer
from matplotlib import rc_context
from matplotlib.figure import Figure
from pydantic import BaseModel

from acclimate.core.contract.config import JobConfig
from acclimate.core.encoders.devices import device_name
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from acclimate.core.features.modes import evaluating
from acclimate.core.features.rows import Rows
from acclimate.core.training.loop import Step
from benchmarks.cases import Case
from benchmarks.training import views_of

SHIFTS = {"utep-paper": Case("office31", "amazon", "webcam"), "seebs-paper": Case("pacs", "photo", "cartoon")}

commands = typer.Typer(help=__doc__)


class Point(BaseModel):
    """The model at the end of an epoch."""

    stage: str
    step: int
    seconds: float
    accuracy: float
    terms: dict[str, float]
    """The epoch's mean losses, and the shares of images that were selected."""


class Curve(BaseModel):
    """One training. Its last point is its result."""

    config: JobConfig
    device: str
    points: list[Point] = []


def _accuracy(step: Step, truth: torch.Tensor) -> float:
    with evaluating(step.method):
        labels = step.method.head(step.views.embed(step.method.task.target)).argmax(1)
    return int((labels.cpu() == truth).sum()) / len(truth)


@commands.command()
def train(
    data: Annotated[Path, typer.Argument(help="Holds office31 and pacs.")],
    out: Annotated[Path, typer.Argument(help="The folder that gets RECIPE-METHOD.json.")],
    recipe: Annotated[str, typer.Argument(help=" or ".join(SHIFTS))],
    method: str,
    config: Annotated[str, typer.Option(help="Further settings, as JSON.")] = "{}",
    points: Annotated[int, typer.Option(help="About how many the curve has. Each costs a pass over the target.")] = 20,
) -> None:
    """Train one method. The target's labels only score it."""
    settings = JobConfig(recipe=recipe, method=method, **json.loads(config))
    job, names = SHIFTS[recipe].job(data, settings)
    rows = Rows.of(job)
    truth = torch.tensor([rows.classes.index(names[image.path]) for image in rows.target])
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        views = views_of(job, Path(cache))
        curve, start = Curve(config=settings, device=device_name(views.device)), time.perf_counter()

        def score(step: Step) -> None:
            if not (epoch := step.epoch):
                return
            ends = accumulate(stage.recipe.steps for stage in step.method.stages())
            if epoch.step in ends or step.progress * points >= len(curve.points) + 1:
                accuracy, seconds = _accuracy(step, truth), time.perf_counter() - start
                terms = epoch.losses | epoch.shares
                curve.points += [
                    Point(stage=epoch.stage, step=epoch.step, seconds=seconds, accuracy=accuracy, terms=terms)
                ]
                (out / f"{recipe}-{method}.json").write_text(curve.model_dump_json(), encoding="utf-8")
                print(f"{epoch.stage}, step {epoch.step}, {seconds:.0f} s: {accuracy:.1%}", flush=True)

        fit(chosen_candidate(settings), settings, rows, views, score)
    print(f"{method} with {recipe} on {curve.device} ends at {curve.points[-1].accuracy:.1%}")


@commands.command()
def draw(out: Annotated[Path, typer.Argument(help="The folder that train filled.")], picture: Path) -> None:
    """Draw each recipe's curves. A source stage ends with the source-only model. The MAE stage trains no head."""
    curves = [Curve.model_validate_json(file.read_bytes()) for file in sorted(out.glob("*-paper-*.json"))]
    figure = Figure(figsize=(9, 3.2), layout="constrained")
    for axes, (recipe, case) in zip(figure.subplots(1, len(SHIFTS)), SHIFTS.items(), strict=True):
        axes.set(title=f"{recipe}: {case.source} to {case.target}", xlabel="Step", ylabel="Target accuracy, %")
        axes.grid(alpha=0.3)
        axes.locator_params("x", nbins=5)
        for curve in (curve for curve in curves if curve.config.recipe == recipe):
            points = [point for point in curve.points if point.stage != "MAE"]
            steps, accuracies = [point.step for point in points], [100 * point.accuracy for point in points]
            axes.plot(steps, accuracies, label=f"{curve.config.method}: {accuracies[-1]:.1f}")
            if source := [100 * point.accuracy for point in points if point.stage == "source"]:
                axes.axhline(source[-1], color="grey", linestyle="--", label=f"source only: {source[-1]:.1f}")
            axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "curves"}):
        figure.savefig(picture, metadata={"Date": None})


if __name__ == "__main__":
    commands()
