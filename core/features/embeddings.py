"""An encoder's frozen features of a job's images, and several encoders' joined."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from sklearn.preprocessing import normalize

from acclimate.core.arrays import Floats, Integers
from acclimate.core.learning.neighbours import Neighbourhood, centred_apart


@dataclass(frozen=True)
class Embeddings:
    values: Floats
    """`[S + T, width]`, in the order of `Rows`."""
    parts: int = 1
    """As in `Encoder.parts`."""
    family: str = ""
    """Encoders of one family were trained alike, and share their mistakes."""
    _sought: dict[int, Neighbourhood] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def tokens(self) -> Floats:
        """Return the first part of each embedding, by which images are compared."""
        return self.values[:, : self.values.shape[1] // self.parts]

    def neighbourhood(self, first: int, sites: Integers | None = None) -> Neighbourhood:
        """Return the neighbour graph of the rows from `first` on. It is built once, however many ensembles read it."""
        if first not in self._sought:
            tokens = self.tokens[first:]
            self._sought[first] = Neighbourhood(tokens if sites is None else centred_apart(tokens, sites))
        return self._sought[first]


def join(several: Collection[Embeddings]) -> Embeddings:
    """Concatenate the embeddings, each centred and with the same total variance. A single one stays as it is."""
    if len(several) == 1:
        return next(iter(several))
    centred = [unit - unit.mean(0) for unit in (normalize(each.tokens) for each in several)]
    return Embeddings(np.hstack([each / max(np.sqrt(each.var(0).sum()), 1e-9) for each in centred], dtype=np.float32))
