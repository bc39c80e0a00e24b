"""What an encoder's name refers to. Imports no torch, so a job can be checked before it is queued."""

import json
import re
from pathlib import Path
from typing import Any, Literal

from acclimate.core.errors import AcclimateError

TRANSFORMERS_TYPES = ("vit", "vit_mae", "dinov2")
SIGLIP = "siglip"
WEIGHTS_INDEX = "model.safetensors.index.json"
PICKLED_WEIGHTS = "model.pth"
ACTIVATIONS: dict[str, str | None] = {
    **dict.fromkeys(("gelu", "gelu_python")),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_accurate", "gelu_pytorch_tanh", "gelu_python_tanh"), "gelu_tanh"),
    **{name: name for name in ("quick_gelu", "relu", "relu6", "leaky_relu", "silu", "swish", "mish", "hardswish")},
    **{"sigmoid": "sigmoid", "tanh": "tanh", "linear": "identity"},
}
"""transformers' names → timm's. None is timm's default, torch's own GELU."""

_SIGLIP_BASE = {
    "hidden_size": 768,
    "intermediate_size": 3072,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "patch_size": 16,
    "hidden_act": "gelu_pytorch_tanh",
    "layer_norm_eps": 1e-6,
}
"""transformers' defaults, which a checkpoint leaves out."""

_WORD = r"\w[\w.-]*"  # so neither "..", nor a drive or a URL's scheme
_HUB_NAME = re.compile(rf"{_WORD}|(hf[-_]hub:)?{_WORD}/{_WORD}(@{_WORD}(/{_WORD})*)?", re.ASCII)
_VIT_WITH_CLASS_TOKEN = re.compile(
    r"flexivit_[a-z]+$|(vit|deit3?)_[a-z]+(_distilled)?_patch\d+(_(\d+|reg\d|clip|quickgelu|dinov2|plus|miil))*$"
)


def is_hub_name(name: str) -> bool:
    """Say whether `name` is a timm model or a hub repository. A folder's path is absolute or starts with a dot."""
    return _HUB_NAME.fullmatch(name) is not None


def hub_id(name: str) -> str:
    """Return a hub name without timm's prefix `hf-hub:`. It may end in `@revision`."""
    return name.rpartition(":")[2]


def timm_name(name: str) -> str | None:
    """Return `name` as timm's own list has it, with any tag, or None for a folder or another repository."""
    model = hub_id(name).removeprefix("timm/")
    return model if is_hub_name(name) and re.fullmatch(_WORD, model) else None


def is_weights_name(filename: str) -> bool:
    """Say whether `filename` names a safetensors file, with no folder before it."""
    return len(filename) < 256 and re.fullmatch(rf"{_WORD}\.safetensors", filename, re.ASCII) is not None


def shown_name(name: str) -> str:
    """Return the name to write into files that are passed on. A folder gives its own name, without its path."""
    return name if is_hub_name(name) else Path(name).name


def checkpoint_file(name: str, filename: str) -> Path:
    """Return one file of a checkpoint, downloading it if `name` is a hub repository."""
    if not is_hub_name(name):
        if not (Path(name) / filename).is_file():
            raise AcclimateError("backbone_not_found", f"The backbone folder {name} has no {filename}.")
        return Path(name) / filename
    from acclimate.core.contract.hub import hub_file  # the install that only serves a model lacks the hub's client

    return hub_file(hub_id(name), filename)


def checkpoint_config(name: str, filename: str = "config.json") -> dict[str, Any]:
    """Return a checkpoint's JSON settings. timm's have `architecture`; transformers' have `model_type`."""
    if filename == "config.json" and (model := timm_name(name)):
        return {"architecture": model}
    try:
        return dict(json.loads(checkpoint_file(name, filename).read_bytes()))
    except (TypeError, ValueError) as error:
        raise AcclimateError("backbone_invalid", f"{filename} of the backbone '{name}' is not JSON.") from error


def siglip_tower(name: str, tower: Literal["vision", "text"]) -> dict[str, Any]:
    return _SIGLIP_BASE | dict(checkpoint_config(name).get(f"{tower}_config", {}))


def reads_text(name: str) -> bool:
    return checkpoint_config(name).get("model_type") == SIGLIP


def family_of(name: str) -> str:
    """Return the encoder's family, such as `dinov2`, which is the same for all its sizes and in either format."""
    config = checkpoint_config(name)
    kind = str(config.get("model_type") or config["architecture"])
    return next((family for family in ("dinov2", SIGLIP) if family in kind), kind)


