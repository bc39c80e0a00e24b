"""A ViT, MAE or DINOv2 checkpoint in the transformers format, as a timm network."""

import math
import re
from functools import partial
from typing import Any

from timm.layers.mlp import Mlp, SwiGLUPacked
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from acclimate.core.contract.encoders import (
    activation,
    checkpoint_config,
    weight_files,
)
from acclimate.core.encoders.encoder import Encoder
from acclimate.core.encoders.mae import Decoder
from acclimate.core.encoders.weights import read_weights, renamed
from acclimate.core.errors import AcclimateError

_UNUSED = re.compile(r"decoder\.|classifier\.|pooler\.|embeddings\.mask_token")
_DECODER = re.compile(r"^decoder\.(decoder_)?")
_TIMM_KEYS = (
    (r"^embeddings\.cls_token", "cls_token"),
    (r"^embeddings\.position_embeddings", "pos_embed"),
    (r"^embeddings\.patch_embeddings\.projection", "patch_embed.proj"),
    (r"^(encoder\.layer|layers)", "blocks"),
    (r"^layernorm", "norm"),
    (r"attention\.output\.dense", "attn.proj"),
    (r"attention\.attention\.query", "attn.qkv"),
    (r"layernorm_before", "norm1"),
    (r"layernorm_after", "norm2"),
    (r"intermediate\.dense|mlp\.weights_in", "mlp.fc1"),
    (r"output\.dense|mlp\.weights_out", "mlp.fc2"),
    (r"layer_scale(\d)\.lambda1", r"ls\1.gamma"),
)


def load_decoder(name: str, encoder: Encoder) -> Decoder:
    """Load the decoder of the MAE checkpoint `name`, for `encoder`'s image size."""
    grid = list(encoder.network.patch_embed.grid_size)
    decoder = Decoder(checkpoint_config(name), math.prod(grid))
    stored = read_weights(weight_files(name))
    weights = _timm_weights({_DECODER.sub("", key): tensor for key, tensor in stored.items() if _DECODER.match(key)})
    if not weights:
        raise AcclimateError(
            "needs_decoder", f"The backbone '{name}' was saved without its decoder. Set seebs.mae to false."
        )
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, antialias=False)
    decoder.load_state_dict(weights)
    return decoder


def _timm_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    return renamed(checkpoint, ("attention.query.", "attention.key.", "attention.value."), _TIMM_KEYS)


def transformers_network(name: str, size: int, drop_path: float) -> VisionTransformer:
    config = checkpoint_config(name)
    width, is_gated = config["hidden_size"], config.get("use_swiglu_ffn")
    hidden = int(width * config["mlp_ratio"]) if config.get("mlp_ratio") else config["intermediate_size"]
    if is_gated:  # a gate and a value, each two thirds as wide, rounded up to a multiple of 8
        hidden = 2 * 8 * math.ceil(hidden * 2 // 3 / 8)
    mlp: Any = SwiGLUPacked if is_gated else Mlp
    network = VisionTransformer(
        img_size=size,
        patch_size=config["patch_size"],
        embed_dim=width,
        depth=config["num_hidden_layers"],
        num_heads=config["num_attention_heads"],
        mlp_ratio=(hidden + 0.5) / width,  # timm multiplies it back, and rounds down
        mlp_layer=mlp,
        act_layer=activation(config),
        qkv_bias=config.get("qkv_bias", True),
        init_values=config.get("layerscale_value"),
        norm_layer=partial(nn.LayerNorm, eps=config["layer_norm_eps"]),
        drop_path_rate=drop_path,
        num_classes=0,
        weight_init="skip",
    )
    stored = read_weights(weight_files(name))
    encoder = {re.sub(r"^(vit|dinov2)\.", "", key): tensor for key, tensor in stored.items()}
    weights = _timm_weights({key: tensor for key, tensor in encoder.items() if not _UNUSED.match(key)})
    # transformers resamples positions without antialiasing; with it, single tokens differ widely.
    grid = list(network.patch_embed.grid_size)
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, antialias=False)
    network.load_state_dict(weights)
    return network
