"""No figure of a draft flatters it."""

from dataclasses import replace

import numpy as np
import pytest

from acclimate.core.contract.classes import add_class, merge_classes
from acclimate.core.contract.goals import Accuracy, Goal
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import Evidence
from acclimate.core.learning.questions import ask, ask_to_check, ask_to_compare, ask_to_measure

GOAL = Goal(error=0.1)


def proved(person):
    person.answer(person.teach(10).queue.rows[:70], "check")
    version = person.draft().checked(GOAL)
    assert version.rule.state == "proved"
    return version


def test_picking_the_hardest_images_takes_none_from_the_measurement(simulated):
    person = simulated(distance=2.2)
    untaught, to_measure = person.draft(), ask_to_measure(person.draft(), 100)
    person.teach(100, at_once=50)
    assert ask_to_measure(person.draft(), 100) == to_measure
    person.answer(to_measure, "random")
    later = untaught.revisited(person.answers)
    measured = assessing.measurement(later)
    assert (measured.images, measured.accuracy.value) == (
        100,
        np.mean((untaught.labels.labels == person.truths)[to_measure]),
    )
    assert sorted(row for cell in assessing.scores(later).confusion for row in cell.positions) == sorted(to_measure)


def test_a_test_image_that_teaches_is_still_measured_as_if_it_had_not(simulated):
    """The classes have nothing to do with the looks, so whatever is right beyond chance was learnt by heart."""
    found = []
    for seed in range(10):
        person = simulated(120, flipped=2 / 3, frames=3, seed=seed)
        person.answer(np.flatnonzero(person.evidence.is_test), "table")
        draft, tests = person.draft(), person.evidence.tests
        measured = assessing.measurement(draft)
        assert measured.images == len(tests)
        found.append(
            [measured.accuracy.value, np.mean(draft.outputs(draft.scores(tests)).labels == person.truths[tests])]
        )
    measured, by_heart = np.mean(found, axis=0)
    assert measured == pytest.approx(1 / 3, abs=0.08) and by_heart > 0.7


def test_test_images_that_were_chosen_for_being_right_measure_nothing(simulated):
    person = simulated(flipped=0.4)
    tests, labels = person.evidence.tests, person.draft().labels.labels
    person.answer(tests[(labels == person.truths)[tests]], "check")
    draft = person.draft().checked(Goal(error=0.2))
    assert assessing.measurement(draft) is None and not draft.rule.is_guaranteed


def test_a_table_drawn_from_the_unanswered_images_gets_its_share_of_the_picked_ones(simulated):
    person = simulated(distance=2.2)
    is_open = ~person.teach(60).labels.answered
    person.answer(np.flatnonzero(is_open)[::2], "scoring")
    assert np.sum(~is_open[assessing.Tested.of(person.draft()).rows]) == pytest.approx(30, abs=4)


def test_a_hundred_answers_from_ten_scenes_count_as_ten(simulated):
    person = simulated(10, frames=10)
    person.answer(range(100), "scoring")
    draft = person.draft().checked(GOAL)
    assert (assessing.measurement(draft).images, draft.rule.is_guaranteed) == (10, False)


def test_a_version_that_lacks_the_commonest_class_is_not_measured_on_the_others_alone(simulated):
    person = simulated(kinds=5, named=(0, 1))
    version = person.draft()
    for name in "cde":
        person.classes = add_class(person.classes, name, person.now)
    person.answer(range(350), "scoring")
    later = version.revisited(person.answers).checked(GOAL)
    measured = assessing.measurement(later)
    assert not later.rule.is_guaranteed and (measured is None or measured.accuracy.value < 0.6)


def test_a_test_image_whose_near_duplicate_trained_the_job_is_not_counted(simulated):
    person = simulated()
    evidence = Evidence(person.evidence.file)
    evidence.is_trained = np.arange(350) == evidence.tests[0]
    assert learn(evidence, person.classes, []).queue.rows.tolist() == evidence.tests[1:].tolist()


def test_released_answers_teach_and_no_longer_measure(simulated):
    person = simulated()
    person.answer(asked := ask_to_measure(person.draft(), 20), "random")
    person.answers = [replace(each, released=True) for each in person.answers]
    draft = person.draft()
    assert (assessing.report(draft).taught, assessing.measurement(draft)) == (20, None)
    assert set(asked).isdisjoint(draft.queue.rows)


