import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.contract.result import Exported, Parity
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.evidence import NetworkFacts
from acclimate.core.learning.ladder import FAST, Rung, choose, wished_time

LABELS = np.r_[np.zeros(490, int), np.ones(500, int), np.full(10, 2)]


def rung(size, loss=0.5, changed=slice(0)):
    labels, exported = LABELS.copy(), Exported(backbone="b", image_size=32)
    labels[changed] = (labels[changed] + 1) % 3
    parity = Parity(images=0, largest_difference=0)
    facts = NetworkFacts(exported=exported, licence=None, parity=parity, metadata={}, size=size, milliseconds=size)
    return Rung(None, facts, loss, labels)


@pytest.mark.parametrize(
    ("cheap", "is_taken", "is_fast"),
    [
        (rung(10, 0.51, slice(20)), True, True),
        (rung(10, 0.52, slice(100)), False, True),
        (rung(10, 0.51, slice(100)), False, True),
        (rung(10, 0.7, slice(20)), False, True),
        (rung(10, 0.7, slice(100)), False, False),
        (rung(10, 0.51, slice(990, None)), False, False),  # It loses a class that is 1% of the images.
    ],
)
def test_a_cheaper_network_is_taken_only_if_it_predicts_the_answers_and_labels_as_the_best(cheap, is_taken, is_fast):
    rungs = [rung(100), cheap]
    assert (choose(rungs) is cheap, choose(rungs, tolerance=FAST) is cheap) == (is_taken, is_fast)


def test_a_half_that_wins_on_the_answers_must_still_label_as_a_whole_backbone_does():
    half, whole = rung(10, 0.1, slice(100)), rung(100, 0.5)
    half.facts.exported.first_blocks = 6
    assert choose([whole, half]) is whole and choose([whole, half], 10) is half


def test_the_shortest_network_is_only_for_fast_or_for_a_wished_time():
    rungs = whole, quarter = rung(100), rung(5)
    quarter.facts.exported.first_blocks = 3
    assert choose(rungs) is whole and choose(rungs, tolerance=FAST) is quarter is choose(rungs, 5)


@pytest.mark.parametrize(("rare", "is_taken"), [(400, True), (250, False), (5, False)])
def test_a_half_is_not_taken_where_one_class_has_most_images_as_in_inspection(rare, is_taken):
    labels = (np.arange(1000) < rare).astype(int)
    rungs = _, small, half = [rung(size)._replace(labels=labels) for size in (100, 20, 10)]
    half.facts.exported.first_blocks = 6
    assert choose(rungs) is (half if is_taken else small)
    assert choose(rungs, tolerance=FAST) is half is choose(rungs, 10)


def test_a_wished_time_gives_the_best_network_that_keeps_to_it():
    rungs = [rung(100, 0.2), rung(30, 0.4), rung(10, 0.6)]
    assert [choose(rungs, time).facts.size for time in (None, 100, 99, 29, 1)] == [100, 100, 30, 10, 10]
    rungs[2] = rung(10, 0.4)
    rungs[2].facts.milliseconds = 40  # It was timed on a busy worker.
    assert choose(rungs, 35).facts.size == 30


@given(st.lists(st.floats(0, 1), min_size=1, max_size=4), st.none() | st.floats(1, 50))
def test_the_choice_keeps_to_a_time_that_can_be_kept_and_fast_never_costs_more(losses, time):
    rungs = [rung(10 * (len(losses) - at), loss) for at, loss in enumerate(losses)]
    size = choose(rungs, time).facts.size
    assert choose(rungs, time, FAST).facts.size <= size <= max(time or 40, 10)


@pytest.mark.parametrize("time", [-1, float("nan"), float("inf")])
def test_an_impossible_time_is_refused(time):
    with pytest.raises(AcclimateError, match="milliseconds"):
        wished_time(time)
