"""UTEP (Hu et al., ECCV 2022): a plug-in that weighs images by how unsure the host's discriminator is."""

import torch
from torch import Tensor, nn

from core.methods.adversarial import Host, Pass
from core.methods.dann import Dann
from core.methods.method import Method, Signal, Stage, Terms, masked_mean
from core.training.modes import evaluating
from core.training.task import Batch, Task
from core.training.views import Views

BIAS_PASSES = 3


def uncertainty(host: Host, seen: Pass, passes: int) -> Tensor:
    """Eq. 4: u, the variance of d over K dropout passes on fixed features → `[B]`."""
    logit = host.domain_logit(seen.features.repeat(passes, 1), seen.logits.repeat(passes, 1))
    return logit.sigmoid().view(passes, -1).var(0, correction=0)


def transferability_weight(u: Tensor) -> Tensor:
    """Eq. 5: μ = (u − min u) / max u over one domain, and 0 if max u is 0; `[N]`."""
    return (u - u.min()) / u.max().clamp(min=torch.finfo(u.dtype).tiny)


def bias_loss(u: Tensor, is_source: Tensor) -> Tensor:
    """Eq. 7: L_bias = ½(⟨u²⟩_s + ⟨u²⟩_t); u `[B]`."""
    return (masked_mean(u**2, is_source) + masked_mean(u**2, ~is_source)) / 2


def positive_loss(logits: Tensor, s: Tensor, positive: Tensor) -> Tensor:
    """Eq. 15: L_pce, the mean of −s·g ln g over the `positive` entries; logits `[B, C]`, s `[B]`."""
    return masked_mean(-s[:, None] * logits.softmax(1) * logits.log_softmax(1), positive)


def negative_loss(logits: Tensor, s: Tensor, negative: Tensor) -> Tensor:
    """Eq. 17: L_nce, the mean of −s(1−g) ln(1−g) over the `negative` entries; logits `[B, C]`, s `[B]`."""
    rest = (1 - logits.softmax(1)).clamp(min=1e-7)
    return masked_mean(-s[:, None] * rest * rest.log(), negative)


class Utep(Method):
    u: Tensor
    mu: Tensor

    def __init__(self, host: Host) -> None:
        super().__init__(host.task, host.head)
        self.host = host
        self.options = host.task.config.utep
        self._dropouts = [module for module in host.adversary.modules() if isinstance(module, nn.Dropout)]
        if not self._dropouts:
            raise ValueError("UTEP measures dropout variance, and this host's adversary has no dropout.")
        rows = len(host.task.source) + len(host.task.target)
        self.register_buffer("u", torch.zeros(rows))
        self.register_buffer("mu", torch.zeros(rows))

    def pseudo_labels(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Eqs. 14 and 16: the positive and the negative entries, each `[B, C]`."""
        g = logits.detach().softmax(1)
        return g >= self.options.positive_threshold, g <= self.options.negative_threshold

    def adapt(self, batch: Batch, views: Views) -> Terms:
        seen = self.host.forward_pass(torch.cat([batch.labelled, batch.unlabelled]), views)
        losses = self.host.host_losses(batch, seen, 1 + self.mu[seen.rows])
        u = uncertainty(self.host, seen, BIAS_PASSES)
        losses["bias"] = self.options.bias_weight * batch.epochs_done * bias_loss(u, seen.is_source)
        logits, s = seen.logits[len(batch.labels) :], 1 - self.mu[batch.unlabelled]
        positive, negative = self.pseudo_labels(logits)
        losses["positive"] = positive_loss(logits, s, positive)
        losses["negative"] = negative_loss(logits, s, negative)
        return Terms(losses, {"selected": positive.any(1).float().mean()})

    def before_stage(self, stage: Stage, views: Views) -> None:
        self.host.before_stage(stage, views)

    def after_backward(self) -> None:
        self.host.after_backward()

    def after_epoch(self, views: Views) -> None:
        """Rebuild the table of u and μ, one domain at a time."""
        self.host.after_epoch(views)
        with evaluating(self, views):
            for dropout in self._dropouts:
                dropout.train()
            for domain in (self.task.source, self.task.target):
                for rows in domain.split(views.chunk):
                    self.u[rows] = uncertainty(self.host, self.host.forward_pass(rows, views), self.options.passes)
                self.mu[domain] = transferability_weight(self.u[domain])

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        positive, negative = self.pseudo_labels(self.head(views.clean(rows)))
        return {
            "selected": Signal(positive.any(1), "It has a positive pseudo-label."),
            "u": Signal(self.u[rows], "How much the domain discriminator's answer varies under dropout."),
            "mu": Signal(self.mu[rows], "μ: u scaled to between 0 and 1. It raises the image's weight in alignment."),
            "s": Signal(1 - self.mu[rows], "1 − μ: the weight of its pseudo-labels. Not a chance of being right."),
            "positive_labels": Signal(positive, "The classes that it was trained towards."),
            "negative_labels": Signal(negative, "The classes that it was trained away from."),
        }


def dann_utep(task: Task) -> Utep:
    return Utep(Dann(task))
