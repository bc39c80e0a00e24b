"""A job's warnings. Each has a stable code and says what to do."""

from collections.abc import Iterator

import numpy as np
from scipy.stats import entropy

from acclimate.core.contract.result import JobWarning
from acclimate.core.features.neighbours import Flags, Integers
from acclimate.core.trust.shift import Shift

WEAKENS_EVIDENCE = {
    "shift_too_large": "the target is too unlike the source",
    "no_second_opinion": "no second, unlike backbone checked the labels",
    "backbones_disagree": "the backbones disagree",
    "judges_disagree": "the model and its judges disagree",
    "mostly_labelled": "the labels that trained it leave few images to judge it by",
    "weak_backbone": "even the source's classes are confused",
    "too_few_images": "the target has too few distinct images",
    "collapse": "nearly all images went to a few classes",
    "candidates_disagree": "the candidates disagree",
    "many_unknown": "many images seem to be of no source class",
}
"""The warnings under which no verdict is given, each with its cause in short."""

LEAST_SECOND_OPINION = 0.75  # Fleiss's "excellent"; that it suits the field shifts was seen after the fact

# These say what counts as too little or too much for a user. They are conventions, not fitted values.
LEAST_SOURCE_ACCURACY = 0.75
MOST_ERRORS_AGAINST_GUESSING = 0.3  # the stricter of the two with under six classes: 85% with two
LEAST_IMAGES, LEAST_IMAGES_PER_CLASS = 50, 3
LEAST_AGREEMENT = 0.65
MOST_UNKNOWN, MOST_LABELLED = 0.2, 0.5
LEAST_CLASSES_IN_USE = 0.2  # as a share of all but one, counted by the labels' perplexity
UNEQUAL, EMPTIED, INFLATED = 10, 5, 3  # ratios of counts, which the messages put into words
FEW, SMALL_CLASS = 3, 5  # images; a ratio of fewer is noise
CROWDED = 4  # a collapse names each class that has at least this fraction of the largest
NAMED = 5  # classes in one message


def job_warnings(
    shift: Shift, unknown: Flags, distinct_images: int, classes: int, labelled: int
) -> Iterator[JobWarning]:
    if shift.may_share_a_mistake:
        yield JobWarning(
            code="shift_too_large",
            message="The domains differ far more than the classes do, so every candidate may be wrong in the same "
            "way. Check a random sample before you use this model. Labelling a few images of each class helps most.",
        )
    if shift.second_opinion is None:
        yield JobWarning(
            code="no_second_opinion",
            message="This job had no second opinion: one backbone both chose and judged the labels, and it cannot see "
            "its own mistakes. Check a random sample, or run the quality standard, which has two.",
        )
    elif shift.second_opinion < LEAST_SECOND_OPINION:
        yield JobWarning(
            code="backbones_disagree",
            message=f"Two unlike backbones agree only {max(shift.second_opinion, 0):.0%} of the time beyond chance. "
            "Labelling a few images of each class shows which is right.",
        )
    sound = max(LEAST_SOURCE_ACCURACY, 1 - MOST_ERRORS_AGAINST_GUESSING * (1 - 1 / classes))
    if shift.source_accuracy is not None and shift.source_accuracy < sound:
        yield JobWarning(
            code="weak_backbone",
            message=f"Only {shift.source_accuracy:.0%} of held-out source images are classified rightly. Add "
            "source images, look for wrong source labels, or try a larger backbone or image size.",
        )
    if distinct_images < (enough := max(LEAST_IMAGES, LEAST_IMAGES_PER_CLASS * classes)):
        yield JobWarning(
            code="too_few_images",
            message=f"The target has {distinct_images} distinct images, and judging without labels takes at least "
            f"{enough}. Add images, or check these by eye.",
        )
    if labelled > MOST_LABELLED * len(unknown):
        yield JobWarning(
            code="mostly_labelled",
            message=f"Your labels cover {labelled / len(unknown):.0%} of the target, and the model repeats them, right "
            "or wrong. If they began as predictions.csv, most are the model's own guesses: keep only those checked.",
        )
    if shift.agreement < LEAST_AGREEMENT:
        yield JobWarning(
            code="candidates_disagree",
            message=f"Only {shift.agreement:.0%} of the candidates' votes go to the teacher's label. Labelling a "
            "few images shows which of them are right.",
        )
    if unknown.mean() > MOST_UNKNOWN:
        yield JobWarning(
            code="many_unknown",
            message=f"{unknown.mean():.0%} of the target's images seem to be of no source class. Look at those "
            "marked unknown: add their class to the source, or take them out of the target.",
        )


def dissent_warnings(dissent: float, judges_errors: float) -> Iterator[JobWarning]:
    """A model may differ from its judges wherever they are wrong. More than that takes explaining."""
    if dissent > judges_errors:
        yield JobWarning(
            code="judges_disagree",
            message=f"The candidates that judge this model would label {dissent:.0%} of the images otherwise. "
            "Check a random sample, or run the job with the default method and backbone.",
        )


def class_warnings(
    classes: list[str], source: Integers, unadapted: Integers, adapted: Integers
) -> Iterator[JobWarning]:
    """From each class's count of images: in the source, and in the target before and after adaptation."""

    def names(chosen: Flags) -> str:
        listed = ", ".join(f"'{classes[number]}'" for number in np.flatnonzero(chosen)[:NAMED])
        return listed if chosen.sum() <= NAMED else f"{listed} and {chosen.sum() - NAMED} more"

    if np.exp(entropy(adapted)) - 1 < LEAST_CLASSES_IN_USE * (len(classes) - 1):
        yield JobWarning(
            code="collapse",
            message=f"Nearly all images went to {names(adapted >= adapted.max() / CROWDED)}. Unless the target is "
            "really like that, do not use this model: label a few images of each class and train again.",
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
            message=f"Adaptation more than tripled {names(inflated)}. Filter the gallery by that class to see "
            "whether its images belong there.",
        )
    if (scarce := source < SMALL_CLASS).any():
        yield JobWarning(
            code="few_source_images",
            message=f"The source has under five images of {names(scarce)}. Add more: expect errors there.",
        )
