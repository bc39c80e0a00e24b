"""The living model, on made-up evidence whose teacher confuses two of three classes."""

import csv
import io
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from acclimate.core.contract.result import RESULT_FILES
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing
from acclimate.core.learning.predictions import Selection
from acclimate.tasks.datasets import datasets, label_tables, snapshots
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.errors import Conflict
from acclimate.tasks.importing import add_result
from acclimate.tasks.jobs import cleanup, jobs, lifecycle
from acclimate.tasks.labelling import answer_tables, answering, batches, submitting
from acclimate.tasks.labelling.answering import Search
from acclimate.tasks.models import drafts, measurements, models, predictions, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.models.publishing import publish
from acclimate.tasks.store.records import JobRow
from acclimate.tasks.store.workspace import Workspace
from benchmarks import made_up
from benchmarks.made_up import truth

ADA, BOB = Person("ada"), Person("bob")
SOURCE, TARGET = made_up.images(30, 3, "source"), made_up.images(450, 3, "target")
SHAPE = {"width": 24, "networks": 1, "noise": 0.7, "swapped": ["class 0", "class 1"]}

ON_BOTH = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    made_up.write_evidence(folder := tmp_path_factory.mktemp("evidence"), SOURCE, TARGET, **SHAPE)
    return folder


class Desk:
    """One model, as its users work on it."""

    def __init__(self, workspace, evidence):
        self.workspace, self.evidence = workspace, evidence
        self.source_id, self.target_id = self.add(SOURCE, "source"), self.add(TARGET, "target")
        self.job = self.run()
        self.id = self.job.model_id

    def add(self, images, kind):
        with self.workspace.transaction() as session:
            return datasets.add_stored(session, images, kind, kind)

    def run(self, **request):
        job = submitting.submit(self.workspace, self.source_id, self.target_id, **request)
        publish(lifecycle.claim(self.workspace, job.id), self.evidence)
        return self.version(job.id)

    def version(self, version_id):
        return measurements.with_measurement(self.workspace, jobs.get(self.workspace, version_id))

    def model(self):
        return models.get(self.workspace, self.id)

    def images(self, version_id=None):
        opened = predictions.of_version if version_id else predictions.of_model
        return predictions.browse(
            opened(self.workspace, version_id or self.id), Selection(sort="path"), limit=999
        ).items

    def accuracy(self, version_id=None):
        return np.mean([each.label == truth(each.path) for each in self.images(version_id)])

    def teach(self, count, person=ADA):
        question, asked = batches.ask(self.workspace, self.id, person), []
        for _ in range(count):
            asked.append(image := question.image)
            question = batches.answer_question(self.workspace, self.id, {image.sha256: truth(image.path)}, person)
        return asked

    def answer_batch(self, purpose, person=ADA, **options):
        batch = batches.deal(self.workspace, self.id, person, purpose, **options)
        labels = {each.image.sha256: truth(each.image.path) for each in batch.waiting}
        assert not batches.answer(self.workspace, batch.id, labels, person).waiting
        return [each.image for each in batch.images]

    def upload(self, images, label=truth):
        rows = "".join(f"{each.path},{label(each.path)}\n" for each in images)
        return label_tables.add(self.workspace, io.BytesIO(f"path,label\n{rows}".encode()), "labels.csv").id

    def table(self, images, purpose, label=truth, person=ADA):
        return answer_tables.add(self.workspace, self.target_id, self.upload(images, label), purpose, person)

    def answers(self, person=ADA, **search):
        return answering.browse(self.workspace, self.id, person, Search(**search), limit=999).items

    def save(self):
        return self.version(versions.save(self.workspace, self.id))


@pytest.fixture
def database_url(request):
    return request.getfixturevalue("postgresql").new_url() if getattr(request, "param", None) == "postgresql" else None


@pytest.fixture
def desk(workspace, evidence):
    return Desk(workspace, evidence)


def wrong(path):
    return f"class {(int(truth(path)[-1]) + 1) % 3}"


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


