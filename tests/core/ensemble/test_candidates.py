import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.ensemble.candidates import Candidate, build_method, candidates_for
from tests.core.methods import toy
from tests.samples import TINY_VIT

OPTIONS = {"backbone": TINY_VIT, "utep": {"passes": 3}, "seebs": {"selection": "marginal"}}


def built(config):
    candidates = candidates_for(config, TINY_VIT)
    return {each.name: build_method(each, config, toy.rows(), toy.views()) for each in candidates}


@pytest.mark.parametrize("depth", ["frozen", "top", "full"])
def test_autos_candidates_get_the_users_options_at_every_depth(hub, depth):
    methods = built(JobConfig(depth=depth, **OPTIONS))
    assert (methods["utep"].options.passes, methods["seebs+"].options.selection) == (3, "marginal")


def test_a_chosen_method_with_its_own_options_is_one_more_candidate(hub):
    methods = built(JobConfig(method="utep", **OPTIONS))
    assert [methods[name].options.passes for name in ("utep", "utep, your settings")] == [10, 3]
    assert candidates_for(JobConfig(method="mcc", backbone=TINY_VIT), TINY_VIT) == [
        Candidate(TINY_VIT, method, "frozen") for method in ("source-only", "utep", "mcc", "seebs+")
    ]


def test_a_method_can_ask_for_the_class_names():
    assert toy.built("mcc").task.class_names == ["a", "b", "c"]
