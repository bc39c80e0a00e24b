"""SENTRY (Prabhu et al., ICCV 2021): lowers an image's entropy if distortion leaves its label, and else raises it."""

from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import Views
from acclimate.core.methods.committee import last_member
from acclimate.core.training.head import Head, bottleneck
from acclimate.core.training.method import Method, Signal, Terms, entropy
from acclimate.core.training.task import Batch, Task, class_balance

TEMPERATURE = 0.05
REMEMBERED = 256
DIVERSITY_WEIGHT = 0.1


def majority_vote(clean: Tensor, committee: Tensor) -> tuple[Tensor, Tensor]:
    """Return whether most of `committee` `[B, k, C]` agree with `clean` `[B, C]`, and the majority's last logits.

    The results have the shapes `[B]` and `[B, C]`.
    """
    agrees = committee.argmax(2) == clean.argmax(1, keepdim=True)
    consistent = agrees.float().mean(1) > 0.5
    return consistent, last_member(committee, agrees == consistent[:, None])


def selective_entropy(logits: Tensor, consistent: Tensor) -> Tensor:
    """Return the mean entropy of logits `[B, C]`, counted as positive for the `consistent` `[B]`, else negative."""
    return (torch.where(consistent, 1, -1) * entropy(logits)).mean()


def diversity_loss(logits: Tensor, recent: Tensor) -> Tensor:
    """Return ⟨Σ_c g_c ln p_c⟩ for logits `[B, C]`, where p is the histogram of the `recent` pseudo-labels `[n]`."""
    p = recent.bincount(minlength=logits.shape[1]) / len(recent)
    return (logits.softmax(1) * (p + 1e-12).log()).sum(1).mean()


class _Sphere(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return functional.normalize(features, dim=-1) / TEMPERATURE


class Sentry(Method):
    labels: Tensor
    """The latest pseudo-label of each row."""
    recent: Tensor

    def __init__(self, task: Task) -> None:
        classifier = nn.Sequential(_Sphere(), nn.Linear(task.feature_width, task.classes, bias=False))
        head = Head(task.read_width, bottleneck(task), classifier)
        super().__init__(replace(task, recipe=replace(task.recipe, balanced=True)), head)
        self.register_buffer("labels", torch.zeros(task.rows, dtype=torch.long))
        self.register_buffer("recent", torch.arange(REMEMBERED) % task.classes)

    def before_adaptation(self, views: Views) -> None:
        with evaluating(self, views):
            for rows in self.task.unlabelled.split(views.chunk):
                self.labels[rows] = self.head(views.clean(rows)).argmax(1)

    def unlabelled_weights(self) -> Tensor:
        return class_balance(self.labels[self.task.unlabelled])

    def adapt(self, batch: Batch, views: Views) -> Terms:
        clean = self.head(views.clean(batch.unlabelled))
        self.labels[batch.unlabelled] = clean.argmax(1)
        self.recent = torch.cat([self.recent, clean.argmax(1)])[-REMEMBERED:]
        consistent, logits = majority_vote(clean, self.head(views.perturbed(batch.unlabelled)))
        losses = self.fit_source(batch, views).losses | {
            "entropy": selective_entropy(logits, consistent),
            "diversity": DIVERSITY_WEIGHT * diversity_loss(clean, self.recent),
        }
        return Terms(losses, {"selected": consistent.float().mean()})

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        consistent, _ = majority_vote(self.head(views.clean(rows)), self.head(views.perturbed(rows)))
        return {"selected": Signal(consistent, "Two of three distorted views give the whole image's label.")}
