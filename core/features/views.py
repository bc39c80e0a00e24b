"""Embeddings of rows under each view. A method cannot tell cached ones from live ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from timm.layers.drop import DropPath
from torch import Tensor, nn

from acclimate.core.contract.config import Depth
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.encoders.mae import Decoder, reconstruction_loss
from acclimate.core.encoders.masks import COMMITTEE_SIZE, attention_masks, committee_masks
from acclimate.core.features.augmentation import Augmentation, Transform, perturbation, training_augmentation
from acclimate.core.features.cache import PERTURBED_VIEWS
from acclimate.core.features.dropout import dropout
from acclimate.core.features.modes import evaluating

FEATURE_DROPOUT = 0.2


class Masked(NamedTuple):
    committee: Tensor
    """`[B, k, width]`"""
    attention: Tensor
    """`[B, 2, width]`, without gradient: the attention view, then the non-attention view."""


class Views(nn.Module, ABC):
    """Embed rows under each view. A view takes row numbers `[B]`, and embeds them in one pass."""

    chunk: int
    """How many rows to ask for at once when going through all of them."""

    def __init__(self, rows: int, width: int, parts: int, device: torch.device) -> None:
        super().__init__()
        self.rows, self.width, self.parts, self.device = rows, width, parts, device

    @abstractmethod
    def clean(self, rows: Tensor) -> Tensor:
        """Return the features of the unchanged images, of shape `[B, width]`."""

    @abstractmethod
    def augmented(self, rows: Tensor) -> Tensor:
        """Return the augmented features, of shape `[B, width]`."""

    @abstractmethod
    def masked(self, rows: Tensor) -> Masked:
        """Return the features of the masked views. Only target rows may be asked for."""

    @abstractmethod
    def perturbed(self, rows: Tensor) -> Tensor:
        """Return the features of SENTRY's committee, of shape `[B, 3, width]`. Only target rows may be asked for."""

    def reconstruction_loss(self, rows: Tensor) -> Tensor:
        """Return MAE's loss. Only an encoder that trains with its decoder has one."""
        raise NotImplementedError

    def embed(self, rows: Tensor | None = None) -> Tensor:
        """Return the clean view of any number of rows, by default all, computed in evaluation mode."""
        rows = torch.arange(self.rows, device=self.device) if rows is None else rows
        with evaluating(self):
            return torch.cat([self.clean(chunk) for chunk in rows.split(self.chunk)])

    def for_stage(
        self, augmentation: Augmentation, *, trains_encoder: bool, drop_path: bool, batch_statistics: bool
    ) -> "Views":
        """Return the views that a stage with these settings trains on, in training mode."""
        return self.train()


class CachedViews(Views):
    """Serve a frozen encoder's stored features. Dropout stands in for augmentation."""

    chunk = 4096

    def __init__(
        self, clean: Tensor, parts: int, source_rows: int, masked: Tensor | None = None, perturbed: Tensor | None = None
    ) -> None:
        super().__init__(len(clean), clean.shape[1], parts, clean.device)
        self.features, self._source_rows, self._masked, self._perturbed = clean, source_rows, masked, perturbed

    def clean(self, rows: Tensor) -> Tensor:
        return self.features[rows]

    def augmented(self, rows: Tensor) -> Tensor:
        """Apply dropout to the features. Both domains get the same, or an adversary could tell them apart by it."""
        return dropout(self.features[rows], FEATURE_DROPOUT)

    def masked(self, rows: Tensor) -> Masked:
        assert self._masked is not None
        features = self._masked[rows - self._source_rows]
        return Masked(features[:, :COMMITTEE_SIZE], features[:, COMMITTEE_SIZE:])

    def perturbed(self, rows: Tensor) -> Tensor:
        """Return the stored committee in a new order each time, so that all of its members get to train."""
        assert self._perturbed is not None
        return self._perturbed[rows - self._source_rows][:, torch.randperm(PERTURBED_VIEWS)]


