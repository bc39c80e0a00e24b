from unittest.mock import patch

import numpy as np
import pytest

from acclimate.core.learning import neighbours
from acclimate.core.learning.neighbours import directions, duplicate_groups, nearest
from tests.core.blobs import shifted_blobs

approximately = patch.object(neighbours, "EXACT_UP_TO", 0)


@pytest.fixture(scope="module")
def points():
    return directions(shifted_blobs([300] * 5)[2])


@pytest.mark.parametrize("asked", [0, 1, 50])
def test_approximate_search_finds_nearly_the_exact_neighbours_and_repeats(points, asked):
    queries = directions(points[:asked] + 0.1, np.zeros(1)) if asked else None
    cosines, positions = nearest(points, 10, queries)
    with approximately, patch("sklearn.neighbors.NearestNeighbors", side_effect=AssertionError):
        found, again = nearest(points, 10, queries), nearest(points, 10, queries)
    assert (found[1][:, :, None] == positions[:, None]).any(2).mean() > 0.98
    np.testing.assert_allclose(np.median(found[0] - cosines), 0, atol=1e-3)
    np.testing.assert_array_equal(found[1], again[1])


def test_approximate_search_groups_many_copies_and_bursts_as_exact_search_does(points):
    random = np.random.default_rng(0)
    bursts = points[1:21].repeat(30, axis=0) + 0.003 * random.normal(size=(600, points.shape[1]))
    features = random.permutation(np.vstack([points[:500], points[[0] * 1000], bursts]))
    with approximately:
        groups = duplicate_groups(features)
    assert groups.max() + 1 == 500
    np.testing.assert_array_equal(groups, duplicate_groups(features))
