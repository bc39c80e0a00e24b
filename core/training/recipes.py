"""The numbers behind a training run: head, optimiser, schedule and augmentation."""

from dataclasses import dataclass, replace
from typing import Literal

from core.config import JobConfig
from core.methods.registry import Family


@dataclass(frozen=True)
class Recipe:
    steps: int
    """Of the adaptation stage."""
    batch_size: int
    """From each domain."""
    optimiser: Literal["sgd", "adamw"]
    rate: float
    weight_decay: float
    source_stage: float = 0.0
    """The length of a source-only stage before adaptation, as a share of `steps`."""
    epochs: int = 20
    """Of the adaptation stage, however few its steps."""
    rate_decay: float = 0.0
    """The rate at progress p is rate·(1 + rate_decay·p)^−0.75."""
    backbone_rate: float = 0.0
    """As a share of `rate`."""
    label_smoothing: float = 0.0
    bottleneck: int = 256
    batch_norm: bool = False
    adversary_width: int = 256
    reversal_speed: float = 5.0
    """The reversal coefficient at progress p is tanh(reversal_speed·p)."""


_FROZEN: dict[Family, Recipe] = {
    "adversarial": Recipe(1000, 32, "sgd", rate=0.01, weight_decay=1e-3, rate_decay=10, batch_norm=True),
    "self-training": Recipe(700, 64, "adamw", rate=1e-3, weight_decay=0.01, source_stage=3 / 7, label_smoothing=0.1),
}


def recipe_for(config: JobConfig, family: Family) -> Recipe:
    recipe = _FROZEN[family]
    if config.depth != "frozen":
        recipe = replace(recipe, batch_size=32, backbone_rate=0.01)
    return replace(recipe, steps=config.steps or recipe.steps, batch_size=config.batch_size or recipe.batch_size)


def distillation_recipe(config: JobConfig) -> Recipe:
    return replace(recipe_for(config, "self-training"), source_stage=0, label_smoothing=0, rate_decay=20)
