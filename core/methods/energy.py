"""Free energy, and the two losses that SEEBS builds on it: SCAL and SCON."""

import torch
from torch import Tensor, nn


def free_energy(logits: Tensor) -> Tensor:
    """Return F = −logsumexp(z) `[...]` for logits z `[..., C]`, with τ = 1. A class's energy is E = −z."""
    return -logits.logsumexp(-1)


def energy_selection(energies: Tensor) -> Tensor:
    """Return r `[B]` (Eq. 7): whether F `[B, 2]` is strictly lower in the attention than in the non-attention view."""
    return energies[:, 0] < energies[:, 1]


class RunningMoments(nn.Module):
    """Track the mean and the biased variance as m·old + (1−m)·batch (Eqs. 12 and 13). The first batch starts them."""

    mean: Tensor
    variance: Tensor
    started: Tensor

    def __init__(self, momentum: float, *shape: int) -> None:
        super().__init__()
        self.momentum = momentum
        self.register_buffer("mean", torch.zeros(shape))
        self.register_buffer("variance", torch.ones(shape))
        self.register_buffer("started", torch.tensor(False))

    @torch.no_grad()
    def update(self, values: Tensor) -> None:
        """Update the moments with `values` `[B, *shape]`. A single sample has no variance, so it is passed over."""
        if len(values) > 1:
            share = 1 - self.momentum * self.started
            self.mean.lerp_(values.mean(0), share)
            self.variance.lerp_(values.var(0, correction=0), share)
            self.started.fill_(True)

    def standardise(self, values: Tensor) -> Tensor:
        """Update, then return the standardised `values` with no gradient at all.

        Detaching only the statistics would scale the gradient by 1 − 1/std, which reverses it when std < 1.
        """
        self.update(values)
        return (values.detach() - self.mean) / (self.variance + 1e-5).sqrt()


class Scal(nn.Module):
    """Compute L_ea = ⟨max(0, F − μ̃)⟩_t (Eq. 10) from logits `[B, C]`, where μ̃ tracks the source's mean F."""

    def __init__(self, momentum: float) -> None:
        super().__init__()
        self.source = RunningMoments(momentum)

    def forward(self, source_logits: Tensor, target_logits: Tensor) -> Tensor:
        self.source.update(free_energy(source_logits))
        return (free_energy(target_logits) - self.source.mean).relu().mean()


class Scon(nn.Module):
    """Compute L_n = λ⟨|F − F̃|⟩ + (1−λ)⟨‖E − Ẽ‖₂⟩ (Eq. 15) from one domain's logits `[B, C]`.

    A tilde marks a standardised value.
    """

    def __init__(self, classes: int, momentum: float, free_energy_share: float) -> None:
        super().__init__()
        self.share = free_energy_share
        self.free, self.by_class = RunningMoments(momentum), RunningMoments(momentum, classes)

    def forward(self, logits: Tensor) -> Tensor:
        free, energies = free_energy(logits), -logits
        free_term = (free - self.free.standardise(free)).abs().mean()
        class_term: Tensor = (energies - self.by_class.standardise(energies)).norm(dim=1).mean()
        return self.share * free_term + (1 - self.share) * class_term
