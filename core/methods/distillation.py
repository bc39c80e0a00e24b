"""Turns the teacher's labels into one model, so that their gains hold for later images too."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from acclimate.core.features.views import Views
from acclimate.core.training.head import Head
from acclimate.core.training.method import Method, Terms
from acclimate.core.training.task import Batch, Task, class_balance

SHARPENING = 2
"""The power of the teacher's probabilities. A mean of candidates is too flat for the model to copy its labels."""


class Distillation(Method):
    teacher: Tensor

    def __init__(self, task: Task, teacher: Tensor) -> None:
        """Learn from `teacher` `[T, C]`, which has class probabilities for each target image, answered ones too."""
        task = replace(task, unlabelled=torch.cat([task.unlabelled, task.given[:, 0]]))
        hidden = task.recipe.bottleneck
        bottleneck = nn.Sequential(nn.Linear(task.width, hidden), nn.ReLU())
        super().__init__(task, Head(task.width, bottleneck, nn.Linear(hidden, task.classes)))
        self.register_buffer("teacher", nn.functional.normalize(teacher.float() ** SHARPENING, p=1))
        self._weights = class_balance(self._taught(task.unlabelled).argmax(1)).sqrt()

    def _taught(self, rows: Tensor) -> Tensor:
        return self.teacher[rows - len(self.task.source_labels)]

    def unlabelled_weights(self) -> Tensor:
        """Return sampling weights that draw rare classes more often, so that they survive."""
        return self._weights

    def adapt(self, batch: Batch, views: Views) -> Terms:
        logits = self.head(views.augmented(torch.cat([batch.labelled, batch.unlabelled])))
        labelled, unlabelled = logits.split([len(batch.labelled), len(batch.unlabelled)])
        taught = self.cross_entropy(unlabelled, self._taught(batch.unlabelled))
        return Terms({"classification": self.cross_entropy(labelled, batch.labels), "distillation": taught})
