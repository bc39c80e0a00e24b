"""Later images join a model's evidence, and a job adapts to all of them again."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from acclimate.core.contract.arrivals import Newcomer
from acclimate.core.contract.goals import Goal
from acclimate.core.data.carrying import with_later
from acclimate.core.data.scan import scan
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.model import Model
from acclimate.core.learning import assessing, questions, teaching
from acclimate.core.learning.arrivals import history_of, left_behind, timeline
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import FACTS_FILE, Evidence
from acclimate.core.learning.predictions import Selection, chosen, explain
from acclimate.core.pipeline.joining import join
from tests.core.jobs import answers_for, exported, outputs_of
from tests.samples import write_domain

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)


@pytest.fixture
def arrive(tmp_path_factory):
    def arrive(evidence, per_class, seed, reason="upload", haze=25, at=MONDAY):
        folder = tmp_path_factory.mktemp("later")
        images = scan([write_domain(folder / "images", per_class, seed, haze, noise=1.5)], folder)
        if reason != "upload":
            images = replace(images, images=tuple(replace(e, path=f"{seed}/{e.path}") for e in images.images))
        out = shutil.copytree(evidence.file(FACTS_FILE).parent, folder / "evidence")
        join(evidence, [Newcomer(each, reason, f"day {seed}", at) for each in images.images], out, lambda _: None)
        return Evidence(out.joinpath), images

    return arrive


@pytest.fixture(scope="module")
def proved(varied):
    answers = answers_for(varied, questions.ask(varied, 20)) + answers_for(varied, varied.queue.rows, "check")
    draft = learn(varied.evidence, varied.classes, answers).checked(Goal(error=0.4))
    assert draft.rule.is_guaranteed
    return draft, answers


def on(evidence, draft, answers):
    return learn(evidence, draft.classes, answers, draft.goal, draft.tries)


def test_images_like_the_first_get_the_files_labels_and_leave_the_guarantee(proved, arrive, tmp_path):
    before, answers = proved
    evidence, images = arrive(before.evidence, 20, seed=7)
    after, first = on(evidence, before, answers), len(before.evidence)

    given = outputs_of(exported(before, tmp_path), images)
    np.testing.assert_array_equal(after.labels.labels[first:], given["probabilities"].argmax(1))
    np.testing.assert_array_equal(after.labels.accept[first:], given["accept"])
    np.testing.assert_array_equal(after.labels.labels[:first], before.labels.labels)
    assert (after.rule.state, after.rule.threshold) == ("proved", before.rule.threshold)
    assert assessing.measurement(after).accuracy == assessing.measurement(before).accuracy

    paths = evidence.paths.to_pylist()
    assert paths[first:] == [each.path for each in images.images] and len(set(paths)) == len(paths)
    assert [paths[row] for row in chosen(after, Selection(sort="path"))] == sorted(paths)
    assert explain(after, first).target_neighbours and not explain(after, first).votes

    _, arrival = timeline(after)
    assert (arrival.images, arrival.images_changed, arrival.answered, arrival.accuracy) == (60, False, 0, None)
    assert 10 <= arrival.tests <= 30 and arrival.review_share == pytest.approx(np.mean(given["accept"] == 0))
    assert not evidence.is_test[picked := questions.ask(after, 40)].any() and max(picked) >= first
    tests = questions.ask_to_measure(after, 99, arrival=1)
    measured = on(evidence, before, answers + answers_for(after, tests, "random"))
    right = after.labels.labels[tests] == [after.names.index(paths[row].split("/")[0]) for row in tests]
    assert timeline(measured)[1].accuracy.value == pytest.approx(right.mean())
    assert assessing.measurement(measured).source_only_accuracy is None


def test_drift_ends_every_earlier_figure_until_the_new_images_prove_them(proved, arrive, adapted, varied_job, tmp_path):
    before, answers = proved
    evidence, images = arrive(before.evidence, 20, seed=8, haze=-110)
    drifted = on(evidence, before, answers)
    assert timeline(drifted)[1].images_changed and teaching.next_step(drifted, answers)[0] == "adapt"
    assert assessing.measurement(drifted) is None and drifted.rule.state == "unchecked"
    assert before.is_calibrated and not drifted.is_calibrated
    with pytest.raises(AcclimateError, match="Adapt the model again"):
        drifted.checked(before.goal)
    assert not drifted.labels.accept[~drifted.labels.answered].any()
    assert "images_drifted" in [each.code for each in assessing.report(drifted).warnings]
    assert timeline(drifted)[0].accuracy == assessing.measurement(before).accuracy

    target = with_later(varied_job.target, images.images)
    history = history_of(evidence, {each.sha256 for each in target.images})
    again = on(adapted(replace(varied_job, target=target, history=history)).evidence, before, answers)
    assert not again.evidence.has_drifted and assessing.measurement(again) is None
    assert len(again.queue.rows) >= 10 and (again.evidence.arrivals[again.queue.rows] == 1).all()
    first, second = timeline(again)
    tests = [set(each.hashes[each.is_test]) for each in (evidence, again.evidence)]
    assert tests[0] == tests[1] and first.answered == first.tests
    assert (second.images, second.images_changed, second.is_adapted) == (60, True, True)
    assert sum(Model(exported(again, tmp_path)).target_counts) == 60
    assert left_behind(evidence, again.evidence) == [] and len(left_behind(evidence, before.evidence)) == 60


def test_only_a_servers_random_sample_measures_or_shows_drift(proved, arrive):
    before, answers = proved
    evidence, _ = arrive(before.evidence, 10, seed=9, reason="review", haze=-110)
    evidence, _ = arrive(evidence, 5, seed=10, reason="sample")
    [arrival] = timeline(on(evidence, before, answers))[1:]
    assert (arrival.images, arrival.images_changed) == (45, None) and 12 <= arrival.tests <= 15

    evidence, _ = arrive(evidence, 5, seed=11, reason="sample", at=MONDAY + timedelta(hours=5))
    evidence, _ = arrive(evidence, 1, seed=12, reason="sample", at=MONDAY + timedelta(days=2))
    draft, asked = on(evidence, before, answers), []
    assert [(each.images, each.images_changed) for each in timeline(draft)[1:]] == [(60, False), (3, None)]
    while rows := questions.ask_to_review(draft):
        asked += rows
        answers = answers + answers_for(draft, rows, "random" if evidence.is_test[rows[0]] else "picked")
        draft = on(evidence, before, answers)
    assert evidence.is_test[asked[:4]].tolist() == [False, True, False, True]
    assert timeline(draft)[1].answered == timeline(draft)[1].tests <= 30 and len(asked) >= 55


def test_the_arrival_in_which_a_servers_images_drift_does_not_stand_for_todays(proved, arrive):
    before, answers = proved
    evidence, _ = arrive(before.evidence, 8, seed=10, reason="sample")
    evidence, _ = arrive(evidence, 10, seed=13, reason="sample", haze=-110)
    assert evidence.has_drifted and not len(on(evidence, before, answers).queue.rows)
    evidence, images = arrive(evidence, 4, seed=14, reason="sample", haze=-110)
    rows = on(evidence, before, answers).queue.rows
    assert len(rows) and set(map(evidence.sha256, rows)) <= {each.sha256 for each in images.images}


def test_a_correction_of_a_sampled_image_still_counts_against_the_model(proved, arrive):
    before, answers = proved
    evidence, _ = arrive(before.evidence, 5, seed=10, reason="sample")
    draft = on(evidence, before, answers[:30])  # some of the first test images have no answer
    *others, last = questions.ask_to_measure(draft, 99, arrival=1)
    answers = answers[:30] + answers_for(draft, [last], "chosen") + answers_for(draft, others, "random")
    assert timeline(on(evidence, before, answers))[1].answered == len(others) + 1