def patch_size(name: str) -> int | None:
    """Return the patch size, or None if the checkpoint's settings do not give it, as for a timm model."""
    patch = (siglip_tower(name, "vision") if reads_text(name) else checkpoint_config(name)).get("patch_size")
    return patch if isinstance(patch, int) else None


def weight_files(name: str) -> list[Path]:
    """Return a checkpoint's `model.safetensors`, or else the shards that its index names."""
    try:
        return [checkpoint_file(name, "model.safetensors")]
    except AcclimateError as missing:
        try:
            checkpoint_file(name, WEIGHTS_INDEX)
        except AcclimateError:
            raise missing from missing.__cause__
    places = checkpoint_config(name, WEIGHTS_INDEX).get("weight_map")
    shards = sorted(set(map(str, places.values()))) if isinstance(places, dict) else []
    if not shards or not all(map(is_weights_name, shards)):
        raise AcclimateError(
            "backbone_invalid", f"{WEIGHTS_INDEX} of the backbone '{name}' must name safetensors files beside it."
        )
    return [checkpoint_file(name, shard) for shard in shards]


def state_dict_files(
    filename: str, architecture: str, mean: str | None = None, std: str | None = None
) -> tuple[str, bytes]:
    """Return the file name and the `config.json` that turn a timm state dict into a checkpoint folder."""
    ending = filename.lower().rpartition(".")[2]
    if ending not in ("safetensors", "pth", "pt", "bin") or not re.fullmatch(_WORD, architecture):
        raise AcclimateError(
            "backbone_invalid",
            "Give a .safetensors or .pth file, and its architecture's name in timm, such as resnet50.",
        )
    scaling = {name: _per_colour(name, text) for name, text in (("mean", mean), ("std", std)) if text}
    config = json.dumps({"architecture": architecture, "state_dict": True, **scaling}).encode()
    return "model.safetensors" if ending == "safetensors" else PICKLED_WEIGHTS, config


def _per_colour(name: str, text: str) -> list[float]:
    """Parse a mean or a deviation into values for red, green and blue. A single number serves for all three."""
    values = [float(each) if re.fullmatch(r"\d*\.?\d+", each.strip()) else -1 for each in text.split(",")]
    if len(values) not in (1, 3) or not all(0 <= each <= 1 and (each or name == "mean") for each in values):
        raise AcclimateError("backbone_invalid", f"Give the {name} for pixels from 0 to 1, such as 0.5,0.5,0.5.")
    return values * (3 // len(values))


def activation(config: dict[str, Any]) -> str | None:
    """Return timm's name for a transformers checkpoint's activation. SwiGLU uses SiLU, whatever `hidden_act` is."""
    given = "silu" if config.get("use_swiglu_ffn") else str(config.get("hidden_act", "gelu"))
    if given not in ACTIVATIONS:
        raise AcclimateError(
            "backbone_unsupported",
            f"The backbone's activation (hidden_act) is '{given}'. Use one with any of: {', '.join(ACTIVATIONS)}.",
        )
    return ACTIVATIONS[given]


def has_attention(name: str) -> bool:
    """Say whether the encoder is a plain vision transformer with a class token. Refuse an unsupported kind."""
    config = checkpoint_config(name)
    if "architecture" in config:
        return _VIT_WITH_CLASS_TOKEN.match(config["architecture"].partition(".")[0]) is not None
    if reads_text(name):
        activation(siglip_tower(name, "vision"))
        return False
    if config.get("model_type") not in TRANSFORMERS_TYPES:
        raise AcclimateError(
            "backbone_unsupported",
            f"The backbone '{name}' is a '{config.get('model_type')}' checkpoint. Use a timm model, such as "
            "resnet50.a1_in1k, or a ViT, MAE, DINOv2 or SigLIP checkpoint in the transformers format.",
        )
    activation(config)
    return True


def nearest_size(size: int, patch: int) -> int:
    return max(2, round(size / patch)) * patch


def check_size(name: str, size: int, patch: int) -> None:
    if size % patch or size < 2 * patch:
        raise AcclimateError(
            "image_size",
            f"The backbone '{name}' reads patches of {patch} px, so the image size must be a multiple of "
            f"{patch}, from {2 * patch} up. Try {nearest_size(size, patch)}.",
        )
