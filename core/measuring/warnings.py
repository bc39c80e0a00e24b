"""Warnings about a model's labels as a whole. Each has a stable code, and goes when its cause has gone."""

from collections.abc import Iterator

import numpy as np
from scipy.special import entr

from acclimate.core.arrays import Flags, Integers
from acclimate.core.contract.result import JobWarning

WEAKENS_EVIDENCE = {
    "shift_too_large": "the target is too unlike the source",
    "no_second_opinion": "the job had only one backbone",
    "backbones_disagree": "the backbones disagree",
    "judges_disagree": "the model and its judges disagree",
    "weak_backbone": "even the source's classes are confused",
    "too_few_images": "the target has too few distinct images",
    "collapse": "nearly all images went to a few classes",
    "candidates_disagree": "the candidates disagree",
    "many_unknown": "many images seem to be of no source class",
}
"""The warnings under which there is no verdict without test images, each with its cause in short."""

OF_LABELS = ("collapse", "classes_unequal", "class_emptied", "classes_missing", "class_inflated", "many_unknown")
"""The codes that `class_warnings` gives."""

# These say what counts as too little or too much for a user. They are conventions, not fitted values.
MOST_UNKNOWN = 0.2
LEAST_CLASSES_IN_USE = 0.2  # as a share of all but one, counted by the labels' perplexity
UNEQUAL, EMPTIED, INFLATED = 10, 5, 3  # ratios of counts, which the messages put into words
FEW, SMALL_CLASS = 3, 5  # images; a ratio of fewer is noise
CROWDED = 4  # a collapse names each class that has at least this fraction of the largest
NAMED = 5  # classes in one message


def class_warnings(classes: list[str], unadapted: Integers, adapted: Integers, unknown: float) -> Iterator[JobWarning]:
    """Judge each class's count of target images before and after adaptation, and the share that is `unknown`."""

    def names(chosen: Flags) -> str:
        listed = ", ".join(f"'{classes[number]}'" for number in np.flatnonzero(chosen)[:NAMED])
        return listed if chosen.sum() <= NAMED else f"{listed} and {chosen.sum() - NAMED} more"

    if np.exp(entr(adapted / adapted.sum()).sum()) - 1 < LEAST_CLASSES_IN_USE * (len(classes) - 1):
        yield JobWarning(
            code="collapse",
            message=f"Nearly all images went to {names(adapted >= adapted.max() / CROWDED)}. Unless the target is "
            "really like that, do not use this model: teach it with a few images of each class.",
        )
    elif adapted.max() >= UNEQUAL * max(adapted[adapted > 0].min(), FEW):
        yield JobWarning(
            code="classes_unequal",
            message=f"The predicted classes are very unequal: {names(adapted == adapted.max())} has {adapted.max()} "
            "images, over ten times the rarest. Look through the rare classes, as overall accuracy hides them.",
        )
    emptied = (unadapted >= FEW) & (adapted <= unadapted / EMPTIED)
    if emptied.any():
        yield JobWarning(
            code="class_emptied",
            message=f"Adaptation took nearly all images away from {names(emptied)}. That is right if the target "
            "has few such images. If it has more, label some of them.",
        )
    if (missing := (adapted == 0) & ~emptied).any():
        yield JobWarning(
            code="classes_missing",
            message=f"No target image was given {names(missing)}. If the target has such images, label some of "
            "them. If not, the model is untested on that class.",
        )
    if (inflated := adapted >= INFLATED * unadapted + SMALL_CLASS).any():
        yield JobWarning(
            code="class_inflated",
            message=f"Adaptation more than tripled {names(inflated)}. Look through that class to see "
            "whether its images belong there.",
        )
    if unknown > MOST_UNKNOWN:
        yield JobWarning(
            code="many_unknown",
            message=f"{unknown:.0%} of the target's images seem to be of none of the classes. Label some of those "
            "marked unknown, and add a class for them if they need one.",
        )
