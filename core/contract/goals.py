"""What a user needs of a model, and what its test images prove of that."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from acclimate.core.contract.classes import Classes, find_class
from acclimate.core.data.names import counted
from acclimate.core.errors import AcclimateError


class Goal(BaseModel):
    model_config = ConfigDict(frozen=True)

    error: float = Field(gt=0, lt=1)
    """The share of the accepted labels that may be wrong. With a class, the share of its images that may be missed."""
    class_id: str | None = None


def goal_of(
    classes: Classes, error: float | None = None, recall: float | None = None, class_name: str | None = None
) -> Goal:
    """Read a goal as users state it: an error, or a recall of one class."""
    if (error is None) == (recall is None):
        raise AcclimateError("invalid_request", "Give either the error that is allowed, or the recall of a class.")
    if recall is not None and not class_name:
        raise AcclimateError("invalid_request", "A recall is of one class. Name the class whose images must be found.")
    if not 0 < (share := round(1 - recall, 12) if recall is not None else error or 0) < 1:
        raise AcclimateError("invalid_request", "The error or recall is a share between 0 and 1, such as 0.05 for 5%.")
    return Goal(error=share, class_id=find_class(classes, class_name).id if class_name else None)


class Try(NamedTuple):
    """A try is one check of one head. All tries of a model share one risk of a false guarantee."""

    head: str
    class_id: str | None = None
    error: float | None = None
    """A try without a class covers every error, so it has none."""

    @classmethod
    def of(cls, head: str, goal: Goal) -> "Try":
        return cls(head) if goal.class_id is None else cls(head, goal.class_id, goal.error)


class Accuracy(BaseModel):
    """An accuracy is a share from 0 to 1, with the range that it may lie in."""

    value: float
    low: float
    high: float
    basis: Literal["label-free", "labelled"]


class Rule(BaseModel):
    """A rule says which labels a model accepts under a goal. It accepts none unless test images prove the goal."""

    error: float
    class_name: str | None
    threshold: float | None = None
    """The least lead that is accepted: over the runner-up or, with a class, over that class. None accepts nothing."""
    accepted: float = 0
    """The share of the images. The others are left for review."""
    is_guaranteed: bool = False
    answers: int = 0
    """The answered test images that bear on it."""
    more_answers: int = 0
    """About how many more would prove the goal or, once it is proved, let the model accept more."""
    state: Literal["unchecked", "checking", "proved", "out_of_reach", "too_few_images"] | None = None
    """A rule of release 0.2.0 has none."""
    proved_error: float | None = None
    """If the goal is not proved, the lowest error that the answers do prove."""
    false_alarms: Accuracy | None = None
    """With a class, the share of the other images that get its label or are left for review."""

    @property
    def aim(self) -> str:
        if self.class_name is None:
            return f"at most {_percent(self.error)} of the accepted labels are wrong"
        return f"at least {_percent(1 - self.error)} of the images of '{self.class_name}' are found"

    @property
    def promise(self) -> str:
        if self.state == "unchecked":
            return f"The goal is that {self.aim}. This model is not yet checked, so it accepts nothing."
        if self.threshold is None:
            proved = f" So far they prove an error of {_percent(self.proved_error)}." if self.proved_error else ""
            return f"The answers do not prove that {self.aim}, so the model accepts nothing.{proved}"
        if not self.is_guaranteed:
            return f"It accepts about {self.accepted:.0%} of the images. Nothing proves that {self.aim}."
        alarms = f" It also flags about {self.false_alarms.value:.0%} of the other images." if self.false_alarms else ""
        return (
            f"It accepts about {self.accepted:.0%} of the images, and {self.aim}.{alarms} "
            f"{counted(self.answers, 'test image')} prove that with 90% confidence, for images like the target's."
        )

    @property
    def outlook(self) -> str:
        more = counted(self.more_answers, "more answer")
        return {
            "unchecked": "Check it before you rely on it.",
            "checking": f"Proving it will likely take {more}.",
            "proved": f"About {more} may let it accept more." if self.more_answers else "",
            "out_of_reach": "This model is unlikely to meet the goal. Teach it more, or allow more error.",
            "too_few_images": "The target has too few test images to prove that. Add images, or allow more error.",
            None: "",
        }[self.state]


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
