"""The exported `novelty` output: how unlike all of the job's images a later image is."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.neighbours import NEAR_DUPLICATE

EXEMPLARS = 2048
USUAL = 0.95
STEEPNESS = 4
LARGEST_BURST = 0.1
"""Near-duplicates that make up more of the job than this are a kind of image, so later ones will join them."""


def are_one(groups: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """`[rows, columns]`: whether two images are the same, or frames of one burst."""
    is_burst = groups.bincount()[groups] <= LARGEST_BURST * len(groups)
    return (rows[:, None] == columns) | ((groups[rows, None] == groups[columns]) & is_burst[columns])


class Novelty(nn.Module):
    """Cosine distance to the nearest exemplar, scaled so that 0.5 is further than 95% of the job's images were."""

    centre: Tensor
    exemplars: Tensor
    scale: Tensor

    def __init__(self, embeddings: Tensor, groups: Tensor) -> None:
        """`embeddings` `[N, D]` of the job's images; near-duplicates share a number in `groups` `[N]`."""
        super().__init__()
        spaced = torch.linspace(0, len(embeddings) - 1, min(EXEMPLARS, len(embeddings))).long()
        self.register_buffer("centre", embeddings.mean(0))
        self.register_buffer("exemplars", functional.normalize(embeddings[spaced] - self.centre))
        similarity = (self.exemplars @ self.exemplars.T).masked_fill(are_one(groups, spaced, spaced), -1)
        self.register_buffer("scale", (1 - similarity.amax(1)).quantile(USUAL).clamp(min=1 - NEAR_DUPLICATE))

    def forward(self, embedding: Tensor) -> Tensor:
        offset = embedding[:, : len(self.centre)] - self.centre
        length = ((offset * offset).sum(1) + 1e-24).sqrt()
        distance = (1 - (offset @ self.exemplars.T).amax(1) / length).relu()
        return 1 - 1 / (1 + (distance / self.scale) ** STEEPNESS)
