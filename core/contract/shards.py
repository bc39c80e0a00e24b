"""How a job shares its embedding with other workers. Imports no torch."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from acclimate.core.data.images.decoding import Decoding

SHORTEST_SECONDS = 1
"""Of a shard's work, against the few hundredths that storing it takes."""
LONGEST_SECONDS = 30
"""All that a lost worker costs."""
MOST_IMAGES = 4096
"""A shard is read whole: with four views of 768 numbers, this is 50 MB."""
_SHARDS = 100
"""Where a job and its helpers meet, a shard is embedded twice. With so many, that wastes a hundredth of the work."""

SUFFIX = ".shard"


class Order(BaseModel, frozen=True):
    """An order says which features a job wants, in enough detail for another worker to compute the same."""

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

    def cut(self, images: Sequence[str]) -> list[Sequence[str]]:
        """Cut the images into shards of whole batches, since a feature's last bits depend on its batch."""
        least, most = (seconds / self.seconds_per_image for seconds in (SHORTEST_SECONDS, LONGEST_SECONDS))
        wanted = min(MOST_IMAGES, most, max(least, len(images) / _SHARDS))
        size = self.batch * max(1, int(wanted / self.batch))
        return [images[first : first + size] for first in range(0, len(images), size)]


class Peers:
    """Share a job's embedding with other workers. This base class is for a job with no server, which has none."""

    def spread(self, order: Order, images: Sequence[str]) -> list[Sequence[str]]:
        """Put the stored features of these images in the cache, and return the rest, cut into shards.

        Other workers begin at the first shard, so the caller begins at the last.
        """
        return order.cut(images)

    def arrived(self) -> set[int]:
        """Return the numbers of the shards that others have put in the cache since the last call."""
        return set()

    def store(self, number: int, files: Sequence[Path]) -> None:
        """Keep a shard that the caller embedded. It has one file for each of the order's views."""
