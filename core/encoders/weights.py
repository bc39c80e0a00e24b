"""A checkpoint's tensors, under the keys that timm gives them."""

import re
from collections.abc import Sequence
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor


def read_weights(files: list[Path]) -> dict[str, Tensor]:
    return {key: tensor for file in files for key, tensor in load_file(file).items()}


def renamed(
    checkpoint: dict[str, Tensor], query_key_value: Sequence[str], renamings: Sequence[tuple[str, str]]
) -> dict[str, Tensor]:
    """Rename the keys by pairs of pattern and replacement, and join each attention's three layers as its query."""
    weights, (query, *others) = {}, query_key_value
    for key, tensor in checkpoint.items():
        if any(part in key for part in others):
            continue
        if query in key:
            tensor = torch.cat([checkpoint[key.replace(query, part)] for part in query_key_value])
        for pattern, replacement in renamings:
            key = re.sub(pattern, replacement, key)
        weights[key] = tensor
    return weights
