from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from acclimate.core.ensemble.teacher import combine
from acclimate.core.measuring.warnings import class_warnings
from acclimate.core.trust.judging import Judge
from acclimate.core.trust.shift import Shift
from acclimate.core.trust.warnings import job_warnings
from tests.core.blobs import ensemble_of, shifted_blobs


def judged(ensemble, labels=None):
    teacher = combine(ensemble)
    labels = teacher.probabilities.argmax(1) if labels is None else labels
    return labels, Judge(ensemble, teacher.probabilities, list("abcde")).trust_in(labels, ensemble.unadapted)


def judge_of(ensemble):
    return Judge(ensemble, combine(ensemble).probabilities, list("abcde"))


def codes(warnings):
    return {warning.code for warning in warnings}


def test_the_verdict_follows_the_labels():
    source, labels, target, truth = shifted_blobs([60] * 5, bias=1)
    ensemble = ensemble_of(source, labels, target)
    _, adapted = judged(ensemble)
    assert adapted.verdict == "improved"
    assert adapted.estimate.low < adapted.estimate.value < adapted.estimate.high
    assert judged(ensemble, ensemble.probabilities["source-only"].argmax(1))[1].verdict != "improved"
    _, scrambled = judged(ensemble, (truth + 1) % 5)
    assert scrambled.verdict == "worse"
    assert scrambled.estimate.value < 0.1


def test_without_an_unlike_second_encoder_there_is_no_verdict():
    ensemble = ensemble_of(*shifted_blobs([60] * 5, bias=1)[:3])
    twins = replace(ensemble, embeddings={name: replace(e, family="same") for name, e in ensemble.embeddings.items()})
    for alone in (ensemble.only("one"), twins):
        _, trust = judged(alone)
        assert (trust.verdict, trust.estimate.low) == ("uncertain", 0)
        assert "no_second_opinion" in codes(trust.warnings)


def test_where_the_encoders_disagree_there_is_no_verdict():
    """Each encoder alone sees five clean clusters, but they swap two of them."""
    source, labels, target, truth = shifted_blobs([60] * 5, bias=0)
    swapped = target[np.r_[60:120, :60, 120:300]]
    predicted, trust = judged(ensemble_of(source, labels, swapped, second=target))
    assert trust.verdict == "uncertain" and "backbones_disagree" in codes(trust.warnings)
    assert trust.estimate.low <= np.mean(predicted == truth) <= trust.estimate.high


def test_perfect_labels_are_not_marked_down_for_beating_their_judges():
    source, labels, target, truth = shifted_blobs([150] * 5, noise=2.4)
    ensemble = ensemble_of(source, labels, target)
    (predicted, judges), (_, perfect) = judged(ensemble), judged(ensemble, truth)
    assert np.mean(predicted == truth) < 0.97
    assert perfect.estimate.high == 1 and perfect.verdict != "worse"
    assert perfect.estimate.value == judges.estimate.value


def test_no_shift_is_unchanged():
    _, trust = judged(ensemble := ensemble_of(*shifted_blobs([60] * 5, bias=0)[:3]))
    assert (trust.verdict, trust.warnings, judge_of(ensemble).unknown.any()) == ("unchanged", [], False)


def test_the_evidence_ranks_right_labels_above_wrong_ones():
    source, labels, target, truth = shifted_blobs([150] * 5, noise=2.4)
    predicted, trust = judged(ensemble := ensemble_of(source, labels, target))
    assert roc_auc_score(predicted == truth, judge_of(ensemble).evidence) > 0.8
    assert trust.estimate.low < np.mean(predicted == truth) < trust.estimate.high


@pytest.mark.parametrize("seed", range(5))
def test_a_target_with_other_classes_altogether_is_uncertain(seed):
    source, labels, _, _ = shifted_blobs([1], seed=seed)
    _, trust = judged(ensemble_of(source, labels, shifted_blobs([60] * 5, seed=100 + seed)[2]))
    assert trust.verdict == "uncertain"
    assert "shift_too_large" in codes(trust.warnings)
    assert trust.estimate.low < 0.2


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bias", [0.8, 1.1])
def test_one_class_that_is_shifted_towards_another_is_uncertain(bias, seed):
    """It looks just like the other class shifted towards it, so no method can tell which it is."""
    _, trust = judged(ensemble_of(*shifted_blobs([0, 0, 100, 0, 0], bias=bias, seed=seed)[:3]))
    assert trust.verdict == "uncertain"


def test_a_backbone_that_sees_no_classes_is_named():
    _, trust = judged(ensemble_of(*shifted_blobs([60] * 5, noise=12)[:3]))
    assert "weak_backbone" in codes(trust.warnings)
    assert trust.estimate.value < 0.5


def test_a_class_that_the_source_lacks_is_unknown():
    source, labels, target, truth = shifted_blobs([50, 50, 50, 50, 50, 50, 50], bias=0.3, width=384)  # DINOv2-small's
    unknown = judge_of(ensemble_of(source, labels, target)).unknown
    assert unknown[truth >= 5].mean() >= 0.5
    assert unknown[truth < 5].mean() < 0.02


def test_near_duplicates_do_not_vouch_for_each_other():
    source, labels, target, truth = shifted_blobs([80] * 5, noise=2.4)
    predicted, _ = judged(alone := ensemble_of(source, labels, target))
    wrong = np.flatnonzero(predicted != truth)[:8]
    frames = target[wrong].repeat(30, axis=0) + np.random.default_rng(0).normal(0, 0.1, (240, target.shape[1]))
    ensemble = ensemble_of(source, labels, np.concatenate([target, frames]))
    assert len(ensemble.neighbourhood.representatives) == len(target)
    assert not np.isin(ensemble.neighbourhood.nearest_images(4)[400:430], [wrong[0], *range(400, 430)]).any()
    assert judge_of(ensemble).evidence[400:].mean() == pytest.approx(judge_of(alone).evidence[wrong].mean(), abs=0.08)


def test_split_votes_warn():
    def warnings(agreement):
        shift = Shift(alignment=1, gap=0, agreement=agreement, source_accuracy=1, second_opinion=1)
        return list(job_warnings(shift, distinct_images=100, classes=5))

    assert warnings(0.65) == []
    (warning,) = warnings(0.64)
    assert warning.code == "candidates_disagree"


@pytest.mark.parametrize(
    ("unadapted", "adapted", "unknown", "expected"),
    [
        ([30, 30, 30], [30, 31, 29], 0, set()),
        ([30, 30, 30], [30, 31, 29], 0.3, {"many_unknown"}),
        ([30, 30, 30], [89, 1, 0], 0, {"collapse", "class_emptied"}),
        ([45, 45, 0], [45, 45, 0], 0, {"classes_missing"}),
        ([60, 26, 4], [30, 30, 30], 0, {"class_inflated"}),
        ([60, 40, 4], [60, 40, 4], 0, {"classes_unequal"}),
    ],
)
def test_class_warnings(unadapted, adapted, unknown, expected):
    assert codes(class_warnings(list("abc"), np.array(unadapted), np.array(adapted), unknown)) == expected
