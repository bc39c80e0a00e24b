"""How a job shares its embedding with other workers. Imports no torch."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from acclimate.core.data.images.decoding import Decoding

SHORTEST_SECONDS = 1
"""Of a shard's work, against the few hundredths that handing it over takes."""
LONGEST_SECONDS = 30
"""All that a lost worker costs."""
MOST_IMAGES = 4096
"""A shard is read whole: with four views of 768 numbers, this is 50 MB."""
_SHARE_OF_THE_REST = 1 / 16

SUFFIX = ".shard"


class Order(BaseModel, frozen=True):
    """Which features are wanted: enough for another worker to compute the same."""

    key: str
    """Of the weights, size and decoding."""
    views: tuple[str, ...]
    folders: tuple[str, ...]
    """Where each view's shards lie, within a cache."""
    encoder: str
    size: int
    decoding: Decoding
    bfloat16: bool
    needs_gpu: bool
    batch: int
    seconds_per_image: float

    def cut(self, images: Sequence[str]) -> Iterator[Sequence[str]]:
        """Into shards that shrink towards the end, so that all workers finish together.

        Each has whole batches. A feature's last bits depend on its batch, and must not depend on the cuts.
        """
        least, most = (seconds / self.seconds_per_image for seconds in (SHORTEST_SECONDS, LONGEST_SECONDS))
        first = 0
        while first < len(images):
            wanted = min(MOST_IMAGES, most, max(least, (len(images) - first) * _SHARE_OF_THE_REST))
            size = self.batch * max(1, int(wanted / self.batch))
            yield images[first : first + size]
            first += size


class Handout(NamedTuple):
    images: Sequence[str]
    """The hashes of those to embed now. There are none while other workers' shards still arrive."""
    done: float
    """The share of the order's images that are in the cache."""


class Peers(Protocol):
    """The other workers, and the shards that any of them has stored."""

    def open(self, order: Order, images: Sequence[str]) -> None:
        """Begin on the images, by their hashes, that this machine's cache lacks."""

    def take(self) -> Handout | None:
        """None once the cache has them all."""

    def hand_in(self, files: Sequence[Path]) -> None:
        """The last handout's shards, in the order of the views."""


class Alone:
    """The `Peers` of a job with no server."""

    def open(self, order: Order, images: Sequence[str]) -> None:
        self._shards, self._done, self._total = order.cut(images), 0, len(images)

    def take(self) -> Handout | None:
        self._taken = next(self._shards, ())
        return Handout(self._taken, self._done / self._total) if self._taken else None

    def hand_in(self, files: Sequence[Path]) -> None:
        self._done += len(self._taken)
