"""Statistics of a transformer's middle layers, which hold the texture that its last layer drops.

They are taken during the pass that gives the embedding, so they cost almost nothing.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from acclimate.core.encoders.encoder import Encoder

STATISTICS = 3
"""The mean, the deviation and the maximum over an image's patches."""


def pooled_blocks(encoder: Encoder) -> list[nn.Module]:
    """Return the blocks after which the patches are pooled: 3, 6, 9 and 11 of 12. Other networks have none."""
    if not isinstance(encoder.network, VisionTransformer):
        return []
    depth = len(blocks := encoder.network.blocks)
    return [blocks[number - 1] for number in sorted({depth // 4, depth // 2, 3 * depth // 4, depth - 1} - {0})]


def layer_widths(encoder: Encoder) -> list[int]:
    """Return the width of each part of `WithLayers`'s output: the embedding, and then each block's statistics."""
    return [encoder.width] + [STATISTICS * encoder.network.embed_dim for _ in pooled_blocks(encoder)]


@contextmanager
def pooling(encoder: Encoder, kept: list[Tensor] | None = None) -> Iterator[list[Tensor]]:
    """Yield a list that gets each pooled block's statistics `[B, 3·D]` when the encoder runs.

    `kept` gets the normalised patches `[B, P, D]` that they are taken over.
    """
    found: list[Tensor] = []

    def pool(_block: nn.Module, _inputs: object, tokens: Tensor) -> None:
        patches = tokens[:, encoder.network.num_prefix_tokens :].float()
        ones = torch.ones(patches.shape[-1], device=patches.device)
        # onnxruntime 1.17 aborts on a graph whose layer norm has no bias.
        patches = nn.functional.layer_norm(patches, ones.shape, ones, 0 * ones)
        if kept is not None:
            kept.append(patches)
        mean = patches.mean(1)
        offsets = patches - mean[:, None]
        found.append(torch.cat([mean, (offsets * offsets).mean(1).sqrt(), patches.amax(1)], dim=1))

    with ExitStack() as hooks:
        for block in pooled_blocks(encoder):
            hooks.enter_context(block.register_forward_hook(pool))
        yield found


class WithLayers(nn.Module):
    """An encoder whose output is its embedding followed by the statistics of its layers."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> Tensor:
        with pooling(self.encoder) as layers:
            embedding = self.encoder(pixels)
        return torch.cat([embedding, *layers], dim=1)


class WithPatches(nn.Module):
    """Like `WithLayers`, with each pooled block's patches as further outputs, so that a trace can name them."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        patches: list[Tensor] = []
        with pooling(self.encoder, patches) as layers:
            embedding = self.encoder(pixels)
        return torch.cat([embedding, *layers], dim=1), *patches
