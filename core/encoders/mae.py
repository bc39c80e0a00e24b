"""The masked autoencoder's decoder and loss (He et al., CVPR 2022), for pretraining on a job's own images."""

from functools import partial
from typing import Any

import torch
from timm.layers.create_act import get_act_layer
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.contract.encoders import activation
from acclimate.core.encoders.encoder import AttentionEncoder
from acclimate.core.encoders.masks import random_mask


class Decoder(nn.Module):
    pos_embed: Tensor

    def __init__(self, config: dict[str, Any], patches: int) -> None:
        """Build the decoder that the checkpoint's `config` describes."""
        super().__init__()
        width = config["decoder_hidden_size"]
        norm: Any = partial(nn.LayerNorm, eps=config["layer_norm_eps"])
        heads, ratio = config["decoder_num_attention_heads"], (config["decoder_intermediate_size"] + 0.5) / width
        parts = {"qkv_bias": config.get("qkv_bias", True), "act_layer": get_act_layer(activation(config)) or nn.GELU}
        self.patch = config["patch_size"]
        self.embed = nn.Linear(config["hidden_size"], width)
        self.mask_token = nn.Parameter(torch.zeros(1, 1, width))
        self.register_buffer("pos_embed", torch.zeros(1, 1 + patches, width))
        depth = config["decoder_num_hidden_layers"]
        self.blocks = nn.Sequential(*(Block(width, heads, ratio, norm_layer=norm, **parts) for _ in range(depth)))
        self.norm = norm(width)
        self.pred = nn.Linear(width, 3 * self.patch**2)

    def forward(self, encoded: Tensor, kept: Tensor) -> Tensor:
        """Predict every patch's pixels, of shape `[B, P, 3p²]`.

        `encoded` `[B, 1 + n, D]` holds the class token and the patches whose indices are in `kept` `[B, n]`.
        """
        visible = self.embed(encoded)
        places = functional.pad(kept + 1, (1, 0))[..., None].expand_as(visible)
        tokens = self.mask_token.to(visible).expand(len(kept), self.pos_embed.shape[1], -1).scatter(1, places, visible)
        pixels: Tensor = self.pred(self.norm(self.blocks(tokens + self.pos_embed)))[:, 1:]
        return pixels


def patches_of(images: Tensor, patch: int) -> Tensor:
    """Cut images `[B, 3, size, size]` into patches `[B, P, 3p²]`, with the colour varying fastest."""
    return images.unfold(2, patch, patch).unfold(3, patch, patch).permute(0, 2, 3, 4, 5, 1).flatten(3).flatten(1, 2)


def reconstruction_loss(encoder: AttentionEncoder, decoder: Decoder, pixels: Tensor) -> Tensor:
    """Return the mean squared error on the hidden 75% of the patches of `pixels` `[B, 3, size, size]`."""
    truth = patches_of(encoder.normalise(pixels), decoder.patch)
    kept = random_mask(*truth.shape[:2]).to(pixels.device)
    errors: Tensor = (decoder(encoder.encode(pixels, kept[:, None]), kept) - truth).square().mean(2)
    return errors[torch.ones_like(errors, dtype=torch.bool).scatter(1, kept, False)].mean()
