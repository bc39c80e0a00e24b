from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.scoring import labelled_accuracy
from acclimate.tasks.datasets import label_tables
from acclimate.tasks.downloads import sorted_target
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import cleanup, jobs, lifecycle
from acclimate.tasks.labelling import answer_tables, answers, batches, learning, measurements, submitting
from acclimate.tasks.labelling.answers import Person
from acclimate.tasks.results import predictions
from acclimate.tasks.results.publishing import publish
from acclimate.tasks.store.records import JobRow

ADA, BOB = Person("ada"), Person("bob")


def truth(image):
    return image.path.split("/")[0]


def answer_truly(workspace, batch, person=ADA):
    for each in batch.waiting:
        batches.answer(workspace, batch.id, [each.image.sha256], truth(each.image), person)
    return [each.image for each in batch.images]


def taught(workspace, job_id):
    with workspace.transaction() as session:
        job = session.get_one(JobRow, job_id)
        return {**job.target_labels, **(job.settle_answers or {})}


def test_people_who_ask_at_once_are_dealt_different_images(workspace, done):
    with ThreadPoolExecutor() as pool:
        dealt = list(pool.map(lambda seat: batches.deal(workspace, done, Person(None, seat)), "abc"))
    hashes = [each.image.sha256 for batch in dealt for each in batch.images]
    assert len(hashes) == len(set(hashes)) == 30
    with pytest.raises(Conflict, match="someone else"):
        batches.undo(workspace, dealt[0].id, ADA)


def test_random_answers_measure_and_never_train_until_they_are_released(workspace, job, done, result_folder):
    batch = batches.deal(workspace, done, ADA, "measure")
    with pytest.raises(Conflict, match="bias"):
        batches.skip(workspace, batch.id, batch.images[0].image.sha256, ADA)
    images = answer_truly(workspace, batch)
    measured = measurements.of_job(workspace, done)
    assert measured.accuracy == labelled_accuracy(sum(image.position % 4 > 0 for image in images), 20)
    assert measured.source_only_accuracy == sum(truth(image) == "red" for image in images) / 20
    assert sum(len(cell.positions) for cell in measurements.scores(workspace, done).confusion) == 20

    answers.give(workspace, done, images[0].position, truth(images[0]), BOB)
    assert learning.learn(workspace, done).id == done
    answers.release(workspace, job.target_id)
    assert measurements.of_job(workspace, done) is None
    child = learning.learn(workspace, done)
    assert taught(workspace, child.id) == {image.path: truth(image) for image in images}
    assert learning.learn(workspace, done).id == child.id
    publish(lifecycle.claim(workspace, child.id), result_folder)
    assert learning.lineage(workspace, done).is_spent


def test_answering_the_wrong_labels_first_does_not_flatter_a_job(workspace, done):
    for image in predictions.browse(workspace, done).items:
        if image.label != truth(image):
            answers.give(workspace, done, image.position, truth(image), ADA)
    assert measurements.of_job(workspace, done) is None
    answer_truly(workspace, batches.deal(workspace, done, ADA, "measure"))
    assert measurements.of_job(workspace, done).accuracy.value == pytest.approx(23 / 30, abs=0.05)


def test_most_votes_win_and_a_person_has_one(workspace, job, done):
    for person, label, standing in (
        (ADA, "red", "red"),
        (BOB, None, None),
        (Person("cy"), "red", "red"),
        (BOB, "blue", "red"),
    ):
        assert answers.give(workspace, done, 7, label, person).label == standing
    [dispute] = answers.browse(workspace, job.target_id, disputed=True).items
    assert [(vote.author, vote.label) for vote in dispute.votes] == [("ada", "red"), ("cy", "red"), ("bob", "blue")]


def test_answers_outlive_their_job_and_come_back_whole_from_their_table(workspace, job, done):
    answers.give(workspace, done, 7, None, ADA)
    answers.give(workspace, done, 30, "red", ADA)
    before = answers.of_target(workspace, job.target_id)
    table = label_tables.add(workspace, BytesIO(answer_tables.as_csv(workspace, job.target_id)), "answers.csv")
    cleanup.delete_job(workspace, done)
    again = submitting.submit(workspace, job.source_id, job.target_id, JobConfig(), use_answers=True)
    assert list(taught(workspace, again.id).values()) in ([None, "red"], ["red", None])
    assert taught(workspace, jobs.submit(workspace, job.source_id, job.target_id).id) == {}

    answers.withdraw(workspace, job.target_id, "chosen", "bob")
    assert answers.of_target(workspace, job.target_id) == before
    answers.withdraw(workspace, job.target_id, "chosen", "ada")
    assert answer_tables.add(workspace, job.target_id, table.id, "train", BOB) == 2
    after = answers.of_target(workspace, job.target_id)
    assert {key: each.label for key, each in after.items()} == {key: each.label for key, each in before.items()}


def test_a_models_guesses_are_no_answers(workspace, job):
    table = label_tables.add(workspace, BytesIO(b"path,label,confidence,reliability\nred/0.png,red,1,1"), "p.csv")
    with pytest.raises(AcclimateError, match="own guesses"):
        answer_tables.add(workspace, job.target_id, table.id, "measure", ADA)


def test_unknown_images_get_a_folder_of_their_own_if_asked_for(workspace, done):
    plain, whole = (b"".join(sorted_target.as_zip(workspace, done, 0.9, with_unknown=each)) for each in (False, True))
    assert b"(unknown)/" in whole and b"(unknown)/" not in plain
