"""What goes into a job, and what it tells its caller while it runs. Imports no torch."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from acclimate.core.contract.arrivals import History
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import AUTO
from acclimate.core.contract.result import JobWarning
from acclimate.core.data.imageset import ImageSet
from acclimate.core.errors import AcclimateError

Labels = Mapping[str, str | None]
"""A user's labels: target path → class, or None for "none of these"."""


@dataclass(frozen=True)
class Job:
    source: ImageSet
    target: ImageSet
    config: JobConfig = field(default_factory=JobConfig)
    target_labels: Labels = field(default_factory=dict)
    """A method or a backbone that the user chose trains on these. Everything else learns from them in the draft."""
    eval_labels: Labels = field(default_factory=dict)
    """These only draw the accuracy in the training curves."""
    warnings: Sequence[JobWarning] = ()
    """About its inputs, for its report."""
    baseline: Path | None = None
    """The user's present model: a `BASELINE_FILE`, or an ONNX classifier."""
    earlier: Collection[str] = ()
    """The paths of images that came along from an earlier target for their answers. They are never test images."""
    history: History = field(default_factory=History)


def check_start(config: JobConfig, *, has_source: bool, has_baseline: bool) -> None:
    """Refuse settings that need a source, or a present model, which the job lacks."""
    if not has_source and (config.method != AUTO or config.depth != "frozen"):
        raise AcclimateError(
            "needs_source",
            "A chosen method, a backbone that trains and the quality thorough all need labelled source images. "
            "Add a source, or leave those settings at their defaults.",
        )
    if config.learn_from_baseline and not (has_baseline and config.method == AUTO):
        raise AcclimateError(
            "needs_baseline", "To learn from the model that you use now, give that model, and keep the method auto."
        )


def check_tables(training: Labels, scoring: Labels) -> None:
    if scoring and scoring.keys() <= training.keys():
        raise nothing_to_score()


def nothing_to_score() -> AcclimateError:
    return AcclimateError(
        "nothing_to_score",
        "Every label that should score also trains, and a model cannot be scored on what it was taught. "
        "Split the table in two, with no image in both.",
    )


def own_guesses(table: str) -> JobWarning:
    """Return the warning for a table of a model's own predictions, as `is_predictions` detects it."""
    return JobWarning(
        code="own_guesses",
        message=f"'{table}' began as a job's predictions.csv, so most rows are probably the model's own guesses. "
        "They teach it nothing, and would score it far too well. Keep only the rows that you checked, and only the "
        "columns path and label.",
    )


class Progress(BaseModel):
    stage: str
    """In words for users, such as "Reading the target images"."""
    fraction: float
    """Of the whole job's expected time, from 0 to 1. It never falls."""
    device: str


class Epoch(BaseModel):
    """These are the mean losses and shares over one epoch of one candidate's training."""

    candidate: str
    stage: str
    epoch: int
    """From 0, counted through all of the candidate's stages."""
    step: int
    losses: dict[str, float]
    shares: dict[str, float]
    """Fractions from 0 to 1, such as `selected`."""


Listener = Callable[[Progress | Epoch], None]
