"""The neck turns a backbone's features into the few hundred values that a head reads. It is fitted once, by the job."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.learning.neighbours import NEAR_DUPLICATE, directions, duplicate_groups, normalize

AXES = 384
"""The most principal directions that are kept."""
EMBEDDING_WEIGHT = 2
"""The last layer's embedding counts as much as so many middle layers."""
EXEMPLARS = 2048
"""The most images of a domain that the neck is fitted to, and that the exported file compares a later image with."""
TEMPERATURE = 0.05  # of the cosines; the only value that was tried
STRANGEST = 0.01  # a convention
"""An image is strange if it is further from the target than all but this share of the target's own."""
USUAL = 0.95
"""A novelty of 0.5 means further out than this share of the job's images."""
LEAST_SPREAD = 0.1  # so that a target of near-copies does not make every other image strange
LARGEST_BURST = 0.1
"""Near-duplicates that make up more of the job than this are a kind of image, so later ones will join them."""
CONSTANT, STRANGE = -2, -1
"""The last two values of the neck's output: always 1, and 1 for an image that is unlike the whole target."""


@dataclass(frozen=True)
class Exemplars:
    """Hold some of a job's images, as directions from their centre in the first part of the embedding."""

    centre: Floats
    directions: Floats
    cosines: Floats
    """Between each two of them, with −1 for an image and itself or its near-duplicates."""

    @classmethod
    def of(cls, tokens: Floats) -> "Exemplars":
        unit, groups = directions(tokens), duplicate_groups(tokens)
        is_burst = np.bincount(groups)[groups] <= LARGEST_BURST * len(groups)
        are_one = np.eye(len(groups), dtype=bool) | ((groups[:, None] == groups) & is_burst)
        return cls(tokens.mean(0), unit, np.where(are_one, -1, unit @ unit.T))

    @property
    def usual_distance(self) -> float:
        return max(float(np.quantile(1 - self.cosines.max(1), USUAL)), 1 - NEAR_DUPLICATE)

    @property
    def least_cosine(self) -> float:
        return min(float(np.quantile(self.cosines.max(1), STRANGEST)), 1 - LEAST_SPREAD)

    @property
    def spreads(self) -> Floats:
        """Return how far each exemplar lies from the mean of its neighbours."""
        neighbours = softmax(self.cosines / TEMPERATURE, axis=1) @ self.directions
        return np.asarray(np.linalg.norm(self.directions - neighbours, axis=1).clip(LEAST_SPREAD))


@dataclass(frozen=True)
class Neck:
    mean: Floats
    scale: Floats
    """With `mean`, it standardises each feature on the target."""
    parts: Integers
    """The part that each feature belongs to: 0 for the embedding, and then one for each pooled layer."""
    axes: Floats
    """`[features, at most AXES]`"""
    target: Exemplars
    both: Exemplars
    """These are of both domains."""

    @classmethod
    def fit(cls, source: Floats, target: Floats, widths: list[int], token_width: int, is_test: Flags) -> "Neck":
        """Fit a neck to the features `[N, sum(widths)]` of at most `EXEMPLARS` images of each domain."""
        from sklearn.utils.extmath import randomized_svd  # slow to import, and only a job needs it

        taught = target[~is_test] if (~is_test).sum() > 1 else target
        if (taught == taught[0]).all():  # one image has no spread, and rounding errors would fill the output
            taught = np.vstack([target, source])
        spread, parts = taught.std(0), np.repeat(np.arange(len(widths)), widths)
        scale = 1 / (spread + 0.1 * spread.mean() + 1e-6)
        tokens = np.vstack([source[:, :token_width], target[:, :token_width]])
        spaced = np.linspace(0, len(tokens) - 1, min(EXEMPLARS, len(tokens))).astype(int)
        exemplars = Exemplars.of(target[:, :token_width]), Exemplars.of(tokens[spaced])
        bare = cls(taught.mean(0), scale, parts, np.empty(0), *exemplars)
        rows = np.vstack([bare.unit(taught), 0.3 * bare.unit(source[:AXES])])
        axes = randomized_svd(rows, min(AXES, *rows.shape), n_iter=2, random_state=0)[2]
        return replace(bare, axes=np.ascontiguousarray(axes.T, np.float32))

    @property
    def membership(self) -> Floats:
        """Return a matrix `[features, parts]` that is 1 where a feature belongs to a part."""
        return np.eye(self.parts[-1] + 1, dtype=np.float32)[self.parts]

    @property
    def lengths(self) -> Floats:
        """Return the length that each part is scaled to, so that the whole vector has length 1."""
        weights = np.r_[EMBEDDING_WEIGHT, np.ones(self.parts[-1])]
        return np.asarray(np.sqrt(weights / weights.sum()), np.float32)

    def unit(self, features: Floats) -> Floats:
        values = (features - self.mean) * self.scale
        return np.asarray(values * (self.lengths / np.sqrt(values**2 @ self.membership + 1e-12))[:, self.parts])

    def aspects(self, outputs: Floats) -> list[Floats]:
        """Split the neck's `outputs` into how the images look to the last layer, the early ones and the late ones.

        A backbone with no pooled layers has only the first.
        """
        middle = (self.parts[-1] + 1) // 2
        chosen = self.parts == 0, (self.parts > 0) & (self.parts <= middle), self.parts > middle
        roots = (square_root(self.axes[each].T @ self.axes[each]) for each in chosen if each.any())
        return [normalize(outputs[:, : len(root)] @ root) for root in roots]

    def __call__(self, features: Floats, opinion: Floats | None = None) -> Floats:
        """Return the outputs `[N, width]`, with any `opinion` `[N, C]` of a trained head, which the file then holds."""
        tokens = directions(features[:, : len(self.target.centre)], self.target.centre)
        is_strange = (tokens @ self.target.directions.T).max(1) < self.target.least_cosine
        parts = [self.unit(features) @ self.axes, *([] if opinion is None else [opinion])]
        return np.column_stack([*parts, np.ones(len(features)), is_strange]).astype(np.float32)


def square_root(covariance: Floats) -> Floats:
    """Return a matrix whose product with its own transpose is `covariance`."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(vectors * np.sqrt(values.clip(0)), np.float32)
