"""The one place that reads a job's evaluation labels. They score, and change nothing."""

import numpy as np
import torch

from acclimate.core.contract.job import Answers
from acclimate.core.contract.result import AgainstBaseline, Evaluation, Measurement
from acclimate.core.features.modes import evaluating
from acclimate.core.features.neighbours import Flags, Integers
from acclimate.core.features.sample import Sample
from acclimate.core.inference.measuring import Claim, against_baseline, measure
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.training.loop import Step

NO_LABEL = -1


class Scorer:
    def __init__(self, sample: Sample, labels: Answers) -> None:
        """An image whose label trains is never scored."""
        rows = sample.whole
        truth = {at: label for at, label in rows.positions(labels).items() if at not in rows.given}
        self._positions = np.array(list(truth), dtype=int)
        self._truth = np.array([NO_LABEL if label is None else label for label in truth.values()], dtype=int)
        self._places = sample.places[self._positions]

    def score_epoch(self, step: Step) -> None:
        """Add the accuracy in the sample to the epoch that `step` ended, if any. One from a checkpoint has it."""
        if step.epoch is None or not (sampled := self._places >= 0).any() or "accuracy" in step.epoch.shares:
            return
        with torch.random.fork_rng(), evaluating(step.method):
            logits = step.method.head(step.views.embed(step.method.task.target[self._places[sampled]]))
        labels = logits.argmax(1).cpu().numpy()
        step.epoch.shares["accuracy"] = float(np.mean(labels == self._truth[sampled]))

    def at_end(
        self, labels: Integers, unadapted: Integers, selected: Flags | None, answered: Flags
    ) -> Evaluation | None:
        """Each argument has a value for every target image."""
        positions, truth = self._unseen(answered)
        if not len(truth):
            return None
        right = labels[positions] == truth
        among_selected = right[:0] if selected is None else right[selected[positions]]
        return Evaluation(
            images=len(right),
            accuracy=labelled_accuracy(int(right.sum()), len(right)),
            source_only_accuracy=np.mean(unadapted[positions] == truth),
            selected_precision=among_selected.mean() if len(among_selected) else None,
        )

    def measured(self, labels: Integers, unadapted: Integers, answered: Flags, claim: Claim) -> Measurement | None:
        positions, truth = self._unseen(answered)
        if not len(truth):
            return None
        changed = int((labels != unadapted)[~answered].sum())
        drawn = labels[positions].tolist(), unadapted[positions].tolist(), truth.tolist()
        return measure(*drawn, changed, int((~answered).sum()), claim)

    def against(self, labels: Integers, baseline: Integers, answered: Flags) -> AgainstBaseline | None:
        positions, truth = self._unseen(answered)
        drawn = labels[positions].tolist(), baseline[positions].tolist(), truth.tolist()
        return against_baseline(*drawn, int((labels != baseline)[~answered].sum())) if len(truth) else None

    def _unseen(self, answered: Flags) -> tuple[Integers, Integers]:
        unseen = ~answered[self._positions]
        return self._positions[unseen], self._truth[unseen]
