"""The numbers behind a training run: head, optimiser, schedule and augmentation."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from acclimate.core.contract.config import SELF_TRAINING_STEPS, JobConfig
from acclimate.core.contract.methods import Family
from acclimate.core.features.augmentation import Augmentation
from acclimate.core.features.views import Views

STEPS_FOR_BATCH_STATISTICS = 2000
"""A shorter stage keeps the backbone's BatchNorm statistics. New ones spoil its features for a long time."""


@dataclass(frozen=True)
class Recipe:
    """A recipe describes the adaptation stage. The stages before it are derived from it."""

    steps: int
    batch_size: int
    """From each domain."""
    optimiser: Literal["sgd", "adamw"]
    rate: float
    weight_decay: float
    epochs: int = 20
    """However few the steps. UTEP's μ is 0 throughout the first, and each costs it a pass over all images."""
    images_per_pass: int = 64
    """From each domain. A larger batch accumulates its gradient over several passes."""

    mae_stage: float = 0.0
    """The length of in-domain MAE pretraining, as a share of `steps`."""
    probe_stage: float = 0.0
    """The same for a stage that fits the head to the source before the encoder may move."""
    source_stage: float = 0.0
    """The same for a source-only stage."""
    earlier_batches: int = 1
    """How many times larger the batches of the MAE and the source stage are."""

    warm_up: float = 0.0
    """The share of the steps over which the rate rises from 0."""
    rate_decay: float = 0.0
    """The rate at progress p is rate·(1 + rate_decay·p)^−0.75."""
    cosine: bool = False
    """Whether the rate also falls to 0 along half a cosine."""
    encoder_rate: float = 0.0
    """As a share of `rate`."""
    head_rate: float = 1.0
    """The same for the head. An adversary and whatever else is new have all of it."""
    layer_decay: float = 1.0
    """Each of the encoder's layers has this share of the rate of the one after it."""
    decays_biases: bool = True
    """Whether weight decay reaches biases, norms and the class token."""
    momentum: float = 0.9
    """SGD's, or AdamW's β₁."""
    nesterov: bool = True
    beta2: float = 0.999

    augmentation: Augmentation = "mild"
    balanced: bool = True
    """Whether every source class is drawn equally often."""
    label_smoothing: float = 0.0
    drop_path: float = 0.0

    bottleneck: int = 256
    """Its width, or 0 for none."""
    batch_norm: bool = False
    patch_mean: bool = False
    """Whether the head reads the mean of the patch tokens, and not the class token."""
    adversary_width: int = 256
    reversal_speed: float = 5.0
    """The reversal coefficient at progress p is tanh(reversal_speed·p)."""

    @property
    def passes(self) -> int:
        return math.ceil(self.batch_size / self.images_per_pass)

    def rate_share(self, step: int) -> float:
        """Return the learning rate at `step`, counted from 0, as a share of `rate`."""
        warm = min(1.0, (step + 1) / max(1.0, self.warm_up * self.steps))
        cosine = (1 + math.cos(math.pi * step / self.steps)) / 2 if self.cosine else 1.0
        return warm * cosine * float((1 + self.rate_decay * step / self.steps) ** -0.75)

    def views(self, views: Views) -> Views:
        """Return the views that a stage with this recipe trains on."""
        return views.for_stage(
            self.augmentation,
            trains_encoder=self.encoder_rate > 0,
            drop_path=self.drop_path > 0,
            batch_statistics=self.steps >= STEPS_FOR_BATCH_STATISTICS,
        )

    def for_source(self) -> "Recipe":
        stage = self._shortened(self.source_stage, self.earlier_batches)
        return replace(stage, warm_up=0.05) if self.warm_up else stage

    def for_probe(self) -> "Recipe":
        stage = self._shortened(self.probe_stage)
        steady = replace(stage, warm_up=0, cosine=False, momentum=0.9)
        return replace(steady, epochs=1, batch_size=64, encoder_rate=0, head_rate=1)

    def for_mae(self) -> "Recipe":
        """Return the MAE stage's recipe.

        The paper's rate is for batches of 1,024. On a few images it would undo the checkpoint, so it scales.
        """
        stage = self._shortened(self.mae_stage, self.earlier_batches)
        return replace(
            stage,
            rate=4e-4 * math.sqrt(stage.batch_size / 1024),
            warm_up=0.05,
            cosine=True,
            layer_decay=1,
            beta2=0.95,
            augmentation="pacmac-mae",
            drop_path=0,
        )

    def _shortened(self, share: float, batches: int = 1) -> "Recipe":
        steps, epochs = round(share * self.steps), max(1, round(share * batches * self.epochs))
        return replace(self, steps=steps, epochs=epochs, batch_size=batches * self.batch_size)


