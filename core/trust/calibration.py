"""From the teacher's opinion to the chance that each class is right, and to a range for the accuracy."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats
from acclimate.core.contract.goals import Accuracy
from acclimate.core.learning.neighbours import Neighbourhood, class_means
from acclimate.core.trust.shift import Shift


class Calibration(NamedTuple):
    """The teacher's label is right with chance σ(slope·evidence + intercept)."""

    slope: float
    intercept: float


FITTED = Calibration(slope=1.84, intercept=-1.28)
"""It is a logistic regression on the field shifts and the suite, where their evidence was not in doubt."""

SMOOTHING = 0.01  # keeps logarithms finite; half and double score alike on the suite
CLASS_WEIGHT = 0.5  # the best AUROC on the suite of 0.25, 0.5 and 1
SHARED_MISTAKE = 1 / 3  # about what the field shifts in doubt need
"""Where the evidence is in doubt, the chance that the teacher's labels are no better than a guess."""
ABOVE_SOURCE = 0.1  # 0.2 scores alike on the suite, and 0.05 adds 0.6 to the estimate's error
"""How far the estimate may exceed the accuracy on held-out source images."""
LOW_MARGIN, HIGH_MARGIN = 0.05, 0.02  # these and the next three were chosen to cover the suite
LOW_SLOPE, HIGH_SLOPE = 0.35, 0.55  # times the expected error
HIGH_LIMIT = 0.4  # on that error


def evidence(teacher: Floats, neighbourhood: Neighbourhood, shift: Shift) -> Floats:
    """Return the evidence `[T]` for each of the teacher's labels.

    That is the label's lead over the runner-up plus how well its class holds together, times the alignment.
    """
    labels, classes = teacher.argmax(1), teacher.shape[1]
    distinct = neighbourhood.representatives
    among_neighbours = _lead(neighbourhood.spread(np.eye(classes, dtype=np.float32)[labels]))
    by_class = class_means(among_neighbours[distinct], labels[distinct], classes)
    return np.asarray((_lead(teacher) + CLASS_WEIGHT * by_class[labels]) * max(shift.alignment, 0))


def class_chances(teacher: Floats, strength: Floats, shift: Shift, calibration: Calibration) -> Floats:
    """Return the chance `[T, C]` that each class is the right one, given the `evidence` as `strength` `[T]`.

    What the teacher's label does not get is shared among the others, so any method's labels can be looked up here.
    """
    classes = teacher.shape[1]
    top = expit(calibration.slope * strength + calibration.intercept)
    if shift.source_accuracy is not None:
        top *= min(1, (shift.source_accuracy + ABOVE_SOURCE) / top.mean())
    top = top.clip(1 / classes)[:, None]
    is_top = np.eye(classes, dtype=bool)[teacher.argmax(1)]
    others = normalize(np.where(is_top, 0, teacher + SMOOTHING / classes), "l1")
    return np.asarray(np.where(is_top, top, (1 - top) * others))


def teachers_accuracy(reliability: Floats, distinct_images: int) -> Accuracy:
    """Return the mean reliability, in a range that widens with the expected error and for a small target."""
    value = float(reliability.mean())
    noise = np.sqrt(value * (1 - value) / distinct_images)
    low = value - LOW_MARGIN - LOW_SLOPE * (1 - value) - noise
    return _label_free(value, low, value + HIGH_MARGIN + HIGH_SLOPE * min(1 - value, HIGH_LIMIT) + noise)


def models_accuracy(teacher: Accuracy, dissent: float) -> Accuracy:
    """Estimate the accuracy of a model that differs from the teacher on the share `dissent` of the images.

    The model may be right just where the teacher is wrong, so dissent costs nothing until it exceeds all the
    errors that the teacher may have. It widens the range to all that is possible.
    """
    high = min(teacher.high + dissent, 2 - teacher.low - dissent)
    return _label_free(teacher.value - max(0, dissent - (1 - teacher.low)), teacher.low - dissent, high)


def doubted_accuracy(accuracy: Accuracy, classes: int) -> Accuracy:
    """Lower an estimate that is in doubt. A shared mistake can swap whole classes, so the range goes down to 0."""
    value = min(accuracy.value, (1 - SHARED_MISTAKE) * accuracy.value + SHARED_MISTAKE / classes)
    return _label_free(value, 0, accuracy.high)


def _label_free(value: float, low: float, high: float) -> Accuracy:
    return Accuracy(value=value, low=max(0, low), high=min(1, high), basis="label-free")


def _lead(probabilities: Floats) -> Floats:
    """Return the log ratio of each row's two largest entries."""
    second, first = np.partition(probabilities, -2, axis=1)[:, -2:].T
    return np.asarray(np.log((first + SMOOTHING) / (second + SMOOTHING)))
