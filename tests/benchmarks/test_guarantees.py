"""A small run of the simulation, and proof that each of its measures can fail."""

import numpy as np
import pytest

from acclimate.core.measuring import checking
from benchmarks import guarantees
from benchmarks.guarantees import UNRANKED, Later, chase_guarantee, names_winner, simulate, targets


@pytest.mark.parametrize(("scenes", "frames", "runs"), [(350, 1, 10), (200, 5, 5)])
def test_users_who_push_their_luck_seldom_get_a_false_figure(scenes, frames, runs):
    found = simulate(scenes, frames, runs)
    assert np.mean([shares[0] for shares in found.values()]) <= 0.1
    assert found["Error, unranked"][2] == 1 and found["Recall, ranked"][2] > 0.5


def test_it_finds_out_a_check_that_takes_too_much_risk(monkeypatch):
    monkeypatch.setattr(checking, "FIRST_RISK", 2)
    later = Later.of(UNRANKED)
    endings = [chase_guarantee(target.person(run), later, None) for target, run in targets(UNRANKED, 350, 1, 5, 0)]
    assert np.mean([each.is_false for each in endings]) > 0.5


def test_a_better_model_is_named_and_skipped_looks_miss_no_winner():
    for target, run in targets(guarantees.UNRANKED, 350, 1, 3, 0):
        assert names_winner(target.person(run), run, first_is_right=0.85)
        named = [names_winner(target.person(run), run, first_is_right=0.7, every_answer=each) for each in (False, True)]
        assert named[0] == named[1]
