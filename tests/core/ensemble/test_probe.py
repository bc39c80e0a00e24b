import numpy as np
import pytest

from acclimate.core.ensemble.probe import held_out_accuracy


@pytest.mark.parametrize(("counts", "expected"), [([1, 1], None), ([2, 1], 1), ([3, 3, 2], 1), ([40, 2, 1], 1)])
def test_held_out_accuracy_takes_classes_smaller_than_the_folds(counts, expected):
    labels = np.repeat(np.arange(len(counts)), counts)
    assert held_out_accuracy(np.eye(3)[labels], labels) == expected
