"""The one loop that trains every method at every depth."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from core.errors import AcclimateError
from core.job import Epoch
from core.methods.method import Method
from core.training.task import Batch, Sampler
from core.training.views import Views


class Step(NamedTuple):
    progress: float
    """Through all stages, from 0 to 1."""
    epoch: Epoch | None
    """The epoch that this step ended."""


def train(name: str, method: Method, views: Views) -> Iterator[Step]:
    """Train `method` through its stages, yielding after every step. The last model is the result."""
    stages = method.stages()
    total = sum(stage.steps for stage in stages)
    sampler = Sampler(method.task)
    steps_done = epochs_done = 0
    method.train()
    views.train()
    for stage in stages:
        method.before_stage(stage, views)
        optimiser = _optimiser(method, views)
        schedule = _schedule(optimiser, method.task.recipe.rate_decay, stage.steps)
        epochs = min(stage.epochs, stage.steps)
        for epoch, (first, last) in enumerate(pairwise(stage.steps * e // epochs for e in range(epochs + 1))):
            losses, shares = _Means(), _Means()
            for step in range(first, last):
                batch = Batch(*sampler.draw(method.unlabelled_weights()), step / stage.steps, epoch / epochs)
                terms = stage.objective(batch, views)
                optimiser.zero_grad()
                _finite_sum(name, terms.losses, steps_done).backward()
                method.after_backward()
                optimiser.step()
                schedule.step()
                losses.add(terms.losses)
                shares.add(terms.shares)
                steps_done += 1
                if step + 1 < last:
                    yield Step(steps_done / total, None)
            method.after_epoch(views)
            means = {"losses": losses.means(), "shares": shares.means()}
            yield Step(
                steps_done / total, Epoch(candidate=name, stage=stage.name, epoch=epochs_done, step=steps_done, **means)
            )
            epochs_done += 1
    method.eval()
    views.eval()


def _finite_sum(name: str, losses: dict[str, Tensor], step: int) -> Tensor:
    total = torch.stack(list(losses.values())).sum()
    if not total.isfinite():
        terms = ", ".join(term for term, loss in losses.items() if not loss.isfinite()) or "total"
        raise AcclimateError(
            "non_finite_loss",
            f"Training {name} stopped before step {step + 1}: the {terms} loss is not a finite number. "
            "Try depth frozen, another seed or another method.",
        )
    return total


def _optimiser(method: Method, views: Views) -> torch.optim.Optimizer:
    recipe = method.task.recipe
    backbone = [parameter for parameter in views.parameters() if parameter.requires_grad]
    groups = [{"params": list(method.parameters())}, {"params": backbone, "lr": recipe.rate * recipe.backbone_rate}]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, recipe.rate, momentum=0.9, weight_decay=recipe.weight_decay, nesterov=True)
    return torch.optim.AdamW(groups, recipe.rate, weight_decay=recipe.weight_decay, fused=True)


def _schedule(optimiser: torch.optim.Optimizer, decay: float, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    return torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: (1 + decay * step / steps) ** -0.75)


class _Means:
    def __init__(self) -> None:
        self._values: dict[str, list[Tensor]] = defaultdict(list)

    def add(self, values: dict[str, Tensor]) -> None:
        for name, value in values.items():
            self._values[name].append(value.detach())

    def means(self) -> dict[str, float]:
        return {name: torch.stack(values).float().mean().item() for name, values in self._values.items()}
