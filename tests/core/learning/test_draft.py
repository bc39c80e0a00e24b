"""The draft is a pure function of the evidence, the classes and the answers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acclimate.core.contract.classes import add_class, merge_classes, rename_class
from acclimate.core.contract.goals import Goal
from acclimate.core.learning import assessing, head, predictions, questions, teaching
from acclimate.core.learning.draft import learn
from acclimate.core.learning.versions import fingerprint, load_version, save_version
from benchmarks.simulation import NAMES

SOME_ROWS = st.lists(st.integers(0, 349), unique=True, max_size=40)


def read_everything(draft, answers):
    """Call all that a front calls."""
    predictions.explain(draft, 0), list(predictions.table(draft)[1]), assessing.scores(draft)
    assessing.contrast(draft, draft), assessing.contradicting(draft, draft), assessing.guarantee_holds(draft, draft)
    teaching.doubtful_answers(draft), teaching.unnamed_class(draft), teaching.next_step(draft, answers)
    questions.ask(draft, 3), questions.ask_to_check(draft, 3), questions.look_alikes(draft, 0, 3)
    assert np.isfinite(draft.labels.reliability).all() and fingerprint(draft)
    return assessing.report(draft)


@settings(max_examples=15)
@given(SOME_ROWS, st.randoms())
def test_the_order_of_answers_does_not_matter_and_undoing_restores_the_draft(simulated, rows, random):
    one, other = simulated(distance=2.2), simulated(distance=2.2)
    one.answer(rows, "chosen")
    other.answer(random.sample(rows, len(rows)), "chosen")
    before = one.draft()
    other.answer(questions.ask(before))
    assert other.draft().head.key != before.head.key
    other.answers.pop()
    after = other.draft()
    np.testing.assert_array_equal(after.head.weights, before.head.weights)
    np.testing.assert_array_equal(after.labels, before.labels)
    assert (fingerprint(after), questions.ask(after, 3)) == (fingerprint(before), questions.ask(before, 3))


@settings(max_examples=15)
@given(SOME_ROWS, st.sampled_from(["random", "scoring", "check", "differing"]))
def test_an_answer_that_measures_changes_no_weight(simulated, rows, draw):
    person = simulated(flipped=0.5)
    person.answer(range(0, 350, 30))
    before = person.draft().head
    person.answer(rows, draw)
    after = person.draft().head
    assert after.key == before.key and np.array_equal(after.weights, before.weights)


@pytest.mark.parametrize("answers", [8, 60])
@pytest.mark.parametrize("frames", [1, 3])
def test_held_out_scores_are_those_of_a_real_refit_without_that_scene(simulated, monkeypatch, frames, answers):
    """With one rival that is exact. With more, the scene also has a small say in their shares."""
    person = simulated(100, frames=frames, copies=True, distance=2.2)
    person.answer(range(answers))
    for trusts, noise, tolerance in ((head.TRUSTS, head.MUCH_NOISE, 0.15), ((0.5,), head.NOISE, 1e-4)):
        monkeypatch.setattr(head, "TRUSTS", trusts)
        monkeypatch.setattr(head, "MUCH_NOISE", noise)
        held_out = person.draft().untaught_scores(np.arange(5))
        for row in range(5):
            refit = learn(person.evidence, person.classes, person.answers[:row] + person.answers[row + 1 :])
            np.testing.assert_allclose(held_out[row], refit.scores(np.array([row]))[0], atol=tolerance)


@pytest.mark.parametrize("class_id", [None, "b"])
def test_a_saved_version_comes_back_whole_and_small(simulated, tmp_path, class_id):
    person = simulated()
    person.answer(person.teach(20).queue.rows, "check")
    draft = person.draft().checked(Goal(error=0.2, class_id=class_id))
    save_version(draft, tmp_path / "version")
    version = load_version(tmp_path / "version", person.evidence)
    np.testing.assert_array_equal(version.labels, draft.labels)
    assert (fingerprint(version), assessing.report(version)) == (fingerprint(draft), assessing.report(draft))
    assert version.rule.is_guaranteed and (tmp_path / "version").stat().st_size < 20_000


def test_renaming_a_class_changes_only_its_name_and_keeps_the_proof(simulated):
    person, goal = simulated(), Goal(error=0.2, class_id="a")
    person.answer(person.teach(10).queue.rows, "check")
    before = person.draft().checked(goal)
    person.classes = rename_class(person.classes, "a", "crack")
    after = person.draft(goal, before.tries)
    np.testing.assert_array_equal(after.labels, before.labels)
    assert (after.rule.state, after.rule.class_name, after.names[0]) == ("proved", "crack", "crack")
    assert fingerprint(after) != fingerprint(before)


def test_a_merged_class_brings_its_answers_and_its_goal_and_contradicts_no_earlier_version(simulated):
    person, goal = simulated(), Goal(error=0.2, class_id="a")
    person.answer(person.teach(10).queue.rows, "check")
    version = person.draft().checked(Goal(error=0.1))
    person.classes = merge_classes(person.classes, "a", "c")
    merged = person.draft(goal, version.tries)
    assert np.mean(merged.labels.labels == (person.truths != 1)) > 0.9 and merged.rule.state == "unchecked"
    assert (merged.checked(goal).rule.state, merged.checked(goal).rule.class_name) == ("proved", "c")
    assert [each.source_images for each in assessing.report(merged).classes] == [20, 40]
    assert assessing.guarantee_holds(version, merged) and not assessing.contradicting(version, merged)


def test_none_of_these_teaches_unknown_and_is_asked_again_once_the_class_is_added(simulated):
    person = simulated(kinds=4, named=(0, 1, 2))
    is_new, is_test = person.truths == 3, person.evidence.is_test
    strangers = np.flatnonzero(is_new & ~is_test)[:5]
    person.answer([*strangers, *np.flatnonzero(~is_new & ~is_test)[:15]])
    person.answer(tested := person.evidence.tests[:40], "random")
    draft = person.draft()
    assert draft.labels.unknown[is_new & ~draft.labels.answered].mean() >= 0.7
    assert draft.labels.unknown[~is_new].mean() <= 0.03
    assert draft.labels.reliability[draft.labels.unknown & ~draft.labels.answered].max() < 0.5
    assert set(teaching.unnamed_class(draft)) <= set(strangers) and teaching.unnamed_class(draft)
    assert assessing.measurement(draft).accuracy.value == np.mean(~is_new[tested])

    person.classes = add_class(person.classes, "d", person.now)
    grown = person.draft()
    assert set(questions.ask(grown, 5)) == set(strangers) and not grown.labels.answered[is_new].any()
    assert grown.queue.counted().sum() == np.argmax(is_new[tested]), "without its errors the sample would flatter it"
    person.answer(strangers)
    person.answer(questions.ask_to_measure(grown, 100), "random")
    taught = person.draft().checked(Goal(error=0.3, class_id="d"))
    assert np.mean(taught.outputs(taught.scores(np.flatnonzero(is_new))).labels == 3) > 0.9
    assert taught.labels.unknown.mean() < 0.02 and taught.rule.state == "proved"


def test_an_image_that_was_given_a_class_is_never_unknown_and_the_warning_goes(simulated):
    person = simulated()
    person.answer(questions.ask(person.draft(), 12))
    person.answers = [replace(each, label=None) for each in person.answers]
    draft = person.draft()
    assert "many_unknown" in [each.code for each in assessing.report(draft).warnings]
    person.answer([row := int(np.flatnonzero(draft.labels.unknown & ~draft.labels.answered)[0])], "scoring")
    labels = person.draft().labels
    assert (labels.unknown[row], labels.labels[row], labels.reliability[row]) == (False, person.truths[row], 1)
    person.answer(draft.answered.rows)
    assert assessing.report(person.draft()).warnings == []


@pytest.mark.parametrize("label", ["true", "none", "one class"])
@pytest.mark.parametrize("scenes", [1, 2, 5, 40])
def test_two_classes_and_a_tiny_target_work_with_no_answer_and_with_all(simulated, scenes, label):
    person = simulated(scenes, kinds=2, frames=1 + (scenes == 40), copies=True)
    read_everything(person.draft().checked(Goal(error=0.1)), [])
    person.answer(range(len(person.evidence)), "table")
    if label != "true":
        person.answers = [replace(each, label=None if label == "none" else "a") for each in person.answers]
    for class_id in (None, "b"):
        draft = person.draft().checked(Goal(error=0.1, class_id=class_id))
        assert read_everything(draft, person.answers).taught == scenes
        assert draft.labels.answered.all() and not draft.rule.is_guaranteed
        assert questions.ask(draft) == questions.ask_to_measure(draft, 1) == []


def test_thousands_of_answers_in_scenes(simulated):
    person = simulated(600, frames=5, distance=2.2)
    person.answer(range(3000), "table")
    report = read_everything(person.draft().checked(Goal(error=0.2)), person.answers)
    assert (report.taught, report.evaluation.images) == (3000, len(person.evidence.tests))
    assert 0.8 < report.evaluation.accuracy.value < 0.95 and report.rule.is_guaranteed


def test_predictions_are_filtered_and_sorted(simulated):
    person = simulated(distance=2.2)
    draft = person.teach(10)
    for sort in ("reliability", "doubt"):
        selection = predictions.Selection(label="b", answered=False, sort=sort, descending=True, min_reliability=0.6)
        found = predictions.predictions_at(draft, predictions.chosen(draft, selection))
        keys = [each.signals.get(sort, each.reliability) for each in found]
        assert len(keys) > 50 and keys == sorted(keys, reverse=True)
        assert {(each.label, each.answered, each.reliability >= 0.6) for each in found} == {(NAMES[1], False, True)}