def test_only_a_head_that_had_its_try_accepts_and_teaching_keeps_the_goal_unchecked(simulated):
    version = proved(person := simulated())
    assert version.labels.accept.mean() > 0.8 and version.checked(Goal(error=0.2)).tries == version.tries
    person.answer(ask(version))
    for draft in (person.draft(GOAL, version.tries), version.revisited(person.answers, GOAL)):
        assert draft.rule.state == "unchecked" and ask_to_check(draft, 5) == []
        assert not draft.labels.accept[~draft.labels.answered].any()
    assert len(person.draft(GOAL, version.tries).checked(GOAL).tries) == 2


def test_a_later_try_needs_more_answers(simulated):
    person, tries, needed = simulated(), [], []
    for _ in range(3):
        draft = replace(person.teach(10), tries=tries).checked(GOAL)
        tries, needed = (
            draft.tries,
            [*needed, replace(draft, tries=draft.tries[-1:]).rule.more_answers - draft.rule.more_answers],
        )
    assert 0 == needed[0] > needed[1] > needed[2]


def test_a_lower_recall_never_accepts_fewer_images_although_it_has_less_risk(simulated):
    person = simulated(distance=2.2)
    person.answer(person.evidence.tests, "check")
    draft, shares = person.draft(), []
    for error in (0.15, 0.16, 0.17, 0.3):
        draft = draft.checked(Goal(error=error, class_id="a"))
        shares.append(draft.rule.accepted)
    assert shares == sorted(shares) and shares[0] > 0


def test_later_answers_that_contradict_a_version_show_on_it(simulated):
    version = proved(person := simulated())
    assert assessing.guarantee_holds(version, person.draft()) and not assessing.contradicting(version, person.draft())
    person.truths = (person.truths + 1) % 3
    person.answer(rows := ask_to_measure(version, 25), "random")
    assert assessing.guarantee_holds(version, person.draft()) is False
    assert sorted(assessing.contradicting(version, person.draft())) == sorted(
        row for row in rows if version.labels.accept[row]
    )


def test_an_uncertain_job_shows_no_chances_until_ten_answers_calibrate_them(simulated):
    person = simulated(named=(1, 2, 0))
    draft = person.draft()
    assert not draft.is_calibrated and draft.labels.reliability.max() <= 0.5
    person.answer(ask_to_measure(draft, 40), "random")
    draft = person.draft()
    assert draft.is_calibrated and draft.labels.reliability[~draft.labels.answered].mean() < 0.2


def test_a_label_free_verdict_holds_only_for_the_model_that_was_judged(simulated):
    person = simulated(named=(1, 2, 0))
    person.evidence = Evidence(person.evidence.file)
    estimate = Accuracy(value=0.95, low=0.9, high=1, basis="label-free")
    vars(person.evidence.facts.report).update(verdict="improved", estimated_accuracy=estimate)
    first = person.draft()
    assert assessing.report(first).verdict == "improved"
    changed = add_class(merge_classes(person.classes, "a", "b"), "d", person.now)
    assert assessing.report(learn(person.evidence, changed, [])).verdict == "uncertain"
    assert assessing.report(person.teach(10)).estimated_accuracy.low == 0
    person.answer(ask_to_measure(first, 20), "random")
    report = assessing.report(first.revisited(person.answers))
    assert (report.estimated_accuracy.value, report.warnings[0].code) == (0, "estimate_contradicted")


def test_the_images_on_which_two_models_differ_name_the_better(simulated):
    person = simulated(named=(1, 0, 2), distance=8)
    worse, better = person.draft(), person.teach(10)
    assert assessing.contrast(better, worse).against.verdict == "uncertain"
    person.answer(ask_to_compare(better, worse, 10), "differing")
    found = assessing.contrast(person.draft(), worse)
    assert (found.against.verdict, found.contest, found.answered) == ("improved", (10, 0), 10)
    assert assessing.contrast(worse.revisited(person.answers), better).against.verdict == "worse"
    assert assessing.contrast(better, better).against.verdict == "unchanged"
