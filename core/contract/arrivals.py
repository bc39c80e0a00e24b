"""Later images: the arrivals in which they came to a model, and which of them may measure it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple, get_args

from pydantic import BaseModel

from acclimate.core.data.imageset import ImageRecord

Reason = Literal["upload", "sample", "review", "correction", "remainder"]
"""Why an image came. A user gave it; or a model server drew it at random, did not accept it, or was told its class.

A `remainder` is of an upload whose doubtful images a server had sent already, so it is no fair sample.
"""
UPLOADED: tuple[Reason, ...] = ("upload", "remainder")
REASONS: tuple[Reason, ...] = get_args(Reason)
FIRST_IMAGES = "The first images"
"""The name of arrival 0, which is the target that a model was made with."""


class Arrival(BaseModel):
    name: str
    at: datetime
    is_served: bool = False
    """Whether model servers sent its images."""
    images_changed: bool | None = None
    """The outcome of its drift test. It is None while there are too few images for one."""
    starts_period: bool = False
    """Whether it was the first to drift since a job. Test images from before it no longer stand for today's."""
    is_adapted: bool = False
    """Whether a job has adapted the model to it."""


class Newcomer(NamedTuple):
    """A newcomer is an image that is to join a model, with the name and the time of its upload or sending."""

    image: ImageRecord
    reason: Reason
    name: str
    at: datetime


@dataclass(frozen=True)
class History:
    """Hold what a job that adapts a model again keeps from the model's earlier evidence."""

    arrivals: Sequence[Arrival] = ()
    """They are numbered from 1."""
    later: Mapping[str, tuple[int, Reason]] = field(default_factory=dict)
    """Each later image's arrival and reason, by its hash."""
    opinion: Mapping[str, str] = field(default_factory=dict)
    """By hash, the labels that the model had with no answers, if it learnt them from the user's earlier model."""

    is_test: Mapping[str, bool] = field(default_factory=dict)
    """By hash, whether each image was a test image. It stays so, and its answer goes on measuring."""

    def of(self, sha256: str) -> tuple[int, Reason]:
        return self.later.get(sha256, (0, "upload"))


def period_of(arrivals: Sequence[Arrival]) -> int:
    """Return the number of the arrival since which the images have not drifted."""
    return max((number for number, each in enumerate(arrivals, 1) if each.starts_period), default=0)