class LiveViews(Views):
    """Run an encoder that trains on resized pixels `[rows, size, size, 3]`, which may lie on disk."""

    def __init__(
        self,
        encoder: Encoder,
        pixels: NDArray[np.uint8],
        source_rows: int,
        depth: Depth,
        decoder: Decoder | None,
        *,
        bfloat16: bool = False,
        chunk: int = 32,
        on_batch: Callable[[], None] = lambda: None,
    ) -> None:
        """Prepare the encoder. Only training steps use `bfloat16`: whatever is shown or exported uses float32."""
        super().__init__(len(pixels), encoder.width, encoder.parts, encoder.device)
        self.encoder, self.decoder, self._pixels, self._source_rows = encoder, decoder, pixels, source_rows
        self._bfloat16, self.chunk, self._on_batch = bfloat16, chunk, on_batch
        encoder.to(memory_format=torch.channels_last)
        self._use("mild")
        if depth == "top":
            encoder.freeze_all_but_top()
        if decoder:  # MAE's positions are sines and cosines, not weights
            encoder.network.pos_embed.requires_grad_(False)

    def for_stage(
        self, augmentation: Augmentation, *, trains_encoder: bool, drop_path: bool, batch_statistics: bool
    ) -> Views:
        """Return a stage's views. If it does not train the encoder, each image is embedded once and then cached."""
        if not trains_encoder:
            return CachedViews(self.embed(), self.parts, self._source_rows)
        self._use(augmentation)
        self.train()
        for module in self.encoder.modules():
            if isinstance(module, DropPath) and not drop_path:
                module.eval()
            if isinstance(module, nn.BatchNorm2d) and not batch_statistics:
                module.eval()
        return self

    def train(self, mode: bool = True) -> "LiveViews":
        """Set the mode, but keep frozen layers in evaluation mode, so that their BatchNorm statistics stay too."""
        super().train(mode)
        for module in self.encoder.modules():
            parameters = list(module.parameters())
            if parameters and not any(parameter.requires_grad for parameter in parameters):
                module.eval()
        return self

    def clean(self, rows: Tensor) -> Tensor:
        return self._embed(self._load(rows))

    def augmented(self, rows: Tensor) -> Tensor:
        return self._embed(self._load(rows, self._augmentation))

    def masked(self, rows: Tensor) -> Masked:
        encoder = self.encoder
        assert isinstance(encoder, AttentionEncoder)
        pixels = self._load(rows, self._augmentation if self.training else None)
        with self._arithmetic():
            with evaluating(self):
                scores = encoder.with_scores(pixels)[1].float()
                attention = encoder.masked(pixels, attention_masks(scores, encoder.prefix))
            torch.clear_autocast_cache()  # it holds copies of the weights that take no gradient
            committee = encoder.masked(pixels, committee_masks(scores, encoder.prefix))
        return Masked(committee.float(), attention.float())

    def perturbed(self, rows: Tensor) -> Tensor:
        return torch.stack([self._embed(self._load(rows, self._perturbation)) for _ in range(PERTURBED_VIEWS)], dim=1)

    def reconstruction_loss(self, rows: Tensor) -> Tensor:
        assert isinstance(self.encoder, AttentionEncoder) and self.decoder
        pixels = self._load(rows, self._augmentation)
        with self._arithmetic():
            return reconstruction_loss(self.encoder, self.decoder, pixels)

    @contextmanager
    def _arithmetic(self) -> Iterator[None]:
        """Use bfloat16 and compiled code in training steps alone. Other passes are too few to repay compiling."""
        with (
            torch.autocast(self.device.type, torch.bfloat16, enabled=self._bfloat16 and self.training),
            torch.compiler.set_stance("default" if self.training else "force_eager"),
        ):
            yield

    def _embed(self, pixels: Tensor) -> Tensor:
        with self._arithmetic():
            embedding: Tensor = self.encoder(pixels)
        return embedding.float()

    def _use(self, name: Augmentation) -> None:
        self._augmentation, self._perturbation = training_augmentation(name), perturbation(name)

    def _load(self, rows: Tensor, transform: Transform | None = None) -> Tensor:
        self._on_batch()
        pixels = torch.from_numpy(self._pixels[rows.cpu().numpy()]).to(self.device).permute(0, 3, 1, 2)
        return (transform(pixels) if transform else pixels).contiguous(memory_format=torch.channels_last)
