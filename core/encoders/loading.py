"""Loading an encoder by name, from timm or from a transformers-format checkpoint."""

from safetensors import SafetensorError

from acclimate.core.contract.encoders import (
    check_size,
    checkpoint_config,
    has_attention,
    reads_text,
)
from acclimate.core.encoders.encoder import AttentionEncoder, Encoder
from acclimate.core.encoders.siglip import image_tower
from acclimate.core.encoders.timm_format import timm_network
from acclimate.core.encoders.transformers_format import transformers_network
from acclimate.core.errors import AcclimateError


def load_encoder(name: str, size: int, drop_path: float = 0.0) -> Encoder:
    """Load `name` for images of `size` pixels a side. A missing or surplus weight is an error."""
    config = checkpoint_config(name)
    kind = AttentionEncoder if has_attention(name) else Encoder
    try:
        if "architecture" in config:
            network = timm_network(name, config["architecture"], size, drop_path)
            mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
        else:
            build = image_tower if reads_text(name) else transformers_network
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
