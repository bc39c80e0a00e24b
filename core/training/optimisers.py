"""A recipe's optimiser, with each layer's rate and weight decay."""

from types import SimpleNamespace
from typing import Any

import torch
from timm.optim._param_groups import param_groups_layer_decay, param_groups_weight_decay
from torch import nn

from acclimate.core.features.views import LiveViews, Views
from acclimate.core.training.method import Method
from acclimate.core.training.recipes import Recipe


def optimiser_for(recipe: Recipe, method: Method, views: Views) -> torch.optim.Optimizer:
    """Build the recipe's optimiser. Before each step, the loop sets a group's rate to a share of its `full_rate`."""
    head = set(method.head.parameters())
    others = [parameter for parameter in method.parameters() if parameter not in head]
    parts = [(method.head, recipe.head_rate), (nn.ParameterList(others), 1)]
    if isinstance(views, LiveViews):
        parts += [(views.encoder.network, recipe.encoder_rate * recipe.layer_decay), (views.decoder or nn.Module(), 1)]
    groups = [
        group | {"full_rate": share * group.get("lr_scale", 1) * recipe.rate}
        for part, share in parts
        for group in _groups(recipe, part)
    ]
    if recipe.optimiser == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum, nesterov=recipe.nesterov, fused=True)
    return torch.optim.AdamW(groups, betas=(recipe.momentum, recipe.beta2), fused=True)


def _groups(recipe: Recipe, part: Any) -> list[dict[str, Any]]:
    spared = [name for name, each in part.named_parameters() if each.squeeze().ndim <= 1 and not recipe.decays_biases]
    options: dict[str, Any] = {"no_weight_decay_list": spared, "weight_decay_exclude_1d": False}
    if not hasattr(part, "group_matcher"):
        return list(param_groups_weight_decay(part, recipe.weight_decay, **options))
    # timm would step down at each of a ConvNet's blocks. The recipes' numbers are for its stages.
    by_stage: Any = SimpleNamespace(
        named_parameters=part.named_parameters, group_matcher=lambda coarse: part.group_matcher(True)
    )
    return list(param_groups_layer_decay(by_stage, recipe.weight_decay, layer_decay=recipe.layer_decay, **options))
