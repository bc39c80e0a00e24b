import numpy as np
import pytest
from acclimate.core.trust.accepting import RuleFinder, answers_for

from acclimate.core.errors import AcclimateError

CLASSES = ["crack", "good"]


def population(random, size):
    """The scores claim more than is true, so only answers can keep a promise."""
    scores = random.uniform(0.5, 1, size)
    truths = random.choice(CLASSES, size, p=[0.4, 0.6])
    is_wrong = random.random(size) < 1.6 * (1 - scores) ** 2
    return np.where(is_wrong, np.where(truths == "good", "crack", "good"), truths), scores**0.05, truths


@pytest.mark.parametrize("class_name", [None, "crack"])
def test_a_guarantee_holds_nine_times_in_ten_and_accepts_much(class_name):
    random = np.random.default_rng(0)
    labels, scores, truths = population(random, 3000)
    held, shares = [], []
    for _ in range(60):
        drawn = {int(at): truths[at] for at in random.permutation(len(labels))[:300]}
        rule = RuleFinder(CLASSES, labels.tolist(), scores.tolist(), drawn).rule(0.05, class_name)
        accepted = (scores >= rule.threshold) | (labels == class_name)
        among = accepted if class_name is None else truths == class_name
        assert rule.is_guaranteed and rule.accepted == accepted.mean()
        held.append((accepted & (labels != truths))[among].sum() <= 0.05 * among.sum())
        shares.append(rule.accepted)
    assert np.mean(held) >= 0.85 and np.mean(shares) > 0.3


def test_without_enough_answers_it_is_an_estimate_that_says_how_many_more():
    assert [answers_for(0.05, errors) for errors in range(3)] == [45, 77, 105]
    labels, scores = ["good"] * 100, [0.99] * 50 + [0.6] * 49 + [0]
    rule = RuleFinder(CLASSES, labels, scores, {}).rule(0.05)
    assert (rule.is_guaranteed, rule.accepted, rule.more_answers) == (False, 0.5, 46)
    rule = RuleFinder(CLASSES, labels, scores, dict.fromkeys(range(45), "good")).rule(0.05)
    assert (rule.is_guaranteed, rule.accepted, rule.more_answers) == (True, 0.99, 47)
    assert RuleFinder(CLASSES, labels, scores, dict.fromkeys(range(45))).rule(0.05).accepted == 0


@pytest.mark.parametrize(
    ("scores", "wanted", "cause"),
    [([None], (0.1,), "new job"), ([1], (5,), "0.05 for 5%"), ([1], (0.1, "dent"), "'dent'")],
)
def test_a_refusal_names_its_cause(scores, wanted, cause):
    with pytest.raises(AcclimateError, match=cause):
        RuleFinder(CLASSES, ["good"], scores, {}).rule(*wanted)
