"""A pretrained network that turns pixels into embeddings."""

import hashlib
from collections.abc import Sequence
from typing import Any

import torch
from timm.models import group_parameters
from torch import Tensor, nn


class Encoder(nn.Module):
    """Wrap any timm model so that it maps pixels `[B, 3, size, size]`, from 0 to 255, to features `[B, width]`."""

    mean: Tensor
    std: Tensor
    parts = 1
    """How many summaries of equal width the embedding joins."""

    def __init__(self, network: Any, size: int, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.network = network
        self.size = size
        self.register_buffer("mean", 255 * torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(3, 1, 1))
        self.eval()
        with torch.no_grad():
            self.width: int = self(torch.zeros(1, 3, size, size)).shape[1]

    @property
    def device(self) -> torch.device:
        return self.mean.device

    def normalise(self, pixels: Tensor) -> Tensor:
        return (pixels.float() - self.mean) / self.std

    def forward(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.network(self.normalise(pixels))
        return features

    def freeze_all_but_top(self) -> None:
        """Freeze all but the last quarter of the blocks or stages."""
        depths = group_parameters(self.network, self.network.group_matcher(coarse=True), reverse=True)
        layers = max(depths.values()) + 1
        for name, parameter in self.network.named_parameters():
            parameter.requires_grad_(depths[name] >= layers - max(1, layers // 4))

    def fingerprint(self) -> str:
        """Return a digest of all that decides an embedding: architecture, weights, normalisation, size and width."""
        digest = hashlib.sha256(f"{self.size} {self.width} {self.network!r}".encode())
        for tensor in self.state_dict().values():
            digest.update(tensor.cpu().contiguous().numpy().tobytes())
        return digest.hexdigest()


class AttentionEncoder(Encoder):
    """Wrap a vision transformer. Its embedding joins the class token and the mean of the patch tokens."""

    parts = 2

    @property
    def prefix(self) -> int:
        """Return the number of class and register tokens that precede the patches."""
        return int(self.network.num_prefix_tokens)

    def tokens(self, pixels: Tensor) -> Tensor:
        """Return the input tokens `[B, prefix + P, D]`, with the position embeddings added."""
        tokens: Tensor = self.network._pos_embed(self.network.patch_embed(self.normalise(pixels)))
        return tokens

    def forward(self, pixels: Tensor) -> Tensor:
        return self._summarise(self._last_block(self._before_last_block(self.tokens(pixels))))

    def with_scores(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the embedding `[B, width]` and the last block's class-query scores `[B, heads, prefix + P]`."""
        hidden = self._before_last_block(self.tokens(pixels))
        block = self.network.blocks[-1]
        with torch.no_grad():
            qkv = block.attn.qkv(block.norm1(hidden)).unflatten(-1, (3, block.attn.num_heads, -1))
            query, keys = block.attn.q_norm(qkv[:, 0, 0]), block.attn.k_norm(qkv[:, :, 1])
            scores = torch.einsum("bhd,bnhd->bhn", query, keys) * block.attn.scale
        return self._summarise(self._last_block(hidden)), scores

    def masked(self, pixels: Tensor, kept: Tensor) -> Tensor:
        """Embed V views that each keep only the patches in `kept` `[B, V, n]`, and return `[B, V, width]`."""
        return self._summarise(self.encode(pixels, kept)).view(*kept.shape[:2], -1)

    def encode(self, pixels: Tensor, kept: Tensor) -> Tensor:
        """Return the output tokens `[B·V, prefix + n, D]` of the views that keep only the patches in `kept`."""
        tokens = self.tokens(pixels)
        batch, views, _ = kept.shape
        prefix = torch.arange(self.prefix, device=kept.device).expand(batch, views, -1)
        index = torch.cat([prefix, kept + self.prefix], dim=2).flatten(1)
        subsets = tokens.take_along_dim(index[..., None], dim=1).reshape(batch * views, -1, tokens.shape[2])
        return self._last_block(self._before_last_block(subsets))

    def _before_last_block(self, tokens: Tensor) -> Tensor:
        hidden: Tensor = self.network.blocks[:-1](self.network.norm_pre(tokens))
        return hidden

    def _last_block(self, hidden: Tensor) -> Tensor:
        tokens: Tensor = self.network.norm(self.network.blocks[-1](hidden))
        return tokens

    def _summarise(self, tokens: Tensor) -> Tensor:
        token, mean = tokens[:, 0], tokens[:, self.prefix :].mean(1)
        return torch.cat([self.network.fc_norm(token), self.network.fc_norm(mean)], dim=1)
