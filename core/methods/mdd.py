"""Margin disparity discrepancy (Zhang et al., ICML 2019): the adversary is a second classifier."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.dropout import Dropout
from acclimate.core.methods.adversarial import Host
from acclimate.core.training.head import Head, bottleneck, hidden_classifier
from acclimate.core.training.method import masked_mean
from acclimate.core.training.task import Batch, Task

MARGIN = 4
REVERSAL = 0.1


def agreement_logit(auxiliary: Tensor, logits: Tensor) -> Tensor:
    """Return the logit `[B]` of d, the auxiliary head's probability for the main head's class. Inputs are `[B, C]`."""
    chosen = logits.argmax(1, keepdim=True)
    return auxiliary.gather(1, chosen)[:, 0] - auxiliary.scatter(1, chosen, -torch.inf).logsumexp(1)


def margin_disparity(logit: Tensor, is_source: Tensor, weights: Tensor) -> Tensor:
    """Return L_d = −4⟨w ln d⟩_s − ⟨w ln min(1, 1 − d + 1e-6)⟩_t from the logits of d. All arguments are `[B]`."""
    source, target = functional.logsigmoid(logit), ((-logit).sigmoid() + 1e-6).clamp(max=1).log()
    return -MARGIN * masked_mean(weights * source, is_source) - masked_mean(weights * target, ~is_source)


def _initialised(layers: nn.Sequential, deviation: float, bias: float) -> nn.Sequential:
    for layer in layers:
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=deviation)
            nn.init.constant_(layer.bias, bias)
    return layers


class Mdd(Host):
    def __init__(self, task: Task) -> None:
        main, auxiliary = (_initialised(hidden_classifier(task, task.feature_width), 0.01, 0) for _ in range(2))
        super().__init__(
            task, Head(task.read_width, _initialised(bottleneck(task), 0.005, 0.1).append(Dropout(0.5)), main)
        )
        self.adversary = auxiliary

    def domain_logit(self, features: Tensor, logits: Tensor) -> Tensor:
        return agreement_logit(self.adversary(features), logits)

    def domain_loss(self, logit: Tensor, is_source: Tensor, weights: Tensor) -> Tensor:
        return margin_disparity(logit, is_source, weights)

    def reversal(self, batch: Batch) -> float:
        return REVERSAL * super().reversal(batch)
