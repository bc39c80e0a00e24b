import numpy as np
import pytest

from acclimate.core.features.discrepancy import a_distance


@pytest.mark.parametrize(("shift", "expected"), [(0, 0), (3, 2)])
def test_a_distance_runs_from_alike_to_apart_however_unequal_the_domains(shift, expected):
    random = np.random.default_rng(0)
    source, target = random.normal(size=(2000, 8)), random.normal(shift, size=(300, 8))
    assert a_distance(source, target) == pytest.approx(expected, abs=0.2)
