import numpy as np
import pytest
from acclimate.core.inference.measuring import SURE, Claim, Contest, fit_correction, measure
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.contract.goals import Accuracy
from acclimate.core.contract.result import Recalibration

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
    labels, unadapted = [1] * won + [0] * lost, [0] * won + [1] * lost
    same = [1] * both + [0] * neither
    found = measure(labels + same, unadapted + same, [1] * 50, changed=200, of=1000, claim=CLAIM)
    assert (found.verdict, found.contradicts_estimate) == (verdict, is_contrary)
    assert (found.accuracy.value, found.source_only_accuracy) == ((won + both) / 50, (lost + both) / 50)


def test_of_two_equal_models_one_is_seldom_named_and_all_answers_leave_no_doubt():
    draws = np.random.default_rng(0).hypergeometric(150, 150, 30, size=200)
    named = {won: Contest(won, 30 - won, 0, 270).chances[0] >= SURE for won in set(draws)}
    assert np.mean([named[won] for won in draws]) < 0.08
    assert Contest(3, 2, 5, 0).chances == (1, 0)


def test_answers_correct_an_overconfident_reliability():
    random = np.random.default_rng(0)
    claimed = random.uniform(0.8, 0.99, 200)
    correction = fit_correction(claimed, random.random(200) < claimed - 0.5)
    assert np.mean([correction.of(each) for each in claimed]) == pytest.approx(0.4, abs=0.07)


@given(st.floats(0.2, 3), st.floats(-4, 4), st.sampled_from([0, 0.01, 0.3, 0.8, 0.99, 1]))
def test_a_correction_can_be_undone(slope, intercept, reliability):
    correction = Recalibration(slope=slope, intercept=intercept)
    assert correction.undone(correction.of(reliability)) == pytest.approx(reliability, abs=1e-4)
