"""Embeddings of rows under each view. A method cannot tell cached ones from live ones."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from core.backbones.backbone import AttentionBackbone, Backbone
from core.backbones.masks import COMMITTEE_SIZE, attention_masks, committee_masks
from core.config import Depth
from core.data.augmentation import mild_augmentation
from core.training.dropout import dropout
from core.training.modes import evaluating

SOURCE_DROPOUT = 0.2


class Masked(NamedTuple):
    committee: Tensor
    """`[B, k, width]`"""
    attention: Tensor
    """`[B, 2, width]`, without gradient: the attention view, then the non-attention view."""


class Views(nn.Module, ABC):
    """Each view takes row numbers `[B]` and embeds them in one pass."""

    chunk: int
    """How many rows to ask for at once when going through all of them."""

    def __init__(self, width: int, parts: int, device: torch.device) -> None:
        super().__init__()
        self.width, self.parts, self.device = width, parts, device

    @abstractmethod
    def clean(self, rows: Tensor) -> Tensor:
        """`[B, width]`"""

    @abstractmethod
    def augmented(self, rows: Tensor) -> Tensor:
        """`[B, width]`"""

    @abstractmethod
    def masked(self, rows: Tensor) -> Masked:
        """For target rows only."""


class CachedViews(Views):
    """A frozen backbone's stored features. Dropout on source features stands in for augmentation."""

    chunk = 4096

    def __init__(self, clean: Tensor, parts: int, source_rows: int, masked: Tensor | None = None) -> None:
        super().__init__(clean.shape[1], parts, clean.device)
        self.features, self._source_rows, self._masked = clean, source_rows, masked

    def clean(self, rows: Tensor) -> Tensor:
        return self.features[rows]

    def augmented(self, rows: Tensor) -> Tensor:
        features, source = self.features[rows], rows < self._source_rows
        features[source] = dropout(features[source], SOURCE_DROPOUT)
        return features

    def masked(self, rows: Tensor) -> Masked:
        assert self._masked is not None
        features = self._masked[rows - self._source_rows]
        return Masked(features[:, :COMMITTEE_SIZE], features[:, COMMITTEE_SIZE:])


class LiveViews(Views):
    """A backbone that trains, over resized pixels `[rows, size, size, 3]` that may lie on disk."""

    chunk = 32

    def __init__(self, backbone: Backbone, pixels: NDArray[np.uint8], depth: Depth) -> None:
        super().__init__(backbone.width, backbone.parts, backbone.mean.device)
        self.backbone, self._pixels = backbone, pixels
        self._augmentation = mild_augmentation(backbone.size)
        if depth == "top":
            layers = backbone.layers()
            for layer in layers[: -max(1, len(layers) // 4)]:
                for parameter in layer:
                    parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> "LiveViews":
        """Layers that do not train keep their BatchNorm statistics too."""
        super().train(mode)
        for module in self.backbone.modules():
            parameters = list(module.parameters())
            if parameters and not any(parameter.requires_grad for parameter in parameters):
                module.eval()
        return self

    def clean(self, rows: Tensor) -> Tensor:
        embedding: Tensor = self.backbone(self._load(rows))
        return embedding

    def augmented(self, rows: Tensor) -> Tensor:
        embedding: Tensor = self.backbone(self._augment(self._load(rows)))
        return embedding

    def masked(self, rows: Tensor) -> Masked:
        backbone = self.backbone
        assert isinstance(backbone, AttentionBackbone)
        pixels = self._augment(self._load(rows)) if self.training else self._load(rows)
        with evaluating(self):
            _, scores = backbone.with_scores(pixels)
            attention = backbone.masked(pixels, attention_masks(scores, backbone.prefix))
        return Masked(backbone.masked(pixels, committee_masks(scores, backbone.prefix)), attention)

    def _load(self, rows: Tensor) -> Tensor:
        return torch.from_numpy(self._pixels[rows.cpu().numpy()]).to(rows.device).permute(0, 3, 1, 2)

    def _augment(self, pixels: Tensor) -> Tensor:
        return torch.stack([self._augmentation(image) for image in pixels])
