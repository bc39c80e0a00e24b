"""What every method is: a head, named losses for a batch, and named signals for an image."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.views import Views
from acclimate.core.training.head import Head, standard_head
from acclimate.core.training.recipes import Recipe
from acclimate.core.training.task import Batch, Task

ADAPTATION = "adaptation"


@dataclass
class Terms:
    losses: dict[str, Tensor]
    """Scalars with their weights applied. The loop minimises their sum."""
    shares: dict[str, Tensor] = field(default_factory=dict)
    """Scalars from 0 to 1 to log, such as `selected`."""


class Stage(NamedTuple):
    """A stage is a run of steps with a fresh optimiser."""

    name: str
    recipe: Recipe
    objective: Callable[[Batch, Views], Terms]

    @property
    def step_cost(self) -> int:
        """Return a step's rough cost, for progress. A step through the encoder far outweighs one on stored features."""
        return self.recipe.batch_size * (100 if self.recipe.encoder_rate else 1)


class Signal(NamedTuple):
    values: Tensor
    """`[B]` numbers or booleans, or `[B, C]` booleans that name classes."""
    meaning: str


class Method(nn.Module, ABC):
    """Every method derives from this class. Keep any state in buffers, so that `state_dict` holds all of it."""

    def __init__(self, task: Task, head: Head | None = None) -> None:
        super().__init__()
        self.task = task
        self.head = head or standard_head(task)

    @abstractmethod
    def adapt(self, batch: Batch, views: Views) -> Terms:
        """Return the losses of the adaptation stage for one batch."""

    def fit_source(self, batch: Batch, views: Views) -> Terms:
        """Return the loss of the source stage for one batch."""
        return Terms({"classification": self.cross_entropy(self.head(views.augmented(batch.labelled)), batch.labels)})

    def cross_entropy(self, logits: Tensor, labels: Tensor, reduction: str = "mean") -> Tensor:
        smoothing = self.task.recipe.label_smoothing
        return functional.cross_entropy(logits, labels, label_smoothing=smoothing, reduction=reduction)

    def reconstruct(self, batch: Batch, views: Views) -> Terms:
        """Return the losses of the MAE stage for one batch."""
        domains = {"reconstruction source": batch.labelled, "reconstruction target": batch.unlabelled}
        return Terms({name: views.reconstruction_loss(rows) for name, rows in domains.items()})

    def stages(self) -> list[Stage]:
        recipe = self.task.recipe
        stages = [
            Stage("MAE", recipe.for_mae(), self.reconstruct),
            Stage("probe", recipe.for_probe(), self.fit_source),
            Stage("source", recipe.for_source(), self.fit_source),
            Stage(ADAPTATION, recipe, self.adapt),
        ]
        return [stage for stage in stages if stage.recipe.steps]

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        """Return the trained method's own signals for target `rows`. One named `selected` is its selection rule."""
        return {}

    def unlabelled_weights(self) -> Tensor | None:
        """Return sampling weights for `task.unlabelled`, or None to draw uniformly."""
        return None

    def before_adaptation(self, views: Views) -> None:
        """The loop calls this before the adaptation stage's first step."""

    def after_backward(self, views: Views) -> None:
        """The loop calls this in the adaptation stage, between the backward passes and the optimiser's step."""

    def after_epoch(self, views: Views) -> None:
        """The loop calls this after each epoch of the adaptation stage."""


def masked_mean(values: Tensor, mask: Tensor) -> Tensor:
    """Return the mean of `values` where `mask` holds, or a finite zero if it holds nowhere."""
    return (values * mask).sum() / mask.sum().clamp(min=1)


def entropy(logits: Tensor) -> Tensor:
    """Return the entropy `[...]` of the softmax of logits `[..., C]`."""
    return -(logits.softmax(-1) * logits.log_softmax(-1)).sum(-1)


def certainty(logits: Tensor) -> Tensor:
    """Return 1 + e^−H(g) `[B]` for logits `[B, C]`, with no gradient."""
    return 1 + (-entropy(logits.detach())).exp()


def complement(g: Tensor) -> Tensor:
    """Return 1 − g, kept above 0 so that its logarithm is finite."""
    return (1 - g).clamp(min=1e-7)
