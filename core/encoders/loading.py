"""Loading an encoder by name, from timm or from a transformers-format checkpoint."""

import math
import re
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import timm
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from timm.layers.mlp import Mlp, SwiGLUPacked
from timm.layers.pos_embed import resample_abs_pos_embed
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn
from torch import Tensor, nn

from core.contract.encoders import (
    PICKLED_WEIGHTS,
    activation,
    check_size,
    checkpoint_config,
    checkpoint_file,
    has_attention,
    reads_text,
    timm_name,
    weight_files,
)
from core.encoders.encoder import AttentionEncoder, Encoder
from core.encoders.mae import Decoder
from core.encoders.siglip import image_tower
from core.errors import AcclimateError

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


def load_encoder(name: str, size: int, drop_path: float = 0.0) -> Encoder:
    """Load `name` for images of `size` pixels a side. A missing or surplus weight is an error."""
    config = checkpoint_config(name)
    kind = AttentionEncoder if has_attention(name) else Encoder
    try:
        if "architecture" in config:
            network = _timm_network(name, config["architecture"], size, drop_path)
            mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
        else:
            build = image_tower if reads_text(name) else _transformers_network
            network = build(name, size, drop_path)
            preprocessor = checkpoint_config(name, "preprocessor_config.json")
            mean, std = preprocessor["image_mean"], preprocessor["image_std"]
        if kind is AttentionEncoder:
            check_size(name, size, network.patch_embed.patch_size[0])
        return kind(network, size, mean, std)
    except OSError as error:
        raise AcclimateError(
            "backbone_not_found", f"Could not read the files of the backbone '{name}': {error}"
        ) from error
    except (RuntimeError, KeyError, TypeError, AssertionError, SafetensorError) as error:
        raise AcclimateError(
            "backbone_invalid", f"The backbone '{name}' does not load fully at {size} px: {str(error)[:500]}"
        ) from error


def load_decoder(name: str, encoder: Encoder) -> Decoder:
    """The decoder of the MAE checkpoint `name`, for `encoder`'s image size."""
    grid = list(encoder.network.patch_embed.grid_size)
    decoder = Decoder(checkpoint_config(name), math.prod(grid))
    stored = _read(weight_files(name))
    weights = timm_weights({_DECODER.sub("", key): tensor for key, tensor in stored.items() if _DECODER.match(key)})
    if not weights:
        raise AcclimateError(
            "needs_decoder", f"The backbone '{name}' was saved without its decoder. Set seebs.mae to false."
        )
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, antialias=False)
    decoder.load_state_dict(weights)
    return decoder


def timm_weights(checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """Give a transformers checkpoint timm's keys, and join each query, key and value."""
    weights = {}
    for key, tensor in checkpoint.items():
        if re.search(r"attention\.(key|value)\.", key):
            continue
        if "attention.query." in key:
            tensor = torch.cat([checkpoint[key.replace("query", part)] for part in ("query", "key", "value")])
        for pattern, replacement in _TIMM_KEYS:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    return weights


def _read(files: list[Path]) -> dict[str, Tensor]:
    return {key: tensor for file in files for key, tensor in load_file(file).items()}


def _timm_network(name: str, architecture: str, size: int, drop_path: float) -> Any:
    if not timm.is_model(architecture):
        raise AcclimateError("backbone_not_found", f"timm has no model named '{architecture}'. Check the spelling.")
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    defaults = timm.get_pretrained_cfg(architecture)
    if defaults is not None and defaults.fixed_input_size:
        options["img_size"] = size
    if checkpoint_config(name).get("state_dict"):
        return _with_state_dict(timm.create_model(architecture, **options), Path(name))
    # timm is handed its files. It would ask the hub for cached ones, and take one shard or unpickle another file.
    source = timm_name(name) or f"local-dir:{checkpoint_file(name, 'config.json').parent}"
    files = weight_files(_timm_repository(source) if timm_name(name) else name)
    options["pretrained_cfg_overlay"] = {"source": "", "state_dict": _read(files)}
    # Asking for num_classes=0 here would make timm load the weights with strict=False.
    network: Any = timm.create_model(source, pretrained=True, **options)
    network.pretrained_cfg.pop("state_dict", None)  # a second copy of the weights
    network.reset_classifier(0)
    return network


def _with_state_dict(network: Any, folder: Path) -> Any:
    """As training scripts save it: perhaps within a checkpoint, with a wrapper's prefix, and with any classifier."""
    pickled = folder / PICKLED_WEIGHTS
    stored: Any
    try:
        stored = torch.load(pickled, "cpu", weights_only=True) if pickled.exists() else _read(weight_files(str(folder)))
    except (UnpicklingError, EOFError) as error:
        raise AcclimateError(
            "backbone_invalid",
            "The backbone's file is damaged, or holds more than weights and so could run code. "
            "Save it with torch.save(model.state_dict(), file).",
        ) from error
    stored = next((stored[key] for key in ("state_dict", "model_state_dict", "model") if key in stored), stored)
    own, heads = network.state_dict(), network.pretrained_cfg["classifier"]
    prefix = next((key.removesuffix(first) for first in list(own)[:1] for key in stored if key.endswith(first)), "")
    head = tuple(f"{each}." for each in ([heads] if isinstance(heads, str) else heads))
    weights = {key.removeprefix(prefix): value for key, value in stored.items()}
    weights = {key: value for key, value in weights.items() if not key.startswith(head)}
    if isinstance(network, VisionTransformer):
        weights = checkpoint_filter_fn(weights, network)  # which resamples positions for another image size
    network.load_state_dict(weights | {key: value for key, value in own.items() if key.startswith(head)})
    network.reset_classifier(0)
    return network


def _timm_repository(name: str) -> str:
    defaults = timm.get_pretrained_cfg(name)
    if defaults is None or not defaults.hf_hub_id:
        raise AcclimateError("backbone_not_found", f"timm has no pretrained weights for '{name}' on huggingface.co.")
    return defaults.hf_hub_id


def _transformers_network(name: str, size: int, drop_path: float) -> VisionTransformer:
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
    stored = _read(weight_files(name))
    encoder = {re.sub(r"^(vit|dinov2)\.", "", key): tensor for key, tensor in stored.items()}
    weights = timm_weights({key: tensor for key, tensor in encoder.items() if not _UNUSED.match(key)})
    # transformers resamples positions without antialiasing; with it, single tokens differ widely.
    grid = list(network.patch_embed.grid_size)
    weights["pos_embed"] = resample_abs_pos_embed(weights["pos_embed"], grid, antialias=False)
    network.load_state_dict(weights)
    return network
