import numpy as np
import pytest

from acclimate.core.contract.checking import shares_of
from acclimate.core.contract.config import JobConfig
from acclimate.core.ensemble.shares import with_shares
from acclimate.core.ensemble.teacher import Teacher
from acclimate.core.errors import AcclimateError


@pytest.mark.parametrize("text", ["Good=0.9", "good = 0.9, a, b=0.06,crack=.04"])
def test_the_labels_come_in_the_known_shares(text):
    shares = shares_of(JobConfig(class_shares=text), ["a, b", "crack", "good"])
    probabilities = np.random.default_rng(0).dirichlet([1, 1, 1], 2000)
    labels = with_shares(Teacher({}, {}, {}, probabilities), shares).probabilities.argmax(1)
    assert {number: np.mean(labels == number) for number in shares} == pytest.approx(shares, abs=0.02)


@pytest.mark.parametrize(("text", "cause"), [("dent=0.1", "'dent'"), ("a=0.7,b=0.7", "1.40"), ("a=0.2,b=0.2", "0.40")])
def test_shares_that_cannot_be_are_refused(text, cause):
    with pytest.raises(AcclimateError, match=cause):
        shares_of(JobConfig(class_shares=text), ["a", "b"])
