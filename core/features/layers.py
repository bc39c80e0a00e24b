"""Statistics of a transformer's middle layers, which hold the texture that its last layer drops.

They are taken during the pass that gives the embedding, so they cost almost nothing.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from acclimate.core.arrays import Floats
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder

STATISTICS = 3
"""The mean, the deviation and the maximum over an image's patches."""


class FirstBlocks(Encoder):
    """Run only a transformer's first blocks. The embedding is the mean of the patches after the last of them.

    All its features are among those of the whole transformer, so it costs a job no further pass.
    """

    def __init__(self, whole: AttentionEncoder, blocks: int) -> None:
        """Keep the first `blocks` blocks of `whole`. That number must be one of `cuts(whole)`."""
        nn.Module.__init__(self)
        self.whole, self.network, self.size, self.mean, self.std = (
            whole,
            whole.network,
            whole.size,
            whole.mean,
            whole.std,
        )
        self.blocks, self.width = blocks, whole.network.embed_dim

    def forward(self, pixels: Tensor) -> Tensor:
        tokens = self.network.blocks[: self.blocks](self.network.norm_pre(self.whole.tokens(pixels)))
        return _patches(self, tokens).mean(1)

    def fingerprint(self) -> str:
        """Add the number of blocks, since all cuts of one encoder have the same weights and width."""
        return f"{super().fingerprint()}-{self.blocks}"


def pooled_blocks(encoder: Encoder) -> list[nn.Module]:
    """Return the blocks after which the patches are pooled: 3, 6, 9 and 11 of 12. Other networks have none."""
    if not isinstance(encoder.network, VisionTransformer):
        return []
    depth = len(blocks := encoder.network.blocks)
    last = encoder.blocks if isinstance(encoder, FirstBlocks) else depth
    return [blocks[at - 1] for at in sorted({depth // 4, depth // 2, 3 * depth // 4, depth - 1}) if 0 < at <= last]


def cuts(encoder: Encoder) -> list[int]:
    """Return the numbers of blocks after which the encoder can be cut short: a half and a quarter of them."""
    depth = len(encoder.network.blocks) if isinstance(encoder, AttentionEncoder) else 0
    return sorted({depth // 2, depth // 4} - {0}, reverse=True)


def layer_widths(encoder: Encoder) -> list[int]:
    """Return the width of each part of `WithLayers`'s output: the embedding, and then each block's statistics."""
    return [encoder.width] + [STATISTICS * encoder.network.embed_dim for _ in pooled_blocks(encoder)]


def own_features(encoder: Encoder, features: Floats) -> Floats:
    """Pick the features of a `FirstBlocks` from those of the whole encoder. Any other's stay as they are."""
    if not isinstance(encoder, FirstBlocks):
        return features
    *_, last, end = np.cumsum([encoder.whole.width, *layer_widths(encoder)[1:]])
    return np.hstack([features[:, last : last + encoder.width], features[:, encoder.whole.width : end]])


@contextmanager
def pooling(encoder: Encoder, kept: list[Tensor] | None = None) -> Iterator[list[Tensor]]:
    """Yield a list that gets each pooled block's statistics `[B, 3·D]` when the encoder runs.

    `kept` gets the normalised patches `[B, P, D]` that they are taken over.
    """
    found: list[Tensor] = []

    def pool(_block: nn.Module, _inputs: object, tokens: Tensor) -> None:
        patches = _patches(encoder, tokens)
        if kept is not None:
            kept.append(patches)
        mean = patches.mean(1)
        offsets = patches - mean[:, None]
        found.append(torch.cat([mean, (offsets * offsets).mean(1).sqrt(), patches.amax(1)], dim=1))

    with ExitStack() as hooks:
        for block in pooled_blocks(encoder):
            hooks.enter_context(block.register_forward_hook(pool))
        yield found


def _patches(encoder: Encoder, tokens: Tensor) -> Tensor:
    patches = tokens[:, encoder.network.num_prefix_tokens :].float()
    ones = torch.ones(patches.shape[-1], device=patches.device)
    # onnxruntime 1.17 aborts on a graph whose layer norm has no bias.
    return nn.functional.layer_norm(patches, ones.shape, ones, 0 * ones)


class WithLayers(nn.Module):
    """Wrap an encoder so that it returns its embedding followed by the statistics of its layers."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> Tensor:
        with pooling(self.encoder) as layers:
            embedding = self.encoder(pixels)
        return torch.cat([embedding, *layers], dim=1)


class WithPatches(nn.Module):
    """Do as `WithLayers` does, and also return each pooled block's patches, so that a trace can name them."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        patches: list[Tensor] = []
        with pooling(self.encoder, patches) as layers:
            embedding = self.encoder(pixels)
        return torch.cat([embedding, *layers], dim=1), *patches
