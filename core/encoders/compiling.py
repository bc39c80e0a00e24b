"""`torch.compile` for a network that trains."""

import torch
from timm.layers.drop import DropPath
from timm.models.vision_transformer import Block
from torch import Tensor, nn


def compile_blocks(network: nn.Module) -> None:
    """Compile each repeated block in place. Equal blocks share their code, and the weights keep their names.

    Each shape gets code of its own, since a training has few shapes and they never change.
    """
    for block in (block for part in network.children() if isinstance(part, nn.Sequential) for block in part):
        if isinstance(block, Block):
            rate, device = getattr(block.drop_path1, "drop_prob", 0.0), next(block.parameters()).device
            block.drop_path1 = block.drop_path2 = _SharedDropPath(rate).to(device)
        block.compile(dynamic=False)


class _SharedDropPath(DropPath):
    """Keep the rate in a tensor. It differs by block, so as a number it would have each block compiled anew."""

    kept: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__(rate)
        self.register_buffer("kept", torch.tensor(1 - rate), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return x * (torch.rand(len(x), 1, 1, device=x.device) < self.kept) / self.kept if self.training else x
