import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.contract.goals import Goal, Try
from acclimate.core.measuring import checking
from acclimate.core.measuring.checking import RISK, ScoredQueue, accepts, check_error, check_recall, proves, risk_of
from acclimate.core.measuring.sampling import UNANSWERED, Queue

FIRST = checking.FIRST_RISK


def trial_of(seed, size=400, answered=None, doubt=0.3):
    """The reliabilities claim more than is true, so only answers can keep a promise."""
    random = np.random.default_rng(seed)
    leads, truths = random.random(size), random.integers(0, 2, size)
    labels = np.where(random.random(size) < doubt * (1 - leads) ** 2, 1 - truths, truths)
    queue = Queue(
        np.arange(size),
        np.where(np.arange(size) < (size if answered is None else answered), truths, UNANSWERED),
        np.zeros(size, bool),
    )
    return ScoredQueue(queue, labels, leads, np.full(size, 0.99), leads)


def recall_of(trial, error):
    margins = np.where(trial.labels == 0, 0, trial.margins)
    return check_recall(trial._replace(margins=margins), Goal(error=error, class_id="a"), 0, "a", [(error, FIRST)]).rule


@pytest.mark.parametrize("risk", [FIRST, 0.005])
@pytest.mark.parametrize("error", [0.01, 0.05, 0.3])
def test_the_exact_chance_of_ever_proving_a_false_claim_is_within_the_risk(error, risk):
    unproved = np.ones(1)
    for answers in range(1, 1001):
        unproved = np.convolve(unproved, [1 - error, error])
        unproved[proves(answers, np.arange(answers + 1), error, risk)] = 0
    assert risk / 2 < 1 - unproved.sum() <= risk


def test_all_tries_and_all_thresholds_share_one_risk():
    tries = [Try(str(number)) for number in range(500)]
    risks = [risk_of(each, tries) for each in tries]
    assert 0.99 * RISK < sum(risks) <= RISK and risks == sorted(risks, reverse=True)
    assert risk_of(Try("new"), tries[:3]) == risks[3]
    assert sum(checking.SHARES.values()) == pytest.approx(1) == checking.RATE_WEIGHTS.sum()
    assert Try.of("head", Goal(error=0.1)) == Try.of("head", Goal(error=0.2))
    assert Try.of("head", Goal(error=0.1, class_id="a")) != Try.of("head", Goal(error=0.2, class_id="a"))


@given(st.integers(0, 1000), st.integers(0, 400), st.floats(0.005, 0.4), st.floats(0, 0.2))
def test_more_error_never_accepts_fewer_images(seed, answered, error, more):
    trial = trial_of(seed, answered=answered)
    assert check_error(trial, error, FIRST).rule.accepted <= check_error(trial, error + more, FIRST).rule.accepted
    assert recall_of(trial, error).accepted <= recall_of(trial, error + more).accepted


def test_a_guarantee_holds_nine_times_in_ten_and_accepts_much():
    later = trial_of(1000, 50_000)
    is_wrong, is_member = later.labels != later.queue.truths, later.queue.truths == 0
    held, shares = [], []
    for trial in map(trial_of, range(60)):
        by_error = accepts(later.labels, later.margins, check_error(trial, 0.1, FIRST).rule.threshold, None)
        by_recall = accepts(later.labels, later.margins, recall_of(trial, 0.1).threshold, 0)
        missed = (by_recall & is_wrong)[is_member].mean()
        held.append([is_wrong[by_error].sum() <= 0.1 * by_error.sum(), missed <= 0.1])
        shares.append([by_error.mean(), by_recall.mean()])
    assert np.mean(held, 0).min() >= 0.9 and np.mean(shares, 0).min() > 0.4


def test_nothing_is_accepted_without_proof_and_the_rule_says_what_is_proved():
    rules = [check_error(trial_of(0, answered=count, doubt=0), 0.05, FIRST).rule for count in range(0, 101, 5)]
    assert {(rule.state, rule.threshold, rule.accepted) for rule in rules[:12]} == {("checking", None, 0)}
    assert (rules[-1].state, rules[-1].accepted) == ("proved", 1)
    assert "accepts nothing" in rules[8].promise and 20 < rules[8].more_answers < 80
    for error, is_proved in ((rules[8].proved_error, True), (rules[8].proved_error - 0.005, False)):
        assert check_error(trial_of(0, answered=40, doubt=0), error, FIRST).rule.is_guaranteed == is_proved


@pytest.mark.parametrize(
    ("trial", "error", "state"),
    [
        (trial_of(0, size=30), 0.05, "too_few_images"),
        (trial_of(0), 1e-300, "too_few_images"),
        (trial_of(0, answered=60, doubt=30), 0.05, "out_of_reach"),
    ],
)
def test_it_says_early_when_a_goal_cannot_be_proved(trial, error, state):
    rule = check_error(trial, error, FIRST).rule
    assert (rule.state, rule.threshold) == (state, None) and rule.outlook


def test_a_recall_gives_its_false_alarms():
    trial = trial_of(0, doubt=1)
    rule, others = recall_of(trial, 0.1), trial.queue.truths == 1
    assert rule.false_alarms.value == np.mean(((trial.labels == 0) | (trial.margins < rule.threshold))[others]) > 0.2
    assert recall_of(trial_of(0, answered=10), 0.1).state == "checking"
