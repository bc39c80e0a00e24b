"""What goes into a job, and what it tells its caller while it runs. Imports no torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.result import JobWarning, Precision
from acclimate.core.data.imageset import ImageSet
from acclimate.core.errors import AcclimateError

Answers = Mapping[str, str | None]
"""A user's labels: target path → class, or None for "none of these"."""


JobKind = Literal["adapt", "settle", "rule", "convert"]
"""To train candidates; to correct a parent job's teacher with answers; to give its model a rule; or to convert that."""


@dataclass(frozen=True)
class Job:
    source: ImageSet
    target: ImageSet
    config: JobConfig = field(default_factory=JobConfig)
    target_labels: Answers = field(default_factory=dict)
    """These train."""
    eval_labels: Answers = field(default_factory=dict)
    """These only score."""
    kind: JobKind = "adapt"
    parent: Path = Path()
    """A folder with the parent's `CANDIDATES_FILE` to settle, its `model.onnx` to convert, or all for a rule."""
    answers: Answers = field(default_factory=dict)
    """To settle with. The images and the target labels must be the parent's."""
    precision: Precision | None = None
    """To convert to."""
    warnings: Sequence[JobWarning] = ()
    """About its inputs, for its report."""
    baseline: Path | None = None
    """The user's present model: a `BASELINE_FILE`, or an ONNX classifier."""


def check_tables(training: Answers, scoring: Answers) -> None:
    if scoring and scoring.keys() <= training.keys():
        raise nothing_to_score()


def nothing_to_score() -> AcclimateError:
    return AcclimateError(
        "nothing_to_score",
        "Every label that should score also trains, and a model cannot be scored on what it was taught. "
        "Split the table in two, with no image in both.",
    )


def own_guesses(table: str) -> JobWarning:
    """For a table that `is_predictions`."""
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
    """Means over one epoch of one candidate's training."""

    candidate: str
    stage: str
    epoch: int
    """From 0, counted through all of the candidate's stages."""
    step: int
    losses: dict[str, float]
    shares: dict[str, float]
    """Fractions from 0 to 1, such as `selected`."""


Listener = Callable[[Progress | Epoch], None]
