"""What adversarial methods share, and all that a plug-in such as UTEP may know about its host."""

import math
from abc import abstractmethod
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.dropout import Dropout
from acclimate.core.features.views import Views
from acclimate.core.training.method import Method, Terms, masked_mean
from acclimate.core.training.task import Batch


class Pass(NamedTuple):
    """Hold the result of one forward pass over a batch's labelled rows, and then its unlabelled rows."""

    rows: Tensor
    is_source: Tensor
    features: Tensor
    logits: Tensor


class Host(Method):
    adversary: nn.Module

    @abstractmethod
    def domain_logit(self, features: Tensor, logits: Tensor) -> Tensor:
        """Return the logit `[B]` of d = P(source), with no gradient reversal. Each call draws fresh dropout masks."""

    def domain_logits(self, features: Tensor, logits: Tensor, draws: int) -> Tensor:
        """Return `domain_logit` under `draws` sets of dropout masks, of shape `[draws, B]`."""
        return self.domain_logit(features.repeat(draws, 1), logits.repeat(draws, 1)).view(draws, -1)

    def domain_loss(self, logit: Tensor, is_source: Tensor, weights: Tensor) -> Tensor:
        return domain_cross_entropy(logit, is_source, weights)

    def forward_pass(self, rows: Tensor, views: Views) -> Pass:
        features = self.head.features(views.augmented(rows))
        return Pass(rows, self.task.is_source(rows), features, self.head.classify(features))

    def host_losses(self, batch: Batch, seen: Pass, weights: Tensor) -> dict[str, Tensor]:
        """Return all of the host's losses, with each row's domain loss scaled by `weights` `[B]`."""
        features = reverse_gradient(seen.features, self.reversal(batch))
        return {
            "classification": self.cross_entropy(seen.logits[: len(batch.labels)], batch.labels),
            "domain": self.domain_loss(self.domain_logit(features, seen.logits), seen.is_source, weights),
        }

    def reversal(self, batch: Batch) -> float:
        return math.tanh(self.task.recipe.reversal_speed * batch.progress)

    def adapt(self, batch: Batch, views: Views) -> Terms:
        seen = self.forward_pass(torch.cat([batch.labelled, batch.unlabelled]), views)
        return Terms(self.host_losses(batch, seen, torch.ones_like(seen.logits[:, 0])))


def reverse_gradient(features: Tensor, coefficient: float) -> Tensor:
    """Return `features` unchanged, but multiply their gradient by −coefficient."""
    return features.detach() - coefficient * (features - features.detach())


def domain_cross_entropy(logit: Tensor, is_source: Tensor, weights: Tensor) -> Tensor:
    """Return L_d = −½(⟨w ln d⟩_s + ⟨w ln(1−d)⟩_t) from the logits of d. All arguments are `[B]`."""
    losses = weights * functional.binary_cross_entropy_with_logits(logit, is_source.float(), reduction="none")
    return (masked_mean(losses, is_source) + masked_mean(losses, ~is_source)) / 2


def discriminator(inputs: int, hidden: int, outputs: int = 1) -> nn.Sequential:
    """Build a discriminator with two hidden ReLU layers, each with dropout 0.5."""
    return nn.Sequential(
        *(nn.Linear(inputs, hidden), nn.ReLU(), Dropout(0.5)),
        *(nn.Linear(hidden, hidden), nn.ReLU(), Dropout(0.5)),
        nn.Linear(hidden, outputs),
    )
