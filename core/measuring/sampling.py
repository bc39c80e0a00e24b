"""Which images measure a model. They are set aside before any is picked, so they are a fair sample of the target."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from acclimate.core.arrays import Flags, Floats, Integers
from acclimate.core.contract.arrivals import Reason

SHARE, MOST = 1 / 3, 3000  # 3,000 can prove an error of 0.2%
NONE, UNANSWERED = -1, -2
"""In place of a class's number."""


def uniform_draws(hashes: Iterable[str]) -> Floats:
    """Draw a number from 0 to 1 for each image. The salt keeps it apart from every other order by hash."""
    return np.array([int(hashlib.sha256(f"test {each}".encode()).hexdigest()[:13], 16) / 16**13 for each in hashes])


def share_set_aside(images: int) -> float:
    return min(SHARE, MOST / images)


def shares_set_aside(reasons: Sequence[Reason], arrivals: Integers) -> Floats:
    """Return each image's chance of being a test image, from why it came and the number of its arrival.

    A model server's random sample is drawn to measure. The images that it or a person picked out never may.
    """
    sizes, why = np.bincount(arrivals)[arrivals], np.array(reasons)
    return np.where(why == "upload", np.minimum(SHARE, MOST / sizes), why == "sample")


class Holdout(NamedTuple):
    groups: Integers
    """Near-duplicates share a number."""
    is_test: Flags
    """These are never asked for teaching, and no head is fitted to them."""
    order: Integers
    """One image of each of their groups, in the order of asking."""


def set_aside(hashes: list[str], groups: Integers, shares: Floats | float, may_test: Flags) -> Holdout:
    """Set test images aside, each with its chance in `shares`.

    Near-duplicates share a number in `groups`, and the draw of the one with the lowest hash.
    """
    by_hash = np.argsort(hashes, kind="stable")
    by_hash = by_hash[may_test[by_hash]]
    firsts = by_hash[np.unique(groups[by_hash], return_index=True)[1]]
    drawn = uniform_draws(hashes[at] for at in firsts)
    own = np.broadcast_to(shares, len(hashes))[firsts]
    # A share that `MOST` bounds counts near-duplicates once too.
    own = np.maximum(own, np.minimum(SHARE, own * len(hashes) / max(len(firsts), 1)))
    order = firsts[np.argsort(drawn)][(drawn < own)[np.argsort(drawn)]]
    return Holdout(groups, np.isin(groups, groups[order]) & may_test, order)


class Queue(NamedTuple):
    """Hold the test images in their order, and then any others that were drawn at random. No two are alike."""

    rows: Integers
    truths: Integers
    """The class that stands for each, `NONE` or `UNANSWERED`."""
    is_random: Flags
    arrivals: Integers | int = 0

    def counted(self, bears: Flags | None = None) -> Flags:
        """Return which of the images that bear on a question may be counted.

        An image that somebody chose counts only once all before it in its arrival have an answer, or choosing
        would bias the sample.
        """
        bears = np.ones(len(self.rows), bool) if bears is None else bears
        is_open = self.truths == UNANSWERED
        arrivals, gaps = np.broadcast_to(self.arrivals, len(self.rows)), np.flatnonzero(bears & is_open)
        first_gaps = np.full(arrivals.max(initial=0) + 1, len(self.rows))
        np.minimum.at(first_gaps, arrivals[gaps], gaps)
        return np.asarray(bears & ~is_open & (self.is_random | (np.arange(len(self.rows)) < first_gaps[arrivals])))

    def waiting(self, bears: Flags | None = None) -> Integers:
        """Return the rows that bear on a question and have no answer, in the order of asking."""
        return np.asarray(self.rows[(self.truths == UNANSWERED) & (True if bears is None else bears)])
