"""UTEP (Hu et al., ECCV 2022): a plug-in that weighs images by how unsure the host's discriminator is."""

import torch
from torch import Tensor, nn

from acclimate.core.contract.config import Form
from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import Views
from acclimate.core.methods.adversarial import Host, Pass
from acclimate.core.training.method import Method, Signal, Terms, complement, masked_mean
from acclimate.core.training.task import Batch

BIAS_PASSES = 3


def uncertainty(host: Host, seen: Pass, passes: int, divisor: Form = "paper") -> Tensor:
    """Return u `[B]` (Eq. 4): the variance of d over K dropout passes on fixed features."""
    d = host.domain_logits(seen.features, seen.logits, passes).sigmoid()
    return d.var(0, correction=int(divisor == "code"))


def transferability_weight(u: Tensor) -> Tensor:
    """Return μ = (u − min u) / max u (Eq. 5), of shape `[N]`. It is 0 if max u is 0."""
    return (u - u.min()) / u.max().clamp(min=torch.finfo(u.dtype).tiny)


def bias_loss(u: Tensor, domains: list[Tensor], reduction: Form = "code") -> Tensor:
    """Return L_bias = ½(⟨u²⟩_s + ⟨u²⟩_t), or the paper's Σu² (Eq. 7). u and each counted domain's mask are `[B]`."""
    terms = [masked_mean(u**2, rows) / 2 if reduction == "code" else (u**2 * rows).sum() for rows in domains]
    return sum(terms, u.new_zeros(()))


def positive_terms(logits: Tensor, s: Tensor, s_position: Form = "paper") -> Tensor:
    """Return −s·g ln g (Eq. 15), or the code's −sg ln(sg), as `[B, C]`, for logits `[B, C]` and s `[B]`."""
    terms, log = -s[:, None] * logits.softmax(1), logits.log_softmax(1)
    return terms * (log if s_position == "paper" else log + s[:, None].clamp(min=1e-7).log())


def negative_terms(logits: Tensor, s: Tensor, s_position: Form = "paper") -> Tensor:
    """Return −s(1−g) ln(1−g) (Eq. 17), or the code's −(1−sg) ln(1−sg). It and the logits are `[B, C]`; s is `[B]`."""
    outside, inside = (s[:, None], 1) if s_position == "paper" else (1, s[:, None])
    rest = complement(inside * logits.softmax(1))
    return -outside * rest * rest.log()


def pseudo_label_loss(terms: Tensor, chosen: Tensor, mean: Form = "code") -> Tensor:
    """Return L_pce or L_nce: the `chosen` terms' mean, or the paper's mean of each image's sum. Both are `[B, C]`."""
    return masked_mean(terms, chosen) if mean == "code" else (terms * chosen).sum(1).mean()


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
        self.register_buffer("u", torch.zeros(host.task.rows))
        self.register_buffer("mu", torch.zeros(host.task.rows))

    def pseudo_labels(self, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Return the positive and the negative pseudo-labels, each of shape `[B, C]` (Eqs. 14 and 16)."""
        g = logits.detach().softmax(1)
        return g >= self.options.positive_threshold, g <= self.options.negative_threshold

    def domain_weights(self, seen: Pass) -> Tensor:
        """Return the domain loss's weights `[B]`: 1 + μ in the domains that SIW and TIW switch on (Eq. 6)."""
        weights = 1 + self.mu[seen.rows] * torch.where(seen.is_source, self.options.siw, self.options.tiw)
        return 2 * weights if self.options.domain_loss == "paper" else weights

    def bias_losses(self, batch: Batch, seen: Pass) -> dict[str, Tensor]:
        """Return α_bias·L_bias, from fresh passes that bypass the reversal, so features and adversary both lower it."""
        options = self.options
        domains = [rows for rows, counts in ((seen.is_source, options.sbl), (~seen.is_source, options.tbl)) if counts]
        if not domains:
            return {}
        u = uncertainty(self.host, seen, BIAS_PASSES, options.variance_divisor)
        return {"bias": options.bias_weight * batch.epochs_done * bias_loss(u, domains, options.bias_reduction)}

    def pseudo_label_losses(self, batch: Batch, seen: Pass) -> dict[str, Tensor]:
        """Return the terms of α_tce·(L_pce + α_nce·L_nce) (Eq. 18). Images that the user labelled get neither."""
        options, losses = self.options, {}
        logits, s = seen.logits[len(batch.labels) :], 1 - self.mu[batch.unlabelled]
        if options.pseudo_label_rows == "code":
            source = seen.logits[seen.is_source]
            logits, s = torch.cat([source, logits]), torch.cat([s.new_ones(len(source)), s])
        positive, negative = self.pseudo_labels(logits)
        if options.pce:
            terms = positive_terms(logits, s, options.s_position)
            losses["positive"] = pseudo_label_loss(terms, positive, options.pseudo_label_mean)
        if options.nce:
            terms = negative_terms(logits, s, options.s_position)
            losses["negative"] = options.negative_weight * pseudo_label_loss(terms, negative, options.pseudo_label_mean)
        return {name: options.pseudo_label_weight * loss for name, loss in losses.items()}

    def adapt(self, batch: Batch, views: Views) -> Terms:
        """Return the whole objective (Eq. 19): the host's weighted losses, and the bias and pseudo-label losses."""
        seen = self.host.forward_pass(torch.cat([batch.labelled, batch.unlabelled]), views)
        losses = self.host.host_losses(batch, seen, self.domain_weights(seen))
        losses |= self.bias_losses(batch, seen) | self.pseudo_label_losses(batch, seen)
        positive, _ = self.pseudo_labels(seen.logits[len(batch.labels) :])
        return Terms(losses, {"selected": positive.any(1).float().mean()})

    def before_adaptation(self, views: Views) -> None:
        self.host.before_adaptation(views)

    def after_backward(self, views: Views) -> None:
        self.host.after_backward(views)

    def after_epoch(self, views: Views) -> None:
        """Rebuild the table of u and μ."""
        self.host.after_epoch(views)
        options, domains = self.options, [self.task.source, self.task.target]
        with evaluating(self, views):
            for dropout in self._dropouts:
                dropout.train()
            for rows in (chunk for domain in domains for chunk in domain.split(views.chunk)):
                seen = self.host.forward_pass(rows, views)
                self.u[rows] = uncertainty(self.host, seen, options.passes, options.variance_divisor)
        for rows in domains if options.mu_range == "code" else [torch.cat(domains)]:
            self.mu[rows] = transferability_weight(self.u[rows])

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        positive, negative = self.pseudo_labels(self.head(views.clean(rows)))
        threshold = self.options.positive_threshold
        return {
            "selected": Signal(positive.any(1), f"Its confidence is at least {100 * threshold:g}% (β)."),
            "u": Signal(self.u[rows], "How much the domain discriminator's answer varies under dropout."),
            "mu": Signal(self.mu[rows], "μ: u scaled to between 0 and 1. It raises the image's weight in alignment."),
            "s": Signal(1 - self.mu[rows], "1 − μ: the weight of its pseudo-labels. Not a chance of being right."),
            "positive_labels": Signal(positive, "The classes that it was trained towards."),
            "negative_labels": Signal(negative, "The classes that it was trained away from."),
        }
