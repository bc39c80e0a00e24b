"""The one loop that trains every method at every depth."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from acclimate.core.contract.job import Epoch
from acclimate.core.errors import AcclimateError
from acclimate.core.features.views import Views
from acclimate.core.training.checkpoints import Checkpoints
from acclimate.core.training.history import History
from acclimate.core.training.method import ADAPTATION, Method, Stage
from acclimate.core.training.optimisers import optimiser_for
from acclimate.core.training.task import Batch, Sampler


class Step(NamedTuple):
    progress: float
    """Through all stages, from 0 to 1."""
    epoch: Epoch | None
    """The epoch that this step ended."""
    method: Method
    views: Views


def train(
    name: str, method: Method, views: Views, checkpoints: Checkpoints | None = None, saved_as: str = ""
) -> Iterator[Step]:
    """Train `method` through its stages, yielding after every step. The last model is the result.

    Going on from the checkpoint `saved_as`, it first yields the epochs that are already over.
    """
    checkpoints, history, stages = checkpoints or Checkpoints(), History(method, views), method.stages()
    if restored := checkpoints.load(saved_as):
        history.load_state_dict(restored)
        yield from (Step(_progress(stages, epoch.step), epoch, method, views) for epoch in list(history.epochs))
    steps_at_start, steps_before = history.steps, 0
    for stage in stages:
        first, steps_before = history.steps - steps_before, steps_before + stage.recipe.steps
        if first >= stage.recipe.steps and stage is not stages[-1]:
            continue
        method.train()
        stage_views = stage.recipe.views(views)
        if not first and stage.name == ADAPTATION:
            method.before_adaptation(stage_views)
        optimiser = optimiser_for(stage.recipe, method, stage_views)
        if restored and 0 < first < stage.recipe.steps:
            optimiser.load_state_dict(restored["optimiser"])
        for epoch in _take_steps(name, method, stage, stage_views, optimiser, history, first):
            yield Step(_progress(stages, history.steps), epoch, method, views)
            if checkpoints.is_due:
                checkpoints.save(saved_as, history.state_dict() | {"optimiser": optimiser.state_dict()})
    if history.steps > steps_at_start:
        checkpoints.save(saved_as, history.state_dict())
    method.eval()
    views.eval()


def _take_steps(
    name: str,
    method: Method,
    stage: Stage,
    views: Views,
    optimiser: torch.optim.Optimizer,
    history: History,
    first: int,
) -> Iterator[Epoch | None]:
    """Take the stage's steps from `first` on. After each, yield the epoch that it ended."""
    recipe, adapting = stage.recipe, stage.name == ADAPTATION
    sampler, epochs = Sampler(method.task, recipe), min(recipe.epochs, recipe.steps)
    for epoch in range(epochs):
        last = recipe.steps * (epoch + 1) // epochs
        for step in range(max(first, recipe.steps * epoch // epochs), last):
            for _ in range(recipe.passes):
                batch = Batch(*sampler.draw(method.unlabelled_weights()), step / recipe.steps, epoch / epochs)
                terms = stage.objective(batch, views)
                (_finite_sum(name, terms.losses, stage, step) / recipe.passes).backward()
                history.add(terms)
            if adapting:
                method.after_backward(views)
            for group in optimiser.param_groups:
                group["lr"] = group["full_rate"] * recipe.rate_share(step)
            optimiser.step()
            optimiser.zero_grad()
            history.steps += 1
            if adapting and step + 1 == last:
                method.after_epoch(views)
            yield history.end_epoch(name, stage.name) if step + 1 == last else None


def _progress(stages: list[Stage], steps: int) -> float:
    done = 0
    for stage in stages:
        done += min(steps, stage.recipe.steps) * stage.step_cost
        steps = max(0, steps - stage.recipe.steps)
    return done / sum(stage.recipe.steps * stage.step_cost for stage in stages)


def _finite_sum(name: str, losses: dict[str, Tensor], stage: Stage, step: int) -> Tensor:
    total = torch.stack(list(losses.values())).sum()
    if not total.isfinite():
        terms = ", ".join(term for term, loss in losses.items() if not loss.isfinite()) or "total"
        raise AcclimateError(
            "non_finite_loss",
            f"Training {name} stopped before step {step + 1} of its {stage.name} stage: the {terms} loss is not a "
            "finite number. Try depth frozen, another seed or another method.",
        )
    return total
