"""What a method is told about its job, and the batches drawn from it."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from acclimate.core.contract.config import JobConfig
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import Views
from acclimate.core.training.recipes import Recipe


@dataclass(frozen=True)
class Batch:
    labelled: Tensor
    """Rows `[B]`: from the source and, if the user labelled any, the target."""
    labels: Tensor
    unlabelled: Tensor
    """Target rows `[B]`."""
    progress: float
    """Through the stage, from 0 to 1."""
    epochs_done: float
    """The same, counting whole epochs only."""


@dataclass(frozen=True)
class Task:
    config: JobConfig
    recipe: Recipe
    class_names: list[str]
    width: int
    """Of an embedding."""
    token_width: int
    """Of its first part: a transformer's class token, or all of it."""
    source_labels: Tensor
    """`[S]`: source rows are 0 to S − 1."""
    target: Tensor
    """All target rows."""
    given: Tensor
    """`[G, 2]`: the row and the class of each target image that the user labelled."""
    unlabelled: Tensor
    """The target rows that adaptation sees."""

    @classmethod
    def of(cls, rows: Rows, config: JobConfig, recipe: Recipe, views: Views) -> "Task":
        first, device = len(rows.source), views.device
        target = range(len(rows.target))
        given = [(first + position, label) for position, label in rows.given.items() if label is not None]
        unlabelled = [position for position in target if position not in rows.given] or target
        return cls(
            config,
            recipe,
            rows.classes,
            views.width,
            views.width // views.parts,
            source_labels=torch.from_numpy(rows.source_labels).to(device),
            target=first + torch.tensor(target, device=device),
            given=torch.tensor(given, dtype=torch.long, device=device).reshape(-1, 2),
            unlabelled=first + torch.tensor(unlabelled, device=device),
        )

    @property
    def classes(self) -> int:
        return len(self.class_names)

    @property
    def source(self) -> Tensor:
        return torch.arange(len(self.source_labels), device=self.target.device)

    @property
    def rows(self) -> int:
        """Return the number of rows in both domains together."""
        return len(self.source_labels) + len(self.target)

    @property
    def read_width(self) -> int:
        """Return how many values of an embedding the recipe's head reads."""
        return self.width if self.recipe.patch_mean else self.token_width

    @property
    def feature_width(self) -> int:
        """Return the width of the bottleneck feature f."""
        return self.recipe.bottleneck or self.token_width

    def is_source(self, rows: Tensor) -> Tensor:
        return rows < len(self.source_labels)


def class_balance(labels: Tensor) -> Tensor:
    """Return sampling weights `[N]` that make every class present equally likely."""
    return 1 / labels.bincount()[labels]


class Sampler:
    """Draw the rows of one pass. It keeps no position, so the random state alone decides what comes next."""

    def __init__(self, task: Task, recipe: Recipe) -> None:
        self._task, self._size = task, math.ceil(recipe.batch_size / recipe.passes)
        self._source_weights = class_balance(task.source_labels) if recipe.balanced else None

    def draw(self, unlabelled_weights: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
        """Draw labelled rows, their labels, and unlabelled rows. A user's labels fill up to half the labelled rows.

        No image with a user's label comes twice: a few repeated images would skew the target that the adversary sees.
        """
        task, size = self._task, self._size
        given = _drawn(task.given, min(size // 2, len(task.given))) if len(task.given) else task.given
        source = _drawn(task.source, size - len(given), self._source_weights)
        unlabelled = _drawn(task.unlabelled, size, unlabelled_weights)
        return torch.cat([source, given[:, 0]]), torch.cat([task.source_labels[source], given[:, 1]]), unlabelled


def _drawn(rows: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    """Draw `size` of `rows` at random. Without `weights`, they repeat only if there are too few."""
    if weights is None:
        return rows[torch.randperm(len(rows))[torch.arange(size) % len(rows)]]
    return rows[torch.multinomial(weights, size, replacement=True)]
