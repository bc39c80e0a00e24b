"""DANN with UPS (Rizve et al., ICLR 2021): pseudo-labels that are confident, and stable under dropout."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from acclimate.core.features.dropout import Dropout
from acclimate.core.features.modes import evaluating
from acclimate.core.features.views import Views
from acclimate.core.methods.adversarial import Pass
from acclimate.core.methods.dann import Dann
from acclimate.core.training.method import Signal, Terms, complement, masked_mean
from acclimate.core.training.task import Batch, Task

PASSES = 10


def stable_labels(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the positive and the negative labels, each `[B, C]`, from the logits `[K, B, C]` of K dropout passes."""
    deviation, mean = torch.std_mean(logits.softmax(2), dim=0)
    top = functional.one_hot(mean.argmax(1), mean.shape[1]).bool()
    positive = top & (mean >= 0.7) & (deviation < 0.05)
    deviation, mean = torch.std_mean((logits / 2).softmax(2), dim=0)
    return positive, ~top & ~positive.any(1, keepdim=True) & (mean < 0.05) & (deviation < 0.005)


def negative_cross_entropy(logits: Tensor, negative: Tensor) -> Tensor:
    """Average −ln(1−g) over each image's `negative` classes, then over the images with any. Inputs are `[B, C]`."""
    by_image = (-complement(logits.softmax(1)).log() * negative).sum(1) / negative.sum(1).clamp(min=1)
    return masked_mean(by_image, negative.any(1))


class DannUps(Dann):
    positive: Tensor
    negative: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self.head.classifier = nn.Sequential(Dropout(0.3), self.head.classifier)
        for name in ("positive", "negative"):
            self.register_buffer(name, torch.zeros(task.rows, task.classes, dtype=torch.bool))

    def host_losses(self, batch: Batch, seen: Pass, weights: Tensor) -> dict[str, Tensor]:
        logits = seen.logits[len(batch.labels) :]
        return super().host_losses(batch, seen, weights) | {
            "positive": masked_mean(-logits.log_softmax(1), self.positive[batch.unlabelled]),
            "negative": negative_cross_entropy(logits, self.negative[batch.unlabelled]),
        }

    def adapt(self, batch: Batch, views: Views) -> Terms:
        selected = self.positive[batch.unlabelled].any(1)
        return Terms(super().adapt(batch, views).losses, {"selected": selected.float().mean()})

    def after_epoch(self, views: Views) -> None:
        """Label the target afresh."""
        with evaluating(self, views):
            self.head.classifier.train()
            for rows in self.task.target.split(views.chunk):
                logits = self.head.classify(self.head.features(views.clean(rows)).expand(PASSES, -1, -1))
                self.positive[rows], self.negative[rows] = stable_labels(logits)

    def signals(self, rows: Tensor, views: Views) -> dict[str, Signal]:
        return {
            "selected": Signal(self.positive[rows].any(1), "Its label is confident, and stable under dropout."),
            "ups_negative_labels": Signal(self.negative[rows], "The classes that are steadily unlikely."),
        }
