"""CADA (Kurmi et al., CVPR 2019), aleatoric variant: attention to the features that the discriminator is sure of."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.methods.adversarial import Host, Pass, discriminator, reverse_gradient
from acclimate.core.training.head import Head, bottleneck, hidden_classifier
from acclimate.core.training.task import Batch, Task

DRAWS = 100
HIDDEN = 128
SMOOTHING = 0.1
ALEATORIC_WEIGHT = 0.2


def aleatoric_loss(logits: Tensor, v: Tensor, labels: Tensor) -> Tensor:
    """Return the aleatoric loss B = ℓ·(1 + mean_j ELU(ℓ − ℓ_j)) + ⟨e^v − 1⟩ for logits `[B, C]` and variances v `[B]`.

    ℓ is the cross-entropy, and ℓ_j is ℓ with N(0, v) noise on the logits.
    """
    noisy = logits[..., None] + (v + 1e-12).sqrt()[:, None, None] * torch.randn(*logits.shape, DRAWS, device=v.device)
    plain = functional.cross_entropy(logits, labels)
    drawn = functional.cross_entropy(noisy, labels[:, None].expand(-1, DRAWS), reduction="none").mean(0)
    return plain * (1 + functional.elu(plain - drawn).mean()) + v.expm1().mean()


def certainty_attention(f: Tensor, v: Tensor) -> Tensor:
    """Return 1 + clip((1−v)a, 0, 1) for f `[B, D]` and v `[B]`. a is the softmax of the positive r = −f⊙∂(v²/2)/∂f."""
    (gradient,) = torch.autograd.grad(v.square().sum() / 2, f, retain_graph=True)
    r = -f.detach() * gradient
    return 1 + ((1 - v.detach())[:, None] * r.masked_fill(r <= 0, -1000).softmax(1)).clamp(0, 1)


class Cada(Host):
    def __init__(self, task: Task) -> None:
        super().__init__(task, Head(task.read_width, bottleneck(task), hidden_classifier(task, HIDDEN)))
        self.class_variance = nn.Linear(HIDDEN, 1)
        self.adversary = discriminator(task.feature_width, task.recipe.adversary_width, outputs=3)

    def discriminate(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits `[B, 2]` of target and source, and their variance v `[B]`."""
        outputs = self.adversary(features)
        return outputs[:, :2], functional.softplus(outputs[:, 2])

    def domain_logit(self, features: Tensor, logits: Tensor) -> Tensor:
        return self.discriminate(features)[0].diff()[:, 0]

    def attention(self, features: Tensor) -> Tensor:
        """Return the certainty attention `[B, D]` that multiplies the features. It has no gradient."""
        f = features.detach().requires_grad_()
        return certainty_attention(f, self.discriminate(f)[1])

    def host_losses(self, batch: Batch, seen: Pass, weights: Tensor) -> dict[str, Tensor]:
        assert isinstance(self.head.classifier, nn.Sequential)
        labelled = seen.features[: len(batch.labels)]
        hidden = self.head.classifier[:-1](labelled * self.attention(labelled))
        logits, class_v = self.head.classifier[-1](hidden), functional.softplus(self.class_variance(hidden))[:, 0]
        domains, v = self.discriminate(reverse_gradient(seen.features, self.reversal(batch)))
        source, target = (
            aleatoric_loss(domains[rows], v[rows], seen.is_source[rows].long())
            for rows in (seen.is_source, ~seen.is_source)
        )
        return {
            "classification": functional.cross_entropy(logits, batch.labels, label_smoothing=SMOOTHING),
            "class variance": ALEATORIC_WEIGHT * aleatoric_loss(logits, class_v, batch.labels),
            "domain": self.domain_loss(domains.diff()[:, 0], seen.is_source, weights),
            "domain variance": ALEATORIC_WEIGHT * (source + target) / 2,
        }
