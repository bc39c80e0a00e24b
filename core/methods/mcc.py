"""Minimum class confusion (Jin et al., ECCV 2020)."""

import torch
from torch import Tensor

from acclimate.core.features.views import Views
from acclimate.core.training.method import Method, Terms, certainty
from acclimate.core.training.task import Batch

TEMPERATURE = 2.5


def class_confusion(logits: Tensor) -> Tensor:
    """Return 1 − mean_c(M_cc / Σ_j M_cj) for logits `[B, C]`, where M = Σ_i a_i p_i p_iᵀ and a ∝ 1 + e^−H(p)."""
    p = (logits / TEMPERATURE).softmax(1)
    confusion = (certainty(logits / TEMPERATURE)[:, None] * p).T @ p
    return 1 - (confusion.diagonal() / confusion.sum(1).clamp(min=1e-12)).mean()


class Mcc(Method):
    def adapt(self, batch: Batch, views: Views) -> Terms:
        logits = self.head(views.augmented(torch.cat([batch.labelled, batch.unlabelled])))
        labelled, unlabelled = logits.split([len(batch.labelled), len(batch.unlabelled)])
        classification = self.cross_entropy(labelled, batch.labels)
        return Terms({"classification": classification, "confusion": class_confusion(unlabelled)})
