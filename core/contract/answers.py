"""People's labels for target images, and the one rule for which of them stands."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

from acclimate.core.contract.classes import Classes

Draw = Literal["random", "scoring", "check", "differing", "picked", "look-alike", "chosen", "table"]
"""How an image came to be answered.

`random`, `check` and `differing` are test images: the next ones, those that bear on a goal, and those that two models
label differently. `scoring` and `table` are rows of a table that measures and of one that teaches.
"""
AT_RANDOM: tuple[Draw, ...] = ("random", "scoring")
MEASURING: tuple[Draw, ...] = (*AT_RANDOM, "check", "differing")


@dataclass(frozen=True, slots=True)
class Answer:
    sha256: str
    label: str | None
    """The id of a class, or None for "none of these"."""
    draw: Draw
    created_at: datetime
    person: str = ""
    released: bool = False
    """Whether it was given to measure, and a user has since let it teach instead."""
    predicted: str | None = None
    """For a picked image, the id of the class that the model gave it before this answer."""


class Standing(NamedTuple):
    """Hold the outcome of all answers for one image, taken together."""

    label: str | None
    teaches: bool
    is_random: bool
    """Whether the image was drawn at random, so that it measures wherever it lies in the target."""
    released: bool
    is_picked: bool
    """Whether the model asked for the image to teach it, so that no user chose it for its label."""
    first_at: datetime
    last_at: datetime


def standing(answers: Iterable[Answer], classes: Classes) -> dict[str, Standing]:
    """Return what stands for each image, by its hash. `answers` come in the order in which they were given.

    Each person's latest answer is a vote. Most votes win, and of equals the latest. An image teaches if it was first
    answered for that, or if a table that teaches has it. "None of these" lapses when a class is added.
    """
    ids = {key: each.id for each in classes for key in each.ids}
    grown_at = max((each.added_at for each in classes if each.added_at), default=None)
    histories: dict[str, list[Answer]] = defaultdict(list)
    for answer in answers:
        histories[answer.sha256].append(answer)
    found = {}
    for sha256, history in histories.items():
        valid = [
            each
            for each in votes(history)
            if each.label is not None or each.created_at >= (grown_at or each.created_at)
        ]
        if labels := [each.label and ids.get(each.label, each.label) for each in reversed(valid)]:
            draws, released = {each.draw for each in history}, any(each.released for each in history)
            found[sha256] = Standing(
                label=Counter(labels).most_common(1)[0][0] if labels[1:] else labels[0],
                teaches=released or history[0].draw not in MEASURING or "table" in draws,
                is_random=not released and not draws.isdisjoint(AT_RANDOM),
                released=released,
                is_picked="picked" in draws,
                first_at=history[0].created_at,
                last_at=valid[-1].created_at,
            )
    # Models on one target share its answers. If most name other classes, those were given for another source.
    foreign = {sha256 for sha256, each in found.items() if each.label is not None and each.label not in ids}
    if 2 * len(foreign) > len(found):
        found = {key: each for key, each in found.items() if key not in foreign}
    # Those that lapsed or were left out may be the model's errors. Without them, a random sample is no longer random.
    if any(each.draw in AT_RANDOM and not each.released for key in histories.keys() - found for each in histories[key]):
        return {key: each._replace(is_random=False) for key, each in found.items()}
    return found


def votes(history: Iterable[Answer]) -> list[Answer]:
    """Return each person's latest answer for one image, the oldest first."""
    latest: dict[str, Answer] = {}
    for answer in history:
        latest.pop(answer.person, None)
        latest[answer.person] = answer
    return list(latest.values())


def contradicted(labels: Mapping[str, str | None], stood: Mapping[str, Standing]) -> list[str]:
    """Return the hashes for which a table's `labels` differ from the answers that stand."""
    return [sha256 for sha256, label in labels.items() if sha256 in stood and stood[sha256].label != label]
