import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.labelling import measurements, reviews
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store.records import JobRow


def positions(review):
    return [question.image.position for question in review.questions]


def child_of(workspace, job_id, kind, answers, result_folder):
    review = reviews.start(workspace, job_id, kind)
    for position, label in answers.items():
        reviews.answer(workspace, review.id, position, label)
    child = reviews.apply(workspace, review.id)
    assert (child.parent_id, child.origin) == (job_id, kind)
    publish(lifecycle.claim(workspace, child.id), result_folder)
    with workspace.transaction() as session:
        row = session.get_one(JobRow, child.id)
        return child.id, row.target_labels, row.settle_answers


def test_undo_restores_the_answer_before(workspace, done):
    review = reviews.start(workspace, done, "settle")
    assert positions(review) == [12, 10, 11]
    reviews.answer(workspace, review.id, 12, None)
    assert reviews.answer(workspace, review.id, 12, "red").questions[0].answer == "red"
    assert reviews.start(workspace, done, "settle").id == review.id
    first = reviews.undo(workspace, review.id).questions[0]
    assert (first.answered, first.answer) == (True, None)
    assert reviews.undo(workspace, review.id).remaining == reviews.undo(workspace, review.id).remaining == 3


def test_answers_must_fit_the_review(workspace, done):
    review = reviews.start(workspace, done, "settle")
    for position, label, code in ((0, "red", "not_asked"), (12, "pink", "unknown_class"), (99, "red", "not_found")):
        with pytest.raises(AcclimateError) as refusal:
            reviews.answer(workspace, review.id, position, label)
        assert refusal.value.code == code
    with pytest.raises(Conflict, match="at least one"):
        reviews.apply(workspace, review.id)


def test_a_check_scores_only_once_its_whole_sample_is_answered(workspace, done):
    review = reviews.start(workspace, done, "check", 1000)
    assert sorted(positions(review)) == list(range(6, 36)) != positions(review)
    for question in review.questions:
        assert review.accuracy is None
        image = question.image
        review = reviews.answer(workspace, review.id, image.position, image.path.split("/")[0])
    assert (review.accuracy, review.source_only_accuracy) == (labelled_accuracy(23, 30), 12 / 30)
    assert reviews.answer(workspace, review.id, 7, None).accuracy == labelled_accuracy(22, 30)
    with pytest.raises(Conflict):
        reviews.apply(workspace, review.id)
    again = reviews.start(workspace, done, "check", 10)
    assert positions(again) != positions(review)[:10]
    assert measurements.of_job(workspace, done).accuracy == labelled_accuracy(22, 30)
    assert [view.id for view in reviews.browse(workspace, done)] == [again.id, review.id]


def test_children_gather_the_answers_of_every_review_that_trains(workspace, done, result_folder):
    first, labels, settled = child_of(workspace, done, "improve", {0: "red", 1: None}, result_folder)
    assert (labels, settled) == ({"blue/0.png": "red", "blue/1.png": None}, None)
    second, same_labels, _ = child_of(workspace, first, "settle", {12: "green"}, result_folder)
    third, _, settled = child_of(workspace, second, "settle", {10: None}, result_folder)
    assert (same_labels, settled) == (labels, labels | {"green/0.png": "green", "blue/8.png": None})
    _, labels, settled = child_of(workspace, third, "improve", {0: "blue"}, result_folder)
    assert (labels, settled) == (
        {"blue/0.png": "blue", "blue/1.png": None, "green/0.png": "green", "blue/8.png": None},
        None,
    )
    with pytest.raises(Conflict, match="already made a job"):
        reviews.apply(workspace, reviews.browse(workspace, done)[0].id)
    assert [child.id for child in jobs.browse(workspace, parent_id=done).items] == [first]


def test_a_settled_job_and_its_children_have_the_settings_that_settling_runs(workspace, done, result_folder):
    with workspace.transaction() as session:
        session.get_one(JobRow, done).config = JobConfig(recipe="utep-paper", steps=5000, seed=3)
    settled, _, _ = child_of(workspace, done, "settle", {12: "green"}, result_folder)
    improved, _, _ = child_of(workspace, settled, "improve", {0: "red"}, result_folder)
    parent, *children = (jobs.get(workspace, job_id).config for job_id in (done, settled, improved))
    assert children == [JobConfig(backbone=parent.backbone, seed=3)] * 2 and parent.depth == "full"
