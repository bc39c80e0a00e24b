import numpy as np
import pytest

from acclimate.core.contract.goals import Accuracy
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.core.measuring import reliability
from acclimate.core.measuring.accuracy import WRONG_WINNER, Claim, Contest, class_scores, measure

CLAIM = Claim("improved", "It seems so.", Accuracy(value=0.95, low=0.9, high=1, basis="label-free"))


@pytest.mark.parametrize(
    ("won", "lost", "both", "neither", "verdict", "is_contrary"),
    [
        (9, 0, 40, 1, "improved", False),
        (0, 9, 40, 1, "worse", True),
        (1, 0, 47, 2, "improved", False),
        (1, 0, 20, 29, "uncertain", True),
        (0, 1, 48, 1, "uncertain", False),
    ],
)
def test_the_answers_overrule_the_label_free_verdict(won, lost, both, neither, verdict, is_contrary):
    labels, unadapted = (np.repeat(each, [won, lost, both, neither]) for each in ([1, 0, 1, 0], [0, 1, 1, 0]))
    found = measure(labels, unadapted, np.ones(50, int), 0.2, CLAIM, is_complete=False)
    assert (found.verdict, found.contradicts_estimate) == (verdict, is_contrary)
    assert (found.accuracy.value, found.source_only_accuracy) == ((won + both) / 50, (lost + both) / 50)


def test_under_ten_images_measure_nothing():
    assert measure(*[np.ones(9, int)] * 3, 0.2, CLAIM, is_complete=True) is None


def test_with_a_look_after_every_answer_one_of_two_equal_models_is_seldom_named():
    """It follows the exact chance of each score that has named no winner yet."""
    undecided = np.ones(1)
    for answers in range(1, 301):
        undecided = np.convolve(undecided, [0.5, 0.5])
        undecided *= [Contest(won, answers - won).verdict is None for won in range(answers + 1)]
    assert 0.01 < 1 - undecided.sum() <= WRONG_WINNER


@pytest.mark.parametrize("asked", [20, 50, 100])
def test_the_interval_covers_the_truth(asked):
    random = np.random.default_rng(0)
    intervals = [labelled_accuracy(right, asked) for right in range(asked + 1)]
    for accuracy in (0.1, 0.5, 0.7, 0.85, 0.95, 0.99):
        samples = random.binomial(asked, accuracy, size=2000)
        assert np.mean([intervals[right].low <= accuracy <= intervals[right].high for right in samples]) >= 0.94


def test_recall_and_precision_count_an_image_of_no_class_against_its_label():
    found = class_scores("abc", np.arange(4), np.array([0, 0, 0, 1]), np.array([0, -1, 1, 1]))
    assert [(each.name, each.recall.value, each.precision.value) for each in found.classes] == [
        ("a", 1, 1 / 3),
        ("b", 0.5, 1),
    ]
    assert {(cell.answer, cell.label): cell.positions for cell in found.confusion}[None, "a"] == [1]


@pytest.mark.parametrize("prior", [reliability.USUAL, reliability.IN_DOUBT])
@pytest.mark.parametrize("accuracy", [0.3, 0.9])
def test_answers_correct_a_reliability_that_is_too_high_or_too_low(prior, accuracy):
    random = np.random.default_rng(0)
    leads = random.random(300)
    found = reliability.from_answers(leads, random.random(300) < accuracy, prior)
    assert found.of(leads).mean() == pytest.approx(accuracy, abs=0.07)


def test_without_answers_the_mean_reliability_is_the_estimate():
    leads = np.random.default_rng(0).random(300)
    assert reliability.from_estimate(leads, 0.8).of(leads).mean() == pytest.approx(0.8)
