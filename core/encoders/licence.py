"""The licence of an encoder's weights, which an exported model contains."""

from contextlib import suppress

from huggingface_hub import ModelCard

from acclimate.core.contract.encoders import checkpoint_file
from acclimate.core.encoders.encoder import Encoder


def licence_of(name: str, encoder: Encoder) -> str | None:
    """Return the licence from timm's own record, or else from the checkpoint's model card, or None."""
    licence = getattr(encoder.network, "pretrained_cfg", {}).get("license")
    with suppress(Exception):  # a missing or malformed card must not fail a finished job
        licence = licence or ModelCard.load(checkpoint_file(name, "README.md")).data.license
    return str(licence) if licence else None
