"""What the exported file says of a later image, from the target images that it lies among."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.export.novelty import EXEMPLARS, are_one
from acclimate.core.features.neighbours import Floats
from acclimate.core.trust.calibration import SMOOTHING

TEMPERATURE = 0.05  # of the cosines; the only value that was tried
STRANGEST = 0.01  # a convention
"""An image is unknown if it is further from the target than all but this share of the target's own."""
DEPARTURE_WIDTH = 64  # random directions, which keep a length to about a tenth
LEAST_SPREAD = 0.1  # so that a target of near-copies does not make every other image strange
_AT_ONCE = 4096


class Judged(NamedTuple):
    """The job's target."""

    tokens: Tensor
    """`[T, D]`"""
    groups: Tensor
    """Near-duplicates share a number."""
    probabilities: Tensor
    reliability: Tensor
    unknown: Tensor


class Exemplars(nn.Module):
    """Its few weights are fitted with each target image held out in turn, so that it stands for a later one."""

    centre: Tensor
    directions: Tensor
    labels: Tensor
    facts: Tensor
    projection: Tensor

    def __init__(self, target: Judged) -> None:
        super().__init__()
        classes, labels = target.probabilities.shape[1], target.probabilities.argmax(1)
        kept = torch.linspace(0, len(labels) - 1, min(EXEMPLARS, len(labels))).long()
        self.register_buffer("centre", target.tokens.mean(0))
        self.register_buffer("directions", self._direction(target.tokens[kept]))
        self.register_buffer("labels", functional.one_hot(labels[kept], classes).float())
        projection = torch.randn(len(self.centre), DEPARTURE_WIDTH, generator=torch.Generator().manual_seed(0))
        self.register_buffer("projection", projection / DEPARTURE_WIDTH**0.5)

        def cosines_apart(rows: Tensor) -> Tensor:
            cosines = self._direction(target.tokens[rows]) @ self.directions.T
            return cosines.masked_fill(are_one(target.groups, rows, kept), -1)

        cosines = cosines_apart(kept)
        spread = (self.directions - _weights(cosines) @ self.directions).norm(dim=1).clamp(min=LEAST_SPREAD)
        own = target.reliability[kept].logit(SMOOTHING), target.unknown[kept].float(), spread
        self.register_buffer("facts", torch.stack(own, dim=1))
        self._least_cosine = min(float(cosines.amax(1).quantile(STRANGEST)), 1 - LEAST_SPREAD)
        # An answered image is certain, and a later one never is.
        self._most = min(float(target.reliability.masked_fill(target.reliability == 1, 0).max()) or 1, 1 - 1e-4)
        self.scaling = _fitted(self._clues(cosines, target.probabilities[kept]), target.reliability[kept])
        chunks = torch.arange(len(labels)).split(_AT_ONCE)
        with torch.no_grad():
            parts = [self._assess(cosines_apart(r), target.probabilities[r]) for r in chunks]
        self.held_out = torch.cat([reliability * (1 - unknown) for reliability, unknown in parts])[:, 0].numpy()
        """`[T]`: the reliability that each target image would get as a later one; 0 if it would be unknown."""

    def forward(self, embedding: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Reliability and unknown `[N, 1]`, and the departure from its neighbours, whose usual length is 1."""
        direction = self._direction(embedding[:, : len(self.centre)])
        cosines = direction @ self.directions.T
        weights = _weights(cosines)
        departure = (direction - weights @ self.directions) @ self.projection / (weights @ self.facts[:, 2:])
        return *self._assess(cosines, probabilities), departure

    @torch.no_grad()
    def of_later(self, tokens: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
        """`[N]`: the reliability that the file gives those images, and the same with 0 where it says unknown."""
        cosines = self._direction(torch.from_numpy(tokens)) @ self.directions.T
        reliability, unknown = (each[:, 0].numpy() for each in self._assess(cosines, torch.from_numpy(probabilities)))
        return reliability, reliability * (1 - unknown)

    def _direction(self, tokens: Tensor) -> Tensor:
        offset = tokens - self.centre
        return offset / ((offset * offset).sum(1, keepdim=True) + 1e-12).sqrt()

    def _clues(self, cosines: Tensor, probabilities: Tensor) -> Tensor:
        """`[N, 3]`: its neighbours' reliability, their agreement with it, and the model's own confidence."""
        weights = _weights(cosines)
        agreement = (weights @ self.labels * is_largest(probabilities)).sum(1, keepdim=True)
        return torch.cat([weights @ self.facts[:, :1], agreement, _logit(probabilities.amax(1, keepdim=True))], dim=1)

    def _assess(self, cosines: Tensor, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        reliability = self.scaling(self._clues(cosines, probabilities)).sigmoid().clamp(1e-3, self._most)
        among_unknown = is_positive(_weights(cosines) @ self.facts[:, 1:2] - 0.5)
        is_strange = is_positive(self._least_cosine - cosines.amax(1, keepdim=True))
        return reliability, is_positive(among_unknown + is_strange)


def is_largest(probabilities: Tensor) -> Tensor:
    """One-hot `[N, C]`. This file keeps to plain arithmetic, which every runtime has."""
    return 1 - is_positive(probabilities.amax(1, keepdim=True) - probabilities)


def is_positive(values: Tensor) -> Tensor:
    """1 or 0."""
    return (values * 1e12).clamp(0, 1)


def _logit(chances: Tensor) -> Tensor:
    return ((chances + SMOOTHING) / (1 + SMOOTHING - chances)).log()


def _weights(cosines: Tensor) -> Tensor:
    return (cosines / TEMPERATURE).softmax(1)


def _fitted(clues: Tensor, reliability: Tensor) -> nn.Linear:
    """A logistic regression on soft labels, so its mean is the job's own."""
    chances = reliability.clamp(1e-3, 1 - 1e-3).numpy()
    fit = LogisticRegression().fit(
        clues.repeat(2, 1).numpy(), np.repeat([1, 0], len(chances)), np.r_[chances, 1 - chances]
    )
    with torch.random.fork_rng(devices=[]):
        layer = nn.Linear(clues.shape[1], 1)
    layer.load_state_dict({"weight": torch.tensor(fit.coef_), "bias": torch.tensor(fit.intercept_)})
    return layer
