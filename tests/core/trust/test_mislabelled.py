import numpy as np

from acclimate.core.trust.mislabelled import suspects


def test_flipped_labels_are_found_and_a_rare_class_is_left_alone():
    random = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], 40)
    features = random.normal(size=(3, 16))[truth] + 0.3 * random.normal(size=(120, 16))
    assert suspects(features, truth) == {}
    labels = truth.copy()
    labels[[3, 50, 90, 91]] = 1, 2, 3, 3
    assert suspects(features, labels) == {3: 0, 50: 1}
