"""Which patches each masked view keeps, given the last block's class-token attention scores."""

import torch
from torch import Tensor

KEPT_SHARE = 0.25
COMMITTEE_SIZE = 2


def _kept(patches: int) -> int:
    return max(1, int(patches * KEPT_SHARE))


def committee_masks(scores: Tensor, prefix: int) -> Tensor:
    """Return the patch indices `[B, k, P/4]` of PACMAC's committee.

    Member j keeps the attention ranks j, j+k, j+2k and so on. `scores` `[B, heads, prefix + P]` precede the softmax.
    """
    attention = scores.softmax(-1)[..., prefix:].mean(1)
    ranked = attention.topk(COMMITTEE_SIZE * _kept(attention.shape[1])).indices
    return ranked.view(len(ranked), -1, COMMITTEE_SIZE).transpose(1, 2)


def attention_masks(scores: Tensor, prefix: int) -> Tensor:
    """Return the patch indices `[B, 2, P/4]` of SEEBS's attention and non-attention views (Eqs. 5 and 6).

    They are the top patches of A (softmax) and A′ (softmin) of `scores` `[B, heads, prefix + P]`, averaged over heads.
    """
    patches = scores[..., prefix:]
    maps = torch.stack([patches.softmax(-1).mean(1), (-patches).softmax(-1).mean(1)], dim=1)
    return maps.topk(_kept(patches.shape[-1])).indices


def random_mask(images: int, patches: int) -> Tensor:
    """Draw the indices `[B, P/4]` of the patches that MAE leaves visible."""
    return torch.rand(images, patches).argsort(1)[:, : _kept(patches)]