def test_a_check_proves_a_frozen_version_and_later_answers_show_on_it(workspace, desk):
    desk.teach(20)
    with pytest.raises(Conflict, match="Start one"):
        batches.deal(workspace, desk.id, ADA, "check")
    models.set_goal(workspace, desk.id, (0.1, None, None))
    assert desk.model().rule.state == "unchecked"
    frozen = desk.version(versions.start_check(workspace, desk.id))
    assert (frozen.rule.state, frozen.rule.error) == ("checking", 0.1) and all(
        e.accept == e.answered for e in desk.images()
    )
    desk.teach(1, BOB)
    tested = desk.answer_batch("check", size=80)
    model = desk.model()
    assert (model.check.state, model.rule.state, model.goal.error) == ("proved", "unchecked", 0.1)

    ruled = desk.version(versions.with_goal(workspace, frozen.id, (0.1, None, None)))
    assert (ruled.rule, ruled.guarantee_holds, ruled.contradicted, ruled.origin) == (model.check, True, 0, "rule")
    pairs = zip(desk.images(ruled.id), desk.images(frozen.id), strict=True)
    assert all(after.label == before.label for after, before in pairs if not after.answered)
    assert desk.save().rule.state == "unchecked"
    for image in tested[:30]:
        answering.choose(workspace, desk.id, image.position, wrong(image.path), ADA)
    now = desk.version(ruled.id)
    assert (now.rule, now.guarantee_holds, now.contradicted) == (ruled.rule, False, 30)
    assert predictions.contradictions(predictions.of_version(workspace, ruled.id)).total == 30


def test_looking_at_a_rule_spends_a_try_once_test_images_have_answers(workspace, desk):
    def tries():
        return len(drafts.of_model(workspace, desk.id).model.tries)

    desk.teach(12)
    taught = desk.save().id
    assert versions.find_rule(workspace, taught, (0.2, None, None)).threshold is None and tries() == 0
    desk.answer_batch("measure", size=60)
    accepted = [versions.find_rule(workspace, taught, (error, None, None)).accepted for error in (0.02, 0.1, 0.2, 0.3)]
    assert accepted == sorted(accepted) and accepted[0] == 0 < accepted[-1] and tries() == 1
    versions.find_rule(workspace, taught, (None, 0.7, "class 0"))
    assert tries() == 2 and desk.model().goal is None


def test_two_versions_are_compared_on_the_test_images_that_they_label_differently(workspace, desk):
    desk.teach(12)
    taught = desk.save().id
    assert measurements.contrast(workspace, desk.job.id, taught).better_id is None
    asked = desk.answer_batch("compare", job_id=desk.job.id, other_id=taught)
    pairs = predictions.disagreements(*(predictions.of_version(workspace, e) for e in (desk.job.id, taught)), limit=999)
    assert {each.position for each in asked} <= {ours.position for ours, _ in pairs.items} and pairs.shared == 450
    contrast = measurements.contrast(workspace, desk.job.id, taught)
    assert (contrast.better_id, contrast.answered, desk.model().progress.taught) == (taught, 20, 12)


@ON_BOTH
def test_adapting_again_keeps_the_model_with_its_classes_answers_and_goal(workspace, desk, tmp_path):
    taught = desk.teach(12)
    desk.answer_batch("measure")
    models.add_class(workspace, desk.id, "rust")
    table = desk.table([extra := next(each for each in desk.images() if not each.answered)], "train", lambda _: "rust")
    versions.start_check(workspace, desk.id, (0.1, None, None))
    later = desk.add(made_up.images(90, 3, "target", "later"), "target")
    job = submitting.submit(workspace, desk.source_id, later, after_id=desk.job.id)
    answering.choose(workspace, desk.id, taught[0].position, "rust", ADA)  # while the job runs
    with workspace.transaction() as session:
        row = session.get_one(JobRow, job.id)
        assert (len(row.earlier), len(row.target_labels)) == (13, 12)
    (out := tmp_path / "out").mkdir()
    made_up.write_evidence(out, SOURCE, snapshots.load(workspace, row.target_snapshot_id), **SHAPE)
    publish(lifecycle.claim(workspace, job.id), out)

    model = desk.model()
    assert (job.model_id, model.target_id, len(desk.images())) == (desk.id, job.target_id, 103)
    assert (model.progress.taught, model.rule.state, model.classes[-1]) == (13, "unchecked", "rust")
    assert {each.sha256 for each in desk.images(job.id) if each.answered and each.label == "rust"} == {
        extra.sha256,
        taught[0].sha256,
    }
    for version in model.versions[:-1]:
        cleanup.delete_job(workspace, version.id)
    cleanup.delete_dataset(workspace, desk.target_id)
    assert [(each.name, each.answers) for each in answer_tables.browse(workspace, desk.id)] == [(table.name, 1)]


