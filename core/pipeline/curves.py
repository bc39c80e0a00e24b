"""The one place where a job reads the labels that only score. They draw a curve, and change nothing."""

import numpy as np
import torch

from acclimate.core.contract.job import Labels
from acclimate.core.features.modes import evaluating
from acclimate.core.features.sample import Sample
from acclimate.core.measuring.sampling import NONE
from acclimate.core.training.loop import Step


class Scorer:
    def __init__(self, sample: Sample, labels: Labels) -> None:
        """Keep the labels that score images of the sample. An image whose label trains is never scored."""
        rows = sample.whole
        truths = {at: label for at, label in rows.positions(labels).items() if at not in rows.given}
        places = sample.places[list(truths)]
        self._places = places[places >= 0]
        self._truths = np.array([NONE if label is None else label for label in truths.values()], int)[places >= 0]

    def score_epoch(self, step: Step) -> None:
        """Add the accuracy in the sample to the epoch that `step` ended, if any. A restored epoch has it already."""
        if step.epoch is None or not len(self._places) or "accuracy" in step.epoch.shares:
            return
        with torch.random.fork_rng(), evaluating(step.method):
            logits = step.method.head(step.views.embed(step.method.task.target[self._places]))
        step.epoch.shares["accuracy"] = float(np.mean(logits.argmax(1).cpu().numpy() == self._truths))
