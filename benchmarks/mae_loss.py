"""The MAE loss before and after a short MAE stage: `python -m benchmarks.mae_loss SOURCE TARGET`.

A small batch's loss varies more than a few steps change it, so both are taken on the same images, views and masks.
"""

import tempfile
from itertools import islice
from pathlib import Path
from statistics import fmean

import torch
import typer

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.ensemble.candidates import build_method, chosen_candidate
from acclimate.core.features.modes import evaluating
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import Views
from acclimate.core.training.loop import train
from acclimate.core.training.task import Task
from benchmarks.training import views_of

IMAGES = 96


def fixed_losses(task: Task, views: Views) -> dict[str, float]:
    """On the first images of each domain. It leaves training's random state as it was."""
    views = task.recipe.for_mae().views(views)
    with torch.random.fork_rng(), evaluating(views):
        torch.manual_seed(1)
        return {
            name: fmean(views.reconstruction_loss(chunk).item() for chunk in rows[:IMAGES].split(8))
            for name, rows in (("source", task.source), ("target", task.target))
        }


def main(source: Path, target: Path, steps: int = 12, batch_size: int = 8) -> None:
    config = JobConfig(recipe="seebs-paper", steps=steps, batch_size=batch_size)
    with tempfile.TemporaryDirectory() as folder:
        job = Job(label_source(scan([source], Path(folder)))[0], scan([target], Path(folder)), config)
        views = views_of(job, Path(folder))
        method = build_method(chosen_candidate(config), config, Rows.of(job), views)
        task, training = method.task, train(config.method, method, views)
        print(f"Before: {fixed_losses(task, views)}", flush=True)
        taken = sum(1 for _ in islice(training, task.recipe.for_mae().steps))
        print(f"After {taken} steps: {fixed_losses(task, views)}")


if __name__ == "__main__":
    typer.run(main)
