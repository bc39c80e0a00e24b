import numpy as np
import pytest

from core.reliability.consensus import consensus
from core.reliability.panel import Panel
from core.reliability.settling import QUESTIONS, questions, settled


def certain(labels, classes=5):
    return 0.96 * np.eye(classes)[labels] + 0.04 / classes


@pytest.mark.parametrize("counts", [[60] * 5, [150, 70, 30, 10, 3], [0, 80, 0, 80, 0]])
@pytest.mark.parametrize("seed", range(3))
def test_a_bias_is_undone_whatever_the_class_shares(blobs, make_panel, counts, seed):
    source, labels, target, truth = blobs(counts, bias=1.1, seed=seed)
    panel = make_panel(source, labels, target)
    right = consensus(panel, {}).probabilities.argmax(1) == truth
    assert np.mean(panel.probabilities["source-only"].argmax(1) == truth) < 0.8
    assert min(right[truth == c].mean() for c in set(truth)) > 0.6
    assert right.mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_a_mildly_shifted_target_of_one_class_is_not_split(blobs, make_panel, seed):
    source, labels, target, truth = blobs([0, 0, 100, 0, 0], bias=0.5, seed=seed)
    assert (consensus(make_panel(source, labels, target), {}).probabilities.argmax(1) == truth).all()


def test_a_collapse_and_a_forced_balance_get_little_weight(blobs, make_panel):
    source, labels, target, truth = blobs([200, 25, 25, 25, 25])
    panel = make_panel(source, labels, target)
    balanced = np.where(truth == 0, np.arange(300) % 5, truth)
    panel.probabilities |= {"utep": certain(0 * truth), "seebs+": certain(balanced), "mcc": certain(truth)}
    weights = consensus(panel, {}).weights
    assert weights["utep"] + weights["seebs+"] < 0.02 < 0.15 < weights["mcc"]


def test_a_method_from_outside_the_panel_cannot_vouch_for_itself_but_answers_can(blobs, make_panel):
    source, labels, target, truth = blobs([60] * 5)
    panel = make_panel(source, labels, target)
    swapped = np.array([1, 0, 2, 3, 4])[truth]
    panel.probabilities["cdan"] = certain(swapped)
    agreed = consensus(panel, {})
    assert agreed.weights["cdan"] < 1e-6

    answered = np.arange(300) < 30
    asked = questions(agreed, panel.neighbourhood, answered, seed=0)
    assert len(set(asked)) == QUESTIONS
    assert not answered[asked].any()
    child = settled(agreed, {at: swapped[at] for at in asked}, {})
    assert np.mean(child.probabilities.argmax(1) == swapped) > 0.95
    assert sum(child.weights.values()) == pytest.approx(1)


def test_a_panel_comes_back_whole_from_its_file(blobs, make_panel, tmp_path):
    panel = make_panel(*blobs([10] * 5)[:3])
    panel.heads["utep/classifier.bias"] = np.arange(5.0)
    panel.save(tmp_path / "panel.npz")
    loaded = Panel.load(tmp_path / "panel.npz")
    assert consensus(loaded, {}).weights == consensus(panel, {}).weights
    assert loaded.heads["utep/classifier.bias"].tolist() == [0, 1, 2, 3, 4]
