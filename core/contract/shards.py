"""How a job shares its embedding with other workers. Imports no torch."""

from typing import Protocol


class Peers(Protocol):
    """The other workers, and the shards that any of them has stored."""
