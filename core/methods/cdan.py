"""CDAN (Long et al., NeurIPS 2018): DANN whose discriminator also sees the predicted class."""

import torch
from torch import Tensor

from acclimate.core.methods.adversarial import Host, Pass, discriminator
from acclimate.core.training.method import certainty
from acclimate.core.training.task import Batch, Task

RANDOM_WIDTH = 1024


def outer_product(f: Tensor, g: Tensor) -> Tensor:
    """Return the flattened outer product g⊗f `[B, C·D]` of f `[B, D]` and g `[B, C]`."""
    return (g[:, :, None] * f[:, None, :]).flatten(1)


def random_product(f: Tensor, g: Tensor, r_f: Tensor, r_g: Tensor) -> Tensor:
    """Return (fR₁)⊙(gR₂)/√n, of shape `[B, n]`, where R₁ is `[D, n]` and R₂ is `[C, n]`."""
    product: Tensor = (f @ r_f) * (g @ r_g) / r_f.shape[1] ** 0.5
    return product


def entropy_weights(logits: Tensor) -> Tensor:
    """Return the weights 1 + e^−H(g) `[B]` for logits `[B, C]`, scaled to a mean of 1."""
    weights = certainty(logits)
    return weights / weights.mean()


class Cdan(Host):
    r_f: Tensor
    r_g: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.options = task.config.cdan
        inputs = task.feature_width * task.classes
        if self.options.randomised:
            inputs = RANDOM_WIDTH
            self.register_buffer("r_f", torch.randn(task.feature_width, inputs))
            self.register_buffer("r_g", torch.randn(task.classes, inputs))
        self.adversary: torch.nn.Sequential = discriminator(inputs, task.recipe.adversary_width)

    def domain_logit(self, features: Tensor, logits: Tensor) -> Tensor:
        return self.domain_logits(features, logits, 1)[0]

    def domain_logits(self, features: Tensor, logits: Tensor, draws: int) -> Tensor:
        """Return the domain logits `[draws, B]`. The wide first layer precedes all dropout, so the draws share it."""
        g = logits.detach().softmax(1)
        if self.options.randomised:
            joint = random_product(features, g, self.r_f, self.r_g)
        else:
            joint = outer_product(features, g)
        logit: Tensor = self.adversary[1:](self.adversary[0](joint).expand(draws, -1, -1))[..., 0]
        return logit

    def host_losses(self, batch: Batch, seen: Pass, weights: Tensor) -> dict[str, Tensor]:
        if self.options.entropy_weights:
            weights = weights * entropy_weights(seen.logits)
        return super().host_losses(batch, seen, weights)
