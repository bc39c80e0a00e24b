"""Which target images look alike, and what an image's neighbours say about it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from usearch import index as usearch

from acclimate.core.arrays import Floats, Integers

NEIGHBOURS = 10  # 5 to 20 score alike on the suite
NEAR_DUPLICATE = 0.95  # a convention. The suite has few duplicates, and scores the same with none merged
"""The cosine of centred features above which two images count as one."""
LARGEST_SCENE = 0.2  # a convention
"""The largest share of a target that near-duplicates of one scene may be."""
STRICTER = (0.99, 0.998, np.inf)
"""The cosines that are tried in turn for a group that is larger."""
ONE_SIDED = 0.1  # 0.05 to 0.2 score alike on the suite
"""What a link counts if only one of its two images has the other among its nearest: rare classes get such links."""
LINK_POWER = 3  # of the cosine; 1 to 6 score alike on the suite
OWN_SHARE = 0.4  # with both backbones, on the field shifts and the suite, 0.8 scores alike and 0.2 is 2.6 points lower
SPREAD_ROUNDS = 15  # enough to converge: 7 and 30 give the same accuracy
EXACT_UP_TO = 25_000  # points; on one core, an index takes twice as long at 10,000, and a tenth less at 30,000
EFFORT = 64  # usearch's default for a search: the candidates that it keeps on its way


def normalize(rows: Any, norm: str = "l2") -> Any:
    """Call scikit-learn's `normalize`. The import is late, as it takes a second that a draft need not spend."""
    from sklearn import preprocessing

    return preprocessing.normalize(rows, norm)


def directions(features: Floats, centre: Floats | None = None) -> Floats:
    """Centre `[N, D]`, by default on its mean, and scale each row to unit length."""
    return np.asarray(normalize(features - (features.mean(0) if centre is None else centre)))


def class_means(values: Floats, labels: Integers, classes: int) -> Floats:
    """Return each class's mean `[C, D]` of `values` `[N, D]`, with zeros for an empty class."""
    return np.asarray(_averaging(labels, classes) @ values)


def centred_apart(features: Floats, parts: Integers) -> Floats:
    """Subtract each part's mean from its images, or those of a far-off camera would all pass for near-duplicates.

    A part of a few images has no mean to speak of, so less of that is taken.
    """
    sizes = np.bincount(parts)
    means = class_means(features, parts, len(sizes)) - features.mean(0)
    return np.asarray(features - (means * (sizes / (sizes + 3))[:, None])[parts], np.float32)


class Index:
    """Search unit points for approximate nearest neighbours (HNSW; Malkov and Yashunin 2018)."""

    def __init__(self, points: Floats, effort: int = EFFORT) -> None:
        halves = points.astype(np.float16, order="C")
        # A search gets lost among many exact copies, so the first stands for them all.
        distinct = np.sort(np.unique(halves.view(f"V{halves[0].nbytes}"), return_index=True)[1])
        kept = distinct if len(distinct) > NEIGHBOURS else np.arange(len(points))
        self._graph = usearch.Index(
            ndim=points.shape[1], metric="ip", dtype="f16", expansion_add=EFFORT, expansion_search=effort
        )
        self._graph.add(kept, halves[kept], threads=1)  # more threads would build another graph each time

    def nearest(self, queries: Floats, count: int) -> tuple[Floats, Integers]:
        found = self._graph.search(queries.astype(np.float16, order="C"), count)
        cosines = np.nan_to_num(1 - found.distances, nan=-1)  # where it found too few
        return cosines.reshape(len(queries), -1), found.keys.astype(int).reshape(len(queries), -1)


def nearest(points: Floats, count: int, queries: Floats | None = None) -> tuple[Floats, Integers]:
    """Return the cosines and positions of the unit `points` nearest to each query, or else to each other point."""
    count = min(count, len(points) - (queries is None))
    if count == 0:
        return np.zeros((len(points), 0)), np.zeros((len(points), 0), dtype=int)
    if len(points) <= EXACT_UP_TO:
        from sklearn.neighbors import NearestNeighbors

        distances, positions = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(points).kneighbors(queries)
        return 1 - distances**2 / 2, positions
    if queries is not None:
        return Index(points).nearest(queries, count)
    cosines, positions = Index(points).nearest(points, count + 1)
    others = np.argsort(positions == np.arange(len(points))[:, None], kind="stable")[:, :count]
    return np.take_along_axis(cosines, others, 1), np.take_along_axis(positions, others, 1)


