"""PACMAC's committee of masked views (Prabhu et al., NeurIPS 2022), on which SEEBS builds."""

from typing import NamedTuple

import torch
from torch import Tensor

CONFIDENT = 0.5


class Vote(NamedTuple):
    label: Tensor
    """ŷ `[B]`, from the clean view."""
    members: Tensor
    """Each member's class, `[B, k]`."""
    q: Tensor
    """`[B]`: all members give ŷ, or the clean view is confident."""
    logits: Tensor
    """`[B, C]`: those of the last member that gives ŷ; zeros, with no gradient, if none does."""


def committee_vote(clean: Tensor, committee: Tensor) -> Vote:
    """Logits of the clean view `[B, C]` and of the members `[B, k, C]` → their vote."""
    confidence, label = clean.detach().softmax(1).max(1)
    members = committee.argmax(2)
    agrees = members == label[:, None]
    logits = torch.zeros_like(clean)
    for member in range(committee.shape[1]):
        logits = torch.where(agrees[:, member, None], committee[:, member], logits)
    return Vote(label, members, agrees.all(1) | (confidence > CONFIDENT), logits)