_ADVERSARIAL = Recipe(1000, 32, "sgd", rate=0.01, weight_decay=1e-3, rate_decay=10, batch_norm=True)
_SELF_TRAINING = Recipe(
    SELF_TRAINING_STEPS, 64, "adamw", rate=1e-3, weight_decay=0.01, source_stage=3 / 7, label_smoothing=0.1
)
_FROZEN_HOSTS: dict[Family, Recipe] = {
    "adversarial": _ADVERSARIAL,
    # CDAN's discriminator has an input for each feature of each class, so its width sets the cost of a step.
    "conditional": replace(_ADVERSARIAL, adversary_width=64),
    # MDD's heads start near zero and at first predict only a few classes, which pseudo-labels would lock in.
    "margin": replace(_ADVERSARIAL, steps=700, source_stage=3 / 7),
}


def _default(config: JobConfig, family: Family) -> Recipe:
    frozen = _FROZEN_HOSTS.get(family, _SELF_TRAINING)
    if config.depth == "frozen":
        if family == "supervised":  # the yardstick: the strongest of the source-only heads tried on the suite
            frozen = replace(frozen, steps=500, source_stage=0, label_smoothing=0, rate_decay=30)
        return replace(frozen, images_per_pass=4096)
    if family in _FROZEN_HOSTS:
        # A quick head with much momentum overshoots its adversary, and the swings throw the target into one class.
        frozen = replace(frozen, head_rate=0.1, momentum=0.5)
    # AdamW's steps do not depend on the gradient's scale, so one rate suits transformers and convolutions.
    return replace(
        frozen,
        steps=500,
        batch_size=32,
        optimiser="adamw",
        rate=1e-3,
        weight_decay=0.01,
        probe_stage=1,
        source_stage=0,
        warm_up=0.1,
        rate_decay=0,
        cosine=True,
        encoder_rate=0.02,
        layer_decay=0.9,
        decays_biases=False,
    )


def _utep_paper(family: Family) -> Recipe:
    """Return the UTEP paper's recipe. `rate_decay` is γ times the steps; the reversal at step i is tanh(i/2000)."""
    dann = replace(
        _ADVERSARIAL,
        steps=20_000,
        rate_decay=20,
        encoder_rate=0.1,
        augmentation="crop",
        balanced=False,
        adversary_width=1024,
        reversal_speed=10,
    )
    return {
        "adversarial": dann,
        "conditional": dann,
        "margin": replace(dann, rate=0.004, rate_decay=4, weight_decay=5e-4, bottleneck=1024),
        "confusion": replace(dann, steps=10_000, batch_size=36, rate=0.005, rate_decay=10, bottleneck=1024),
        "supervised": replace(dann, steps=2500, rate=0.001, rate_decay=0.75, weight_decay=5e-4, bottleneck=0),
        "self-training": replace(dann, source_stage=1 / 8),
    }[family]


def _seebs_paper(config: JobConfig, images: int) -> Recipe:
    """Return the SEEBS paper's recipe: 800 epochs of MAE and 100 on the source in double batches, then 300 to adapt."""
    batch_size = config.batch_size or 512
    return Recipe(
        math.ceil(300 * images / batch_size),
        batch_size,
        "adamw",
        rate=2e-4,
        weight_decay=0.05,
        epochs=300,
        mae_stage=800 / 600 if config.pretrains else 0,
        source_stage=100 / 600,
        earlier_batches=2,
        warm_up=5 / 300,
        encoder_rate=1,
        layer_decay=0.65,
        decays_biases=False,
        augmentation="pacmac",
        balanced=False,
        label_smoothing=0.1,
        drop_path=0.1,
        bottleneck=0,
        patch_mean=True,
        adversary_width=1024,
    )


def recipe_for(config: JobConfig, family: Family, images: int = 4000) -> Recipe:
    """Return the job's recipe for a family. `images` is the smaller domain's size, which is a SEEBS paper's epoch."""
    if config.recipe == "utep-paper":
        recipe = _utep_paper(family)
        recipe = replace(recipe, epochs=max(8, (config.steps or recipe.steps) // 1000))
    elif config.recipe == "seebs-paper":
        recipe = _seebs_paper(config, images)
    else:
        recipe = _default(config, family)
    return replace(
        recipe,
        steps=config.steps or recipe.steps,
        batch_size=config.batch_size or recipe.batch_size,
        images_per_pass=config.images_per_pass or recipe.images_per_pass,
    )


def distillation_recipe(config: JobConfig) -> Recipe:
    return replace(recipe_for(config, "self-training"), source_stage=0, label_smoothing=0, rate_decay=20)
