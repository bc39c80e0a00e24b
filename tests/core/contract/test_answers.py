"""Which answer stands, how classes change, and how a goal is read."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acclimate.core.contract.answers import Answer, contradicted, standing
from acclimate.core.contract.classes import (
    add_class,
    merge_classes,
    names_of,
    numbers_of,
    rename_class,
    source_classes,
    with_source,
)
from acclimate.core.contract.goals import Goal, goal_of
from acclimate.core.errors import AcclimateError

CLASSES = source_classes("abc")


def at(second):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=second)


def history(*said, draw="picked"):
    """Each is a person and their label for the image `x`."""
    return [Answer("x", label, draw, at(second), person) for second, (person, label) in enumerate(said)]


@given(st.lists(st.tuples(st.sampled_from("pqrs"), st.sampled_from(["a", "b", "c", None])), min_size=1))
def test_most_peoples_latest_answers_win_and_of_equals_the_latest(said):
    latest = {person: (label, second) for second, (person, label) in enumerate(said)}.values()
    labels = [label for label, _ in latest]
    expected = max(latest, key=lambda vote: (labels.count(vote[0]), vote[1]))[0]
    assert standing(history(*said), CLASSES)["x"].label == expected
    assert standing(history(*said, said[-1]), CLASSES)["x"].label == expected, "sending it twice changes nothing"


@pytest.mark.parametrize(
    ("draws", "teaches", "is_random"),
    [
        (["picked"], True, False),
        (["check"], False, False),
        (["random", "chosen"], False, True),
        (["picked", "scoring"], True, True),
        (["scoring", "table"], True, True),
    ],
)
def test_an_image_teaches_or_measures_by_how_it_was_drawn(draws, teaches, is_random):
    answers = [Answer("x", "a", draw, at(second)) for second, draw in enumerate(draws)]
    assert standing(answers, CLASSES)["x"][1:3] == (teaches, is_random)
    assert standing([replace(each, released=True) for each in answers], CLASSES)["x"][1:3] == (True, False)


def test_votes_for_merged_classes_count_together():
    answers = history(("p", "a"), ("q", "b"), ("r", "c"))
    assert standing(answers, CLASSES)["x"].label == "c"
    assert standing(answers, merge_classes(CLASSES, "a", "b"))["x"].label == "b"


def test_none_of_these_lapses_when_a_class_is_added_and_can_be_given_again():
    grown = add_class(CLASSES, "d", at(0.5))
    assert standing(history(("p", None)), grown) == {}
    assert standing(history(("p", None)), merge_classes(grown, "d", "a")) == {}
    assert standing(history(("p", None), ("p", None)), grown)["x"].label is None


def test_a_table_contradicts_only_answers_that_differ():
    stood = standing(history(("p", "a")), CLASSES)
    assert [contradicted({"x": label, "y": "b"}, stood) for label in ("a", None)] == [[], ["x"]]


@given(st.lists(st.tuples(st.sampled_from(["add", "rename", "merge"]), *[st.sampled_from("abcdeA")] * 2)))
def test_whatever_is_changed_every_id_keeps_one_class_and_names_stay_apart(changes):
    classes = CLASSES
    for kind, name, other in changes:
        before = numbers_of(classes)
        try:
            change = {"add": add_class, "rename": rename_class, "merge": merge_classes}[kind]
            classes = change(classes, name, at(0) if kind == "add" else other)
        except AcclimateError:
            continue
        assert before.keys() <= numbers_of(classes).keys()
        assert kind == "merge" or before.items() <= numbers_of(classes).items(), "the outputs keep their places"
        assert sum(len(each.ids) for each in classes) == len(numbers_of(classes))
        assert len({name.lower() for name in names_of(classes)}) == len(classes) >= 2


@pytest.mark.parametrize("name", ["", " ", "A", "(none of these)", "two\nlines", "x" * 201])
def test_a_name_that_cannot_be_told_apart_is_refused(name):
    with pytest.raises(AcclimateError, match="name"):
        add_class(CLASSES, name, at(0))


def test_a_new_source_may_have_a_renamed_class_and_a_further_one():
    classes = with_source(rename_class(CLASSES, "a", "apple"), ["apple", "b", "d"])
    assert names_of(classes) == ["apple", "b", "c", "d"]
    assert numbers_of(classes)["apple"] == numbers_of(classes)["a"]


def test_a_recall_is_read_as_the_share_of_one_class_that_may_be_missed():
    assert goal_of(rename_class(CLASSES, "a", "crack"), recall=0.95, class_name="Crack") == Goal(
        error=0.05, class_id="a"
    )


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [((), "either"), ((0.1, 0.9), "either"), ((5,), "0.05 for 5%"), ((None, 0.9), "class"), ((0.1, None, "z"), "'z'")],
)
def test_a_refused_goal_names_its_cause(wanted, cause):
    with pytest.raises(AcclimateError, match=cause):
        goal_of(CLASSES, *wanted)
