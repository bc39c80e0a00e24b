"""What is asked, and what a few answers gain."""

from dataclasses import replace

import numpy as np
import pytest

from acclimate.core.contract.goals import Goal
from acclimate.core.learning import questions, tables, teaching
from acclimate.core.learning.questions import ask
from benchmarks.simulation import NAMES


def accuracy(draft, person):
    return np.mean((draft.labels.labels == person.truths)[person.evidence.is_test])


@pytest.mark.parametrize("seed", range(3))
def test_ten_answers_cover_every_cluster_and_overrule_a_wrong_teacher(simulated, seed):
    person = simulated(kinds=5, named=(1, 0, 2, 4, 3), seed=seed, distance=6)
    assert accuracy(person.draft(), person) < 0.3
    assert len(set(person.truths[ask(person.draft(), 10)])) == 5
    assert accuracy(person.teach(10, at_once=1), person) > 0.9


def test_answers_of_one_class_that_agree_with_the_teacher_do_no_harm(simulated):
    person = simulated()
    for name, count in ((0, 10), (1, 1)):
        person.answer(np.flatnonzero((person.truths == name) & ~person.evidence.is_test)[:count], "chosen")
        assert accuracy(person.draft(), person) > 0.9


@pytest.mark.parametrize("number", [0, 4])
def test_under_a_recall_goal_its_class_is_looked_for_first(simulated, number):
    person, goal = simulated(kinds=5, distance=6), Goal(error=0.2, class_id=NAMES[number])
    asked = []
    for _ in range(6):
        person.answer(rows := ask(person.draft(goal)))
        asked += rows
    assert person.truths[asked[0]] == number and np.sum(person.truths[asked] == number) == questions.ENOUGH_FOUND
    assert ask(person.draft(goal)) == ask(person.draft())


def test_correcting_only_mistakes_does_not_turn_the_model_round(simulated):
    person = simulated(distance=2.5)
    before = person.draft()
    mistakes = np.flatnonzero((before.labels.labels != person.truths) & ~person.evidence.is_test)[:10]
    person.answer(mistakes, "chosen")
    assert len(mistakes) == 10 and accuracy(person.draft(), person) > accuracy(before, person) - 0.15  # else 0.35


def test_picked_answers_keep_a_sound_teacher_where_classes_overlap(simulated):
    person = simulated(distance=2.5)
    before = accuracy(person.draft(), person)
    assert accuracy(person.teach(20, at_once=1), person) > before - 0.06


def test_a_few_wrong_answers_cost_little_and_are_listed(simulated):
    person = simulated(distance=6)
    before, rows = accuracy(person.draft(), person), np.flatnonzero(~person.evidence.is_test)[:50]
    person.answer(rows)
    person.answers[:5] = [replace(each, label="b" if each.label == "a" else "a") for each in person.answers[:5]]
    assert accuracy(person.draft(), person) >= before - 0.03
    listed = teaching.doubtful_answers(person.draft())
    assert len(listed) >= 4 and set(listed) <= set(rows[:5])


@pytest.mark.parametrize("copies", [False, True])
def test_no_test_image_or_near_duplicate_of_one_is_ever_asked_for_teaching(simulated, copies):
    person = simulated(60, frames=4, copies=copies)
    draft, evidence = person.teach(5), person.evidence
    asked, tests = ask(draft, 1000), set(evidence.tests % 60)
    assert len(tests) == len(evidence.tests) > 10
    assert len(asked) == len(set(evidence.hashes[~evidence.is_test])) - 5
    alike = [row for each in asked[:20] for row in questions.look_alikes(draft, each, 5)]
    assert alike and tests.isdisjoint(np.r_[asked, alike] % 60)
    assert len(set(np.array(asked[:20]) % 60)) == 20, "each question is of another scene"
    assert set(questions.ask_to_measure(draft, 1000)) == set(evidence.tests)
    assert set(ask(draft, 5, but=asked[:5])).isdisjoint(asked[:5])


def test_a_table_of_the_asked_images_shows_progress_and_the_next_step_follows(simulated):
    person, steps = simulated(distance=8), []
    for _ in range(3):
        draft = person.draft()
        steps.append(teaching.next_step(draft, person.answers)[0])
        labels = {person.evidence.sha256(row): NAMES[person.truths[row]] for row in ask(draft, 15)}
        person.answers += tables.teaching_answers(draft, labels, person.now)
    assert teaching.progress(person.draft(), person.answers) == (45, 10, 10, True)
    draft = person.draft().checked(Goal(error=0.1))
    steps.append(teaching.next_step(draft, person.answers)[0])
    person.answer(questions.ask_to_check(draft, 100), "check")
    steps.append(teaching.next_step(person.draft(draft.goal, draft.tries), person.answers)[0])
    assert steps == ["teach", "teach", "check", "check", "use"]


def test_a_table_of_test_images_counts_in_their_order_and_any_other_as_random(simulated):
    person = simulated()
    for rows, draw in ((person.evidence.tests[5:20], "check"), (range(15), "scoring")):
        labels = dict.fromkeys(map(person.evidence.sha256, rows), "a")
        assert {each.draw for each in tables.measuring_answers(person.draft(), labels, person.now)} == {draw}
