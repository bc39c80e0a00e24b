"""The one loop that trains every method at every depth."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from core.errors import AcclimateError
from core.job import Epoch
from core.methods.method import ADAPTATION, Method, Stage
from core.training.optimisers import optimiser_for
from core.training.task import Batch, Sampler
from core.training.views import Views


class Step(NamedTuple):
    progress: float
    """Through all stages, from 0 to 1."""
    epoch: Epoch | None
    """The epoch that this step ended."""
    method: Method
    views: Views


def train(name: str, method: Method, views: Views) -> Iterator[Step]:
    """Train `method` through its stages, yielding after every step. The last model is the result."""
    stages = method.stages()
    work, work_done = sum(stage.recipe.steps * stage.step_cost for stage in stages), 0
    steps_done = epochs_done = 0
    for stage in stages:
        losses, shares = _Means(), _Means()
        for ends_epoch in _run_stage(name, method, stage, views, losses, shares):
            steps_done, work_done, epoch = steps_done + 1, work_done + stage.step_cost, None
            if ends_epoch:
                means = {"losses": losses.take(), "shares": shares.take()}
                epoch = Epoch(candidate=name, stage=stage.name, epoch=epochs_done, step=steps_done, **means)
                epochs_done += 1
            yield Step(work_done / work, epoch, method, views)
    method.eval()
    views.eval()


def _run_stage(
    name: str, method: Method, stage: Stage, views: Views, losses: "_Means", shares: "_Means"
) -> Iterator[bool]:
    """Take each step, and yield whether it ended an epoch."""
    recipe, adapting = stage.recipe, stage.name == ADAPTATION
    method.train()
    views = views.for_stage(recipe)
    if adapting:
        method.before_adaptation(views)
    sampler = Sampler(method.task, recipe)
    optimiser = optimiser_for(recipe, [*method.parameters(), *views.decoder_parameters()], views.layers())
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, recipe.rate_share)
    epochs = min(recipe.epochs, recipe.steps)
    for epoch, (first, last) in enumerate(pairwise(recipe.steps * e // epochs for e in range(epochs + 1))):
        for step in range(first, last):
            for _ in range(recipe.passes):
                batch = Batch(*sampler.draw(method.unlabelled_weights()), step / recipe.steps, epoch / epochs)
                terms = stage.objective(batch, views)
                (_finite_sum(name, terms.losses, stage, step) / recipe.passes).backward()
                losses.add(terms.losses)
                shares.add(terms.shares)
            if adapting:
                method.after_backward(views)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            if adapting and step + 1 == last:
                method.after_epoch(views)
            yield step + 1 == last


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


class _Means:
    def __init__(self) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self._values[name].append(value.detach())

    def take(self) -> dict[str, float]:
        """The means of what was added since the last call."""
        means = {name: torch.stack(values).float().mean().item() for name, values in self._values.items()}
        self._values.clear()
        return means
