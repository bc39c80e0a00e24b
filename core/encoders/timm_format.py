"""A network from timm's own list, from a checkpoint in its format, or from a bare state dict."""

from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer, checkpoint_filter_fn

from acclimate.core.contract.encoders import (
    PICKLED_WEIGHTS,
    checkpoint_config,
    checkpoint_file,
    timm_name,
    weight_files,
)
from acclimate.core.encoders.weights import read_weights
from acclimate.core.errors import AcclimateError


def timm_network(name: str, architecture: str, size: int, drop_path: float) -> Any:
    if not timm.is_model(architecture):
        raise AcclimateError("backbone_not_found", f"timm has no model named '{architecture}'. Check the spelling.")
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    defaults = timm.get_pretrained_cfg(architecture)
    if defaults is not None and defaults.fixed_input_size:
        options["img_size"] = size
    if (stored := checkpoint_config(name)).get("state_dict"):
        options["pretrained_cfg_overlay"] = {key: stored[key] for key in ("mean", "std") if key in stored}
        return _with_state_dict(timm.create_model(architecture, **options), Path(name))
    # timm is handed its files. It would ask the hub for cached ones, and take one shard or unpickle another file.
    source = timm_name(name) or f"local-dir:{checkpoint_file(name, 'config.json').parent}"
    files = weight_files(_timm_repository(source) if timm_name(name) else name)
    options["pretrained_cfg_overlay"] = {"source": "", "state_dict": read_weights(files)}
    # Asking for num_classes=0 here would make timm load the weights with strict=False.
    network: Any = timm.create_model(source, pretrained=True, **options)
    network.pretrained_cfg.pop("state_dict", None)  # a second copy of the weights
    network.reset_classifier(0)
    return network


def _with_state_dict(network: Any, folder: Path) -> Any:
    """Load a state dict into `network`. It may lie in a checkpoint, and have a wrapper's prefix or any classifier."""
    pickled = folder / PICKLED_WEIGHTS
    stored: Any
    try:
        stored = (
            torch.load(pickled, "cpu", weights_only=True)
            if pickled.exists()
            else read_weights(weight_files(str(folder)))
        )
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
