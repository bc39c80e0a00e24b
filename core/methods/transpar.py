"""TransPar (Han et al., IEEE TIP 2022): an update rule for DANN or MDD that trains only the transferable weights."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from acclimate.core.features.discrepancy import a_distance
from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import Views
from acclimate.core.methods.adversarial import Host, Pass
from acclimate.core.methods.dann import Dann
from acclimate.core.methods.mdd import Mdd
from acclimate.core.training.method import entropy
from acclimate.core.training.task import Batch, Task

MOST_MEASURED = 500
"""Images from each domain behind the A-distance."""


def transferable_share(distance: float) -> Tensor:
    """Return the share of the weights that are transferable, ρ = σ(d_A/2)², from the A-distance."""
    return torch.tensor(distance / 2).sigmoid().square()


@torch.no_grad()
def keep_gradients(module: nn.Module, share: float) -> None:
    """Zero the gradients of all but the `share` of `module`'s weights that have the largest |θ·∂L/∂θ|."""
    layers = [layer for layer in module.modules() if isinstance(layer, nn.Linear | nn.Conv2d)]
    pairs = [(layer.weight, layer.weight.grad) for layer in layers if layer.weight.grad is not None]
    scores = [(weight * gradient).abs() for weight, gradient in pairs]
    if dropped := round((1 - share) * sum(score.numel() for score in scores)):
        threshold = torch.cat([score.flatten() for score in scores]).kthvalue(dropped).values
        for (_, gradient), score in zip(pairs, scores, strict=True):
            gradient.mul_(score > threshold)


class TransPar(Host):
    """Add TransPar's update rule to a host. This class must come before the host among a class's bases."""

    rho: Tensor
    entropy_weight: float

    def __init__(self, task: Task) -> None:
        super().__init__(replace(task, recipe=replace(task.recipe, nesterov=False)))
        self.register_buffer("rho", torch.tensor(1.0))

    def before_adaptation(self, views: Views) -> None:
        with evaluating(self, views):
            source, target = (
                torch.cat([self.head.features(views.clean(rows)) for rows in _sample(domain).split(views.chunk)])
                for domain in (self.task.source, self.task.target)
            )
        self.rho.copy_(transferable_share(a_distance(source.cpu().numpy(), target.cpu().numpy()) or 0))

    def host_losses(self, batch: Batch, seen: Pass, weights: Tensor) -> dict[str, Tensor]:
        target_entropy = entropy(seen.logits[len(batch.labels) :]).mean()
        return super().host_losses(batch, seen, weights) | {"entropy": self.entropy_weight * target_entropy}

    def after_backward(self, views: Views) -> None:
        for module in (views, self.head.bottleneck, self.head.classifier):
            keep_gradients(module, self.rho.item())
        keep_gradients(self.adversary, 1 - self.rho.item())


class TransParDann(TransPar, Dann):
    entropy_weight = 0.1


class TransParMdd(TransPar, Mdd):
    entropy_weight = 0.01


def transpar(task: Task) -> TransPar:
    return TransParDann(task) if task.config.transpar.host == "dann" else TransParMdd(task)


def _sample(rows: Tensor) -> Tensor:
    return rows[torch.randperm(len(rows))[:MOST_MEASURED]]
