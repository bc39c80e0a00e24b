import pytest
from pydantic import create_model

from tests.releases.interface import breaks, current, model, released


def test_all_that_was_released_is_still_offered():
    now = current()
    assert breaks(released(), now) == []
    assert now == released(), "To offer this for good, run: python -m tests.releases.interface"


@pytest.mark.parametrize(
    ("fields", "is_break"),
    [
        ({"steps": (int, 1), "seed": (int, 0)}, False),
        ({"steps": (int | None, None)}, False),
        ({}, True),
        ({"steps": (str, "1")}, True),
        ({"steps": (int, ...)}, True),
        ({"steps": (int, 1), "seed": (int, ...)}, True),
    ],
)
def test_a_removal_another_type_or_a_new_demand_is_a_break(fields, is_break):
    before, now = (set(model("job", create_model("Job", **each), True)) for each in ({"steps": (int, 1)}, fields))
    assert bool(breaks(before, now)) == is_break