def duplicate_groups(features: Floats) -> Integers:
    """Number the images from 0 so that near-duplicates, and chains of them such as video frames, share a number."""
    return _groups(*nearest(directions(features), NEIGHBOURS))


def _groups(cosines: Floats, positions: Integers, least: Floats | float = NEAR_DUPLICATE) -> Integers:
    return np.asarray(connected_components(_links(positions, cosines > least), directed=False)[1])


def _averaging(labels: Integers, count: int) -> sparse.csr_array:
    """Return a sparse matrix `[count, N]` in which each row averages the images with that label."""
    weights = 1 / np.bincount(labels).astype(np.float32)[labels]
    return sparse.csr_array((weights, (labels, np.arange(len(labels)))), shape=(count, len(labels)))


def _links(positions: Integers, weights: NDArray[np.generic]) -> sparse.csr_array:
    count, each = positions.shape
    links = sparse.csr_array(
        (weights.ravel(), positions.ravel(), each * np.arange(count + 1)), (count, count), copy=True
    )
    links.eliminate_zeros()
    return links


class Neighbourhood:
    """Link nearest neighbours in a graph. A group of near-duplicates is one node, so it cannot vouch for itself."""

    def __init__(self, features: Floats) -> None:
        cosines, self._nearest = nearest(directions(features), NEIGHBOURS)
        self.groups, self._closest = _groups(cosines, self._nearest), (cosines, self._nearest)
        self.representatives = np.unique(self.groups, return_index=True)[1]
        """One image of each group."""
        self._pool = _averaging(self.groups, len(self.representatives))
        if len(self.representatives) < len(features):
            cosines, self._nearest = nearest(directions(self.pool(features)), NEIGHBOURS)
        links = _links(self._nearest, cosines.clip(0) ** LINK_POWER)
        self._graph = normalize(links.minimum(links.T) + ONE_SIDED * links.maximum(links.T), "l1")
        self._alone = (self._graph.sum(axis=1) == 0)[self.groups]

    def scenes(self, hashes: Sequence[str], sites: Integers | None = None) -> Integers:
        """Number the images so that those which count as one observation share a number.

        These are the groups of near-duplicates. But one that fills much of its site is a kind of image, such as
        sound parts under a fixed camera, which later images will join. It is divided by ever stricter thresholds.
        """
        scenes, least = self.groups, np.full((len(hashes), 1), NEAR_DUPLICATE)
        sizes = len(hashes) if sites is None else np.bincount(sites)[sites]
        for stricter in STRICTER:
            least[np.bincount(scenes)[scenes] > LARGEST_SCENE * sizes] = stricter
            scenes = _groups(*self._closest, least)
        _, firsts, files = np.unique(hashes, return_index=True, return_inverse=True)
        return np.asarray(np.unique(scenes[firsts][files], return_inverse=True)[1])

    def pool(self, values: Floats) -> Floats:
        """Average `values` `[N, ...]` over each group of near-duplicates, giving `[groups, ...]`."""
        return np.asarray(self._pool @ values)

    def nearest_images(self, count: int) -> Integers:
        """Return the positions `[N, count]` of each image's nearest neighbours, or fewer in a tiny target."""
        return self.representatives[self._nearest[self.groups, :count]]

    def spread(self, values: Floats, own_share: float | None = None) -> Floats:
        """Propagate `values` `[N, ...]` over the graph: q ← (1 − own)·Wq + own·p. An unlinked image keeps its own."""
        spread, own = values, own_share or OWN_SHARE
        for _ in range(SPREAD_ROUNDS):
            spread = (1 - own) * (self._graph @ self.pool(spread))[self.groups] + own * values
            spread[self._alone] = values[self._alone]
        return spread

    def coherence(self, labels: Integers) -> float:
        """Return Cohen's κ between the labels at the two ends of a link: 1 if no cluster is cut, and 0 at chance."""
        votes = self.pool(np.eye(labels.max() + 1, dtype=np.float32)[labels])
        observed, chance = (self._graph @ votes * votes).sum(1).mean(), (votes.mean(0) ** 2).sum()
        return float((observed - chance) / max(1 - chance, 1e-6))
