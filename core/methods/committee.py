"""PACMAC's committee of masked views (Prabhu et al., NeurIPS 2022), on which SEEBS builds."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from acclimate.core.training.method import Signal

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
    """Return the committee's vote, from the logits of the clean view `[B, C]` and of the members `[B, k, C]`."""
    confidence, label = clean.detach().softmax(1).max(1)
    members = committee.argmax(2)
    agrees = members == label[:, None]
    return Vote(label, members, agrees.all(1) | (confidence > CONFIDENT), last_member(committee, agrees))


def last_member(committee: Tensor, eligible: Tensor) -> Tensor:
    """Return the logits `[B, C]` of the last `eligible` `[B, k]` member of `committee` `[B, k, C]`, or zeros."""
    logits = torch.zeros_like(committee[:, 0])
    for member in range(committee.shape[1]):
        logits = torch.where(eligible[:, member, None], committee[:, member], logits)
    return logits


def vote_signals(vote: Vote) -> dict[str, Signal]:
    members = functional.one_hot(vote.members, vote.logits.shape[1]).bool().unbind(1)
    return {
        "q": Signal(vote.q, "Both masked views give the whole image's label, or its confidence is over 0.5."),
        **{
            f"committee_vote_{number}": Signal(member, f"The class that masked view {number} gives.")
            for number, member in enumerate(members, start=1)
        },
    }
