"""Dealing images to people, and learning from their answers and classes."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from acclimate.core.contract.result import RESULT_FILES
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing
from acclimate.tasks.datasets import label_tables
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.errors import Conflict
from acclimate.tasks.jobs import cleanup, jobs
from acclimate.tasks.labelling import answer_tables, answering, batches
from acclimate.tasks.models import drafts, models
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store.workspace import Workspace
from benchmarks.made_up import truth
from tests.tasks.living.desk import ADA, BOB, ON_BOTH, SOURCE, TARGET


def test_each_answer_teaches_at_once_and_every_file_has_the_drafts_figures(workspace, desk):
    before = {name: result_file(workspace, desk.job.id, name).read_bytes() for name in ("model.onnx", "report.json")}
    assert desk.accuracy() < 0.4 and desk.save().id == desk.job.id
    desk.teach(20)
    desk.answer_batch("measure")
    model, shown = desk.model(), desk.images()
    assert desk.accuracy() > 0.95
    assert (model.progress.taught, model.progress.recent, model.measurement.images) == (20, 10, 20)
    assert jobs.browse(workspace).total == 1

    stored = sum(file.stat().st_size for file in (workspace.home / "storage").glob("*/*"))
    saved = desk.save()
    assert (saved.version, saved.status, saved.parent_id, desk.save().id) == (2, "succeeded", desk.job.id, saved.id)
    assert sum(file.stat().st_size for file in (workspace.home / "storage").glob("*/*")) - stored < 20_000
    assert [each.id for each in jobs.browse(workspace, parent_id=desk.job.id).items] == [saved.id]
    files = {name: result_file(workspace, saved.id, name).read_bytes() for name in RESULT_FILES}
    rows = csv.DictReader(io.StringIO(files["predictions.csv"].decode("utf-8-sig")))
    assert [(row["label"], float(row["reliability"])) for row in rows] == [(e.label, e.reliability) for e in shown]
    report = json.loads(files["report.json"])
    assert report["estimated_accuracy"] == model.measurement.accuracy.model_dump() == dict(saved.measurement.accuracy)
    assert report["verdict"] == model.verdict == saved.verdict == "improved"

    desk.teach(1)
    models.rename_class(workspace, desk.id, "class 0", "zero")
    assert {name: result_file(workspace, saved.id, name).read_bytes() for name in RESULT_FILES} == files
    assert {name: result_file(workspace, desk.job.id, name).read_bytes() for name in before} == before
    first = desk.images(desk.job.id)
    assert np.mean([each.corrected_reliability for each in first]) < np.mean([each.reliability for each in first])


@ON_BOTH
def test_a_draft_is_never_stale_even_if_another_process_changes_its_answers(workspace, database_url, desk):
    other, untaught = Workspace(workspace.home, database_url=database_url), desk.images()
    for label in ("class 1", "class 2"):  # SQLite gives the second the first one's id
        answering.choose(other, desk.id, 0, label, ADA)
        assert desk.images()[0].label == label == desk.images(desk.save().id)[0].label
        answering.undo(other, desk.target_id, ADA)
    assert desk.images() == untaught
    other.engine.dispose()


@ON_BOTH
def test_people_who_ask_at_once_are_dealt_different_images(workspace, desk):
    def dealt(seat):
        batch = batches.deal(workspace, desk.id, person := Person(None, seat), "both")
        assert batches.deal(workspace, desk.id, person).id == batch.id
        return [*(each.image.sha256 for each in batch.images), batches.ask(workspace, desk.id, person).image.sha256]

    with ThreadPoolExecutor() as pool:
        hashes = [each for own in pool.map(dealt, "abc") for each in own]
    assert len(hashes) == len(set(hashes)) == 63
    with pytest.raises(Conflict, match="someone else"):
        batches.undo(workspace, batches.current(workspace, desk.id, Person(None, "a")).id, ADA)
    first = batches.ask(workspace, desk.id, ADA).image
    assert (
        batches.ask(workspace, desk.id, ADA).image == first != batches.ask(workspace, desk.id, ADA, first.sha256).image
    )
    assert first.sha256 not in [each.sha256 for each in desk.teach(3)]


def test_test_images_are_never_picked_and_teach_only_once_they_are_released(workspace, desk):
    picked = desk.answer_batch(None, size=60)
    assert not drafts.of_model(workspace, desk.id).draft.evidence.is_test[[each.position for each in picked]].any()
    head, batch = drafts.of_model(workspace, desk.id).draft.head.key, batches.deal(workspace, desk.id, ADA, "measure")
    with pytest.raises(Conflict, match="bias"):
        batches.skip(workspace, batch.id, batch.images[0].image.sha256, ADA)
    tested = desk.answer_batch("measure")
    answering.choose(workspace, desk.id, tested[0].position, truth(tested[0].path), BOB)
    draft = drafts.of_model(workspace, desk.id).draft
    listed = [at for cell in assessing.scores(draft).confusion for at in cell.positions]
    assert draft.head.key == head and sorted(listed) == sorted(each.position for each in tested)
    answering.release(workspace, desk.target_id)
    assert (desk.model().measurement, desk.model().progress.taught) == (None, 80)


@ON_BOTH
@pytest.mark.parametrize("as_a_batch", [True, False])
def test_answering_only_the_right_labels_of_a_batch_does_not_flatter_the_model(workspace, desk, as_a_batch):
    batch = batches.deal(workspace, desk.id, ADA, "measure", size=60)
    answer, where = (batches.answer, batch.id) if as_a_batch else (batches.answer_question, desk.id)
    truths = {each.image.sha256: truth(each.image.path) for each in batch.images}
    right = {each.image.sha256: each.image.label for each in batch.images}.items() & truths.items()
    answer(workspace, where, dict(right), ADA)
    assert 10 <= len(right) < 40 and desk.model().measurement is None
    answer(workspace, where, dict(truths.items() - right), ADA)
    measured = desk.model().measurement
    assert (measured.images, measured.accuracy.value) == (60, pytest.approx(len(right) / 60))


@ON_BOTH
def test_each_person_finds_changes_and_undoes_only_their_own_answers(workspace, desk):
    one, two = Person(None, "one"), Person(None, "two")
    asked = desk.answer_batch(None, one)
    answering.choose(workspace, desk.id, at := asked[0].position, label := truth(asked[0].path), two)
    [agreed] = desk.answers(two, own=True)
    assert [(vote.name, vote.label, vote.is_own) for vote in agreed.votes] == [
        ("one", label, False),
        ("two", label, True),
    ]
    for _ in range(2):
        answering.choose(workspace, desk.id, at, None, one)
    assert desk.answers(one, own=True, no_class=True) == desk.answers(one, disputed=True) == desk.answers(one)[:1]
    assert [each.position for each in desk.answers(one, search=asked[0].path.upper())] == [at]
    batches.undo_question(workspace, desk.id, one)
    assert desk.answers(disputed=True) == [] and len(desk.answers()) == 20

    answering.withdraw(workspace, desk.target_id, "picked", Person(None, "new"))
    answering.take_back(workspace, desk.id, at, two)
    assert len(desk.answers(one, own=True)) == 20 and desk.answers(two, own=True) == []
    batch = batches.current(workspace, desk.id, one)
    assert batch.can_undo and len(batches.undo(workspace, batch.id, one).waiting) == 20


def test_most_votes_win_and_an_account_has_one_from_any_seat(workspace, desk):
    for person, label, stands in (
        (ADA, "class 0", "class 0"),
        (BOB, None, None),
        (Person("cy"), "class 0", "class 0"),
        (Person("bob", "phone"), "class 1", "class 0"),
    ):
        assert answering.choose(workspace, desk.id, 7, label, person).label == stands
    assert [vote.author for vote in desk.answers(disputed=True)[0].votes] == ["ada", "cy", "bob"]


def test_labelling_goes_on_after_its_job_is_deleted_and_answers_come_back_from_their_table(workspace, desk):
    batch = batches.deal(workspace, desk.id, ADA, job_id=desk.job.id)
    cleanup.delete_job(workspace, desk.job.id)
    labels = dict(zip((each.image.sha256 for each in batch.images), (None, "class 2"), strict=False))
    assert len(batches.answer(workspace, batch.id, labels, ADA).waiting) == 18
    assert desk.save().version == 2

    table = label_tables.add(workspace, io.BytesIO(answer_tables.as_csv(workspace, desk.target_id)), "answers.csv")
    answering.withdraw(workspace, desk.target_id, "picked", ADA)
    assert answer_tables.add(workspace, desk.target_id, table.id, "train", BOB).answers == 2
    assert {each.sha256: each.label for each in desk.answers()} == labels
    guesses = b"path,label,confidence,reliability\nclass 0/0.png,class 0,1,1"
    with pytest.raises(AcclimateError, match="own guesses"):
        table = label_tables.add(workspace, io.BytesIO(guesses), "p.csv")
        answer_tables.add(workspace, desk.target_id, table.id, "measure", ADA)


def test_classes_are_added_renamed_and_merged_with_their_answers(workspace, desk):
    image = batches.ask(workspace, desk.id, ADA).image
    batches.answer_question(workspace, desk.id, {image.sha256: None}, ADA)
    table = desk.upload([each for each in TARGET.images[:5] if each.path != image.path], lambda _: "rust")
    with pytest.raises(AcclimateError, match=r"POST /models/\{id\}/classes") as refusal:
        answer_tables.add_to_model(workspace, desk.id, table, "train", ADA, ["moss"])
    assert refusal.value.code == "unknown_class" and len(desk.model().classes) == 3
    answer_tables.add_to_model(workspace, desk.id, table, "train", ADA, ["rust"])
    assert batches.ask(workspace, desk.id, ADA).image.sha256 == image.sha256
    assert batches.answer_question(workspace, desk.id, {image.sha256: None}, ADA).image.sha256 != image.sha256

    models.set_goal(workspace, desk.id, (None, 0.8, "rust"))
    models.rename_class(workspace, desk.id, "rust", "stain")
    assert (desk.images()[0].label, desk.model().goal.class_name) == ("stain", "stain")
    assert b",stain," in answer_tables.as_csv(workspace, desk.target_id)
    models.merge_classes(workspace, desk.id, "stain", "class 2")
    assert (desk.images()[0].label, desk.model().classes) == ("class 2", SOURCE.classes)
