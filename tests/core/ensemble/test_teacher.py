import numpy as np
import pytest
from acclimate.core.ensemble.stored import load_ensemble, save_ensemble
from acclimate.core.ensemble.student import best_learner

from acclimate.core.ensemble.class_names import add_class_names
from acclimate.core.ensemble.teacher import combine, combine_sites
from acclimate.core.learning.neighbours import class_means
from tests.core.blobs import ensemble_of, shifted_blobs


def certain(labels, classes=5):
    return 0.96 * np.eye(classes)[labels] + 0.04 / classes


@pytest.mark.parametrize("counts", [[60] * 5, [150, 70, 30, 10, 3], [0, 80, 0, 80, 0]])
@pytest.mark.parametrize("seed", range(3))
def test_a_bias_is_undone_whatever_the_class_shares(counts, seed):
    source, labels, target, truth = shifted_blobs(counts, bias=1.1, seed=seed)
    ensemble = ensemble_of(source, labels, target)
    right = combine(ensemble).probabilities.argmax(1) == truth
    assert np.mean(ensemble.probabilities["source-only"].argmax(1) == truth) < 0.8
    assert min(right[truth == c].mean() for c in set(truth)) > 0.6
    assert right.mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_mildly_shifted_target_of_one_class_is_not_split(seed):
    source, labels, target, truth = shifted_blobs([0, 0, 100, 0, 0], bias=0.5, seed=seed)
    assert (combine(ensemble_of(source, labels, target)).probabilities.argmax(1) == truth).all()


def test_a_collapse_and_a_forced_balance_get_little_weight():
    source, labels, target, truth = shifted_blobs([200, 25, 25, 25, 25])
    ensemble = ensemble_of(source, labels, target)
    balanced = np.where(truth == 0, np.arange(300) % 5, truth)
    ensemble.probabilities |= {"utep": certain(0 * truth), "seebs+": certain(balanced), "mcc": certain(truth)}
    weights = combine(ensemble.only("one")).weights
    assert weights["utep"] + weights["seebs+"] < 0.02 < 0.15 < weights["mcc"]


def test_a_method_from_outside_the_ensemble_cannot_vouch_for_itself():
    source, labels, target, truth = shifted_blobs([60] * 5)
    ensemble = ensemble_of(source, labels, target)
    swapped = np.array([1, 0, 2, 3, 4])[truth]
    ensemble.probabilities["cdan"] = certain(swapped)
    teacher = combine(ensemble)
    assert teacher.weights["cdan"] < 1e-6


@pytest.mark.parametrize(("method", "candidate"), [("mcc", "mcc"), ("dann+utep", "utep"), ("seebs+", "seebs+")])
def test_no_method_is_among_its_own_judges(method, candidate):
    source, labels, target, truth = shifted_blobs([60] * 5)
    ensemble = ensemble_of(source, labels, target)
    others = set(ensemble.probabilities)
    ensemble.probabilities |= {candidate: certain(truth), f"{candidate}, your settings": certain(truth)}
    assert set(combine(ensemble.without(method)).weights) == others


def test_class_names_count_as_far_as_they_sort_the_source():
    source, labels, target, _ = shifted_blobs([60] * 5)
    true_names = class_means(source, labels, 5)

    def weight(texts):
        ensemble = ensemble_of(source, labels, target)
        add_class_names(ensemble, "other", texts)
        return combine(ensemble).weights["class names, other"]

    assert weight(np.roll(true_names, 1, axis=0)) == 0
    assert weight(true_names[[1, 0, 2, 3, 4]]) < 0.05 < 0.25 < weight(true_names)


def test_each_site_is_corrected_for_its_own_shift():
    source, labels, target, truth = shifted_blobs([60] * 5, bias=0)
    sites = np.arange(300) % 2
    target += 1.3 * class_means(source, labels, 5)[sites]
    pooled = combine(ensemble_of(source, labels, target))
    apart = combine_sites(ensemble_of(source, labels, target, sites=sites), sites)
    assert np.mean(pooled.probabilities.argmax(1) == truth) < 0.9 < np.mean(apart.probabilities.argmax(1) == truth)


def test_the_student_is_the_encoder_that_can_repeat_the_teacher():
    source, labels, target, truth = shifted_blobs([60] * 5)
    blurred = target + np.random.default_rng(0).normal(0, 5, target.shape)
    for first, second, expected in ((target, blurred, "one"), (blurred, target, "other")):
        assert best_learner(ensemble_of(source, labels, first, second=second), ["one", "other"], truth) == expected


def test_an_ensemble_comes_back_whole_from_its_file(tmp_path):
    ensemble = ensemble_of(*shifted_blobs([10] * 5)[:3])
    ensemble.heads["utep/classifier.bias"] = np.arange(5.0)
    save_ensemble(ensemble, tmp_path / "ensemble.npz")
    loaded = load_ensemble(tmp_path / "ensemble.npz", "one")
    assert combine(loaded).weights == combine(ensemble).weights
    assert loaded.heads["utep/classifier.bias"].tolist() == [0, 1, 2, 3, 4]
