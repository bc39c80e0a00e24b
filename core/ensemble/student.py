"""The one model that a job exports."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from sklearn.preprocessing import normalize

from acclimate.core.encoders.encoder import Encoder
from acclimate.core.ensemble.candidates import Trained
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.probe import FOLDS, probe_logits
from acclimate.core.features.neighbours import Integers

MOST_TRIED = 2000  # images of each domain, enough to tell two encoders that are two points apart


@dataclass(frozen=True)
class Student:
    """Under `auto` it has learnt from the teacher. Otherwise it is the candidate that the user chose."""

    encoder: Encoder
    """The network that its head reads: a pretrained one, or its own trained copy."""
    trained: Trained

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """`[S + T, C]`"""
        return self.trained.probabilities(self.trained.embeddings)

    @cached_property
    def labels(self) -> Integers:
        """`[T]`"""
        return np.asarray(self.probabilities[len(self.trained.method.task.source_labels) :].argmax(1))


def best_learner(ensemble: Ensemble, encoders: list[str], taught: Integers) -> str:
    """The encoder whose head best repeats the teacher's labels `[T]` on target images held out from it.

    Near-duplicates are held out together. Of equals, the first wins.
    """
    folds = ensemble.neighbourhood.groups[:MOST_TRIED] % FOLDS

    def repeated(encoder: str) -> int:
        source, target = (rows[:MOST_TRIED] for rows in ensemble.split(normalize(ensemble.embeddings[encoder].tokens)))
        features, labels = np.vstack([source, target]), np.r_[ensemble.source_labels[:MOST_TRIED], taught[:MOST_TRIED]]
        right = 0
        for fold in np.unique(folds):
            unseen = np.r_[np.zeros(len(source), dtype=bool), folds == fold]
            logits = probe_logits(features[~unseen], labels[~unseen], features[unseen], ensemble.classes)
            right += int((logits.argmax(1) == labels[unseen]).sum())
        return right

    return max(encoders, key=repeated) if len(encoders) > 1 else encoders[0]
