"""Which target images look alike, and what an image's neighbours say about it."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

NEIGHBOURS = 10
NEAR_DUPLICATE = 0.95
"""The cosine of centred features above which two images count as one."""
SPREAD_ROUNDS, SPREAD_SHARE = 15, 0.8


def directions(features: Floats) -> Floats:
    """Centre `[N, D]` on its mean, and scale each row to unit length."""
    return np.asarray(normalize(features - features.mean(0)))


def nearest(points: Floats, count: int, queries: Floats | None = None) -> tuple[Floats, Integers]:
    """The cosines and positions of each query's nearest unit `points`; without queries, each point's others."""
    count = min(count, len(points) - (queries is None))
    if count == 0:
        return np.zeros((len(points), 0)), np.zeros((len(points), 0), dtype=int)
    distances, positions = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors(queries)
    return 1 - distances**2 / 2, positions


def duplicate_groups(features: Floats) -> Integers:
    """Number the images from 0 so that near-duplicates, and chains of them such as video frames, share a number."""
    cosines, positions = nearest(directions(features), NEIGHBOURS)
    return np.asarray(connected_components(_links(positions, cosines > NEAR_DUPLICATE), directed=False)[1])


def _links(positions: Integers, weights: NDArray[np.generic]) -> sparse.csr_array:
    count, each = positions.shape
    links = sparse.csr_array(
        (weights.ravel(), positions.ravel(), each * np.arange(count + 1)), (count, count), copy=True
    )
    links.eliminate_zeros()
    return links


class Neighbourhood:
    """A nearest-neighbour graph in which each group of near-duplicates is one node, so it cannot vouch for itself."""

    def __init__(self, features: Floats) -> None:
        self.groups = duplicate_groups(features)
        self.representatives = np.unique(self.groups, return_index=True)[1]
        """One image of each group."""
        members = sparse.csr_array((np.ones(len(features)), (self.groups, np.arange(len(features)))))
        self._pool = normalize(members, "l1").astype(np.float32)
        cosines, self._nearest = nearest(directions(self.pool(features)), NEIGHBOURS)
        links = _links(self._nearest, cosines.clip(0) ** 3)
        self._graph = normalize(links + links.T, "l1")

    def pool(self, values: Floats) -> Floats:
        """Each group's mean: `[N, ...]` → `[groups, ...]`."""
        return np.asarray(self._pool @ values)

    def nearest_images(self, count: int) -> Integers:
        """`[N, count]` positions, or fewer in a tiny target."""
        return self.representatives[self._nearest[self.groups, :count]]

    def opinion(self, probabilities: Floats) -> Floats:
        """The mean of the neighbours' probabilities `[N, C]`, without the image's own."""
        return np.asarray(self._graph @ self.pool(probabilities))[self.groups]

    def spread(self, probabilities: Floats) -> Floats:
        """Label propagation: rounds of q ← 0.8·Wq + 0.2·p."""
        spread = probabilities
        for _ in range(SPREAD_ROUNDS):
            spread = SPREAD_SHARE * self.opinion(spread) + (1 - SPREAD_SHARE) * probabilities
        return np.asarray(normalize(spread, "l1"))
