"""Tables of answers: giving, holding and taking back."""

import json

from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.labelling import answer_tables, answering, batches
from acclimate.tasks.models import models
from benchmarks.made_up import truth
from tests.tasks.living.desk import ADA, ON_BOTH, TARGET, wrong


def test_a_wrong_table_is_taken_back_alone_and_the_model_is_as_it_was(workspace, desk):
    good = desk.table(TARGET.images[::30], "train")
    assert desk.table(TARGET.images[::30], "train") == good and good.answers == 15
    before, accuracy = desk.images(), desk.accuracy(desk.save().id)
    bad = desk.table(TARGET.images[1::5], "train", wrong)
    assert desk.accuracy(desk.save().id) < 0.3
    answer_tables.take_back(workspace, desk.id, bad.id)
    assert desk.images() == before and [each.id for each in answer_tables.browse(workspace, desk.id)] == [good.id]
    assert desk.accuracy(desk.save().id) == accuracy > 0.8


@ON_BOTH
def test_a_table_that_contradicts_the_answers_is_held_even_if_a_new_job_brings_it(workspace, desk):
    desk.teach(12)
    tested = desk.answer_batch("measure")
    measured = desk.model().measurement
    other = desk.run(eval_labels_id=desk.upload(tested, wrong))
    cleanup.delete_job(workspace, other.id)
    [held] = answer_tables.browse(workspace, desk.id)
    assert (held.is_held, held.answers, held.contradictions, desk.model().measurement) == (True, 0, 20, measured)
    answer_tables.take_back(workspace, desk.id, held.id)

    fresh = next(each for each in desk.images() if not each.answered)
    for keep, count, label in (("answers", 1, truth), ("table", 2, wrong)):
        held = desk.table([tested[0], fresh], "measure", wrong)
        assert answer_tables.decide(workspace, desk.id, held.id, keep).answers == count
        assert desk.answers(sha256=tested[0].sha256)[0].label == label(tested[0].path)


def test_a_jobs_result_learns_from_its_own_tables_and_its_model_from_all_answers(workspace, desk):
    desk.teach(12)
    plain, with_answers = desk.run(), desk.run(use_answers=True)
    assert desk.accuracy(plain.id) < 0.4 and desk.accuracy(with_answers.id) == desk.accuracy() > 0.9
    fresh = [each for each in desk.images() if not each.answered]
    job = desk.run(target_labels_id=desk.upload(fresh[::20]), eval_labels_id=desk.upload(fresh[::5]))
    report = json.loads(result_file(workspace, job.id, "report.json").read_bytes())
    assert report["taught"] == len(fresh[::20]) and report["evaluation"]["images"] >= len(fresh[::5])
    names = [each.name for each in models.browse(workspace).items]
    assert names == [*(f"source → target ({number})" for number in (4, 3, 2)), "source → target"]


def test_a_table_is_drawn_as_the_model_sees_it_and_withdrawn_whole(workspace, desk):
    batch = batches.deal(workspace, desk.id, ADA, "both")
    picked, tests = ([each.image for each in batch.images if each.draw == draw] for draw in ("picked", "random"))
    desk.table(tests, "measure")
    desk.table(picked, "train")
    assert {each.votes[0].draw for each in desk.answers()} == {"picked", "check"}
    assert not batches.undo(workspace, batch.id, ADA).can_undo
    for draw, left in (("picked", 20), ("scoring", 10), ("table", 0)):
        answering.withdraw(workspace, desk.target_id, draw, ADA)
        assert (len(desk.answers()), len(answer_tables.browse(workspace, desk.id))) == (left, left // 10)
