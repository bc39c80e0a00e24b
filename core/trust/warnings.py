"""The warnings that put a job's label-free evidence in doubt. Each has a stable code and says what to do."""

from collections.abc import Iterator

from acclimate.core.contract.result import JobWarning
from acclimate.core.trust.shift import Shift

# These say what counts as too little or too much for a user. They are conventions, not fitted values.
LEAST_SOURCE_ACCURACY = 0.75
MOST_ERRORS_AGAINST_GUESSING = 0.3  # the stricter of the two with under six classes: 85% with two
LEAST_IMAGES, LEAST_IMAGES_PER_CLASS = 50, 3
LEAST_AGREEMENT = 0.65


def job_warnings(shift: Shift, distinct_images: int, classes: int) -> Iterator[JobWarning]:
    if shift.may_share_a_mistake:
        yield JobWarning(
            code="shift_too_large",
            message="The domains differ far more than the classes do, so every candidate may be wrong in the same "
            "way. Teach the model with a few images, and then check it.",
        )
    if shift.second_opinion is None:
        yield JobWarning(
            code="no_second_opinion",
            message="This job had one backbone, which cannot see its own mistakes. Check the model, or adapt with the "
            "quality standard, which has two.",
        )
    elif shift.backbones_disagree:
        yield JobWarning(
            code="backbones_disagree",
            message=f"The two backbones agree only {max(shift.second_opinion, 0):.0%} of the time beyond chance. "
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
    if shift.agreement < LEAST_AGREEMENT:
        yield JobWarning(
            code="candidates_disagree",
            message=f"Only {shift.agreement:.0%} of the candidates' votes go to the teacher's label. Labelling a "
            "few images shows which of them are right.",
        )


def dissent_warnings(dissent: float, judges_errors: float) -> Iterator[JobWarning]:
    """Yield a warning if the model differs from its judges on more images than the judges may have wrong."""
    if dissent > judges_errors:
        yield JobWarning(
            code="judges_disagree",
            message=f"The candidates that judge this model would label {dissent:.0%} of the images otherwise. "
            "Check the model, or adapt with the default method and backbone.",
        )
