import numpy as np
import pytest
from acclimate.core.ensemble.answers import learn, questions

from acclimate.core.ensemble.teacher import combine
from tests.core.blobs import ensemble_of, shifted_blobs


@pytest.mark.parametrize("seed", range(3))
def test_ten_picked_answers_cover_every_cluster_and_rename_those_that_were_swapped(seed):
    source, labels, target, truth = shifted_blobs([150, 60, 40, 30, 20], seed=seed)
    truth = np.array([1, 0, 2, 4, 3])[truth]
    ensemble = ensemble_of(source, labels, target)
    teacher, given = combine(ensemble), {}
    for _ in range(2):
        asked = questions(learn(teacher, ensemble, given), ensemble, np.isin(np.arange(300), list(given)))[:10]
        assert not given.keys() & asked and (given or len(set(truth[asked])) == 5)
        given |= {at: truth[at] for at in asked}
    assert np.mean(teacher.probabilities.argmax(1) == truth) < 0.2
    assert np.mean(learn(teacher, ensemble, given).probabilities.argmax(1) == truth) > 0.95


def test_answers_that_agree_with_the_teacher_do_no_harm_and_one_of_no_class_changes_nothing():
    source, labels, target, truth = shifted_blobs([60] * 5)
    ensemble = ensemble_of(source, labels, target)
    teacher = combine(ensemble)
    assert learn(teacher, ensemble, {3: None}) is teacher
    learnt = learn(teacher, ensemble, dict.fromkeys(range(30), 0)).probabilities
    assert np.mean(learnt.argmax(1) == truth) > 0.98
    assert np.allclose(learnt.sum(1), 1)