@ON_BOTH
@pytest.mark.parametrize("before", [0, 3])
def test_what_people_do_while_a_model_is_adapted_again_is_in_it_afterwards(workspace, desk, tmp_path, before):
    def finish(job_id):
        with workspace.transaction() as session:
            snapshot_id = session.get_one(JobRow, job_id).target_snapshot_id
        (out := tmp_path / snapshot_id).mkdir()
        made_up.write_evidence(out, SOURCE, snapshots.load(workspace, snapshot_id), **SHAPE)
        return publish(lifecycle.claim(workspace, job_id), out)

    def answered(version_id=None):
        return {each.sha256 for each in desk.images(version_id) if each.answered}

    kept = desk.teach(before)[:-1]
    later = desk.add(made_up.images(90, 3, "target", "later"), "target")
    job = submitting.submit(workspace, desk.source_id, later, after_id=desk.job.id)
    batches.undo_question(workspace, desk.id, ADA)
    hashes = {each.sha256 for each in (*kept, *desk.teach(2, BOB))}
    assert not finish(job.id) and jobs.get(workspace, job.id).status == "queued"
    batch, question = batches.deal(workspace, desk.id, ADA, "both"), batches.ask(workspace, desk.id, BOB).image
    assert finish(job.id) and answered() == answered(job.id) == hashes
    assert datasets.browse(workspace, kind="target").total == 3 and datasets.get(workspace, later).images == 90

    labels = {each.image.sha256: truth(each.image.path) for each in batch.waiting if each.image.sha256 not in hashes}
    assert not batches.answer(workspace, batch.id, labels, ADA).waiting
    assert batches.answer_question(workspace, desk.id, {question.sha256: truth(question.path)}, BOB).image
    assert finish(submitting.submit(workspace, desk.source_id, desk.model().target_id, after_id=job.id).id)
    assert answered() == {*hashes, question.sha256, *(e.image.sha256 for e in batch.images if e.draw == "picked")}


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


@ON_BOTH
def test_an_import_is_whole_or_leaves_nothing_to_train(workspace, desk, evidence, tmp_path, monkeypatch):
    asked = [each.image for each in batches.deal(workspace, desk.id, BOB, size=2).images]
    desk.table([*asked, *(each for each in desk.images()[:3] if each not in asked)], "train")
    desk.table([each for each in desk.images() if not each.answered][:3], "measure")
    sizes = [each.answers for each in answer_tables.browse(workspace, desk.id)]
    _, draft, given = drafts.of_model(workspace, desk.id)
    (image := tmp_path / "image").write_bytes(b"1")
    (report := tmp_path / "report.html").write_bytes(b"as it was")
    source, target = (replace(e, images=tuple(replace(i, file=image) for i in e.images)) for e in (SOURCE, TARGET))
    files = {"evidence_files": {file.name: file for file in evidence.iterdir()}, "result_files": {report.name: report}}
    result = {"source": source, "target": target, "names": ("a", "b"), "version": draft, "answers": given, **files}
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(versions, "add", lambda *_: 1 / 0)
        add_result(workspace, **result)
    assert models.browse(workspace).total == jobs.browse(workspace).total == 1

    shown = desk.images()
    desk.id, version_id = add_result(workspace, **result)
    assert desk.images() == desk.images(version_id) == shown and desk.save().id == version_id
    assert result_file(workspace, version_id, "report.html").read_bytes() == b"as it was"
    assert [each.answers for each in answer_tables.browse(workspace, desk.id)] == sizes
