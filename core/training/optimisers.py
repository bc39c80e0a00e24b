"""A recipe's optimiser, with each layer's rate and weight decay."""

from typing import Any

import torch
from torch import nn

from core.training.recipes import Recipe


def optimiser_for(recipe: Recipe, new: list[nn.Parameter], layers: list[list[nn.Parameter]]) -> torch.optim.Optimizer:
    """`new` parameters have the whole rate. `layers` are the backbone's, from input to output.

    Before each step, the loop sets a group's rate to a share of its `full_rate`.
    """
    groups = _groups(recipe, new, 1)
    for height, layer in enumerate(reversed(layers), start=1):
        groups += _groups(recipe, layer, recipe.backbone_rate * recipe.layer_decay**height)
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=0.9, nesterov=recipe.nesterov, fused=True)
    return torch.optim.AdamW(groups, betas=(0.9, recipe.beta2), fused=True)


def _groups(recipe: Recipe, parameters: list[nn.Parameter], share: float) -> list[dict[str, Any]]:
    by_decay: dict[float, list[nn.Parameter]] = {}
    for parameter in parameters:
        decays = recipe.decays_biases or parameter.squeeze().ndim > 1
        by_decay.setdefault(recipe.weight_decay * decays, []).append(parameter)
    rate = share * recipe.rate
    return [{"params": group, "full_rate": rate, "weight_decay": decay} for decay, group in by_decay.items()]
