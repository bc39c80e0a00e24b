"""A model that gets new evidence, from a later job or an import."""

import shutil
from dataclasses import replace

import pytest

from acclimate.core.learning.evidence import FACTS_FILE, Evidence
from acclimate.tasks.datasets import datasets, snapshots
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.importing import add_result
from acclimate.tasks.jobs import cleanup, jobs, lifecycle
from acclimate.tasks.labelling import answer_tables, answering, batches, submitting
from acclimate.tasks.models import drafts, models, versions
from acclimate.tasks.models.publishing import publish, publish_first_look
from acclimate.tasks.store.records import JobRow
from benchmarks import made_up
from benchmarks.made_up import truth
from tests.tasks.living.desk import ADA, BOB, ON_BOTH, SHAPE, SOURCE, TARGET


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


def test_the_jobs_evidence_takes_the_place_of_its_first_look_and_keeps_the_answers(desk, tmp_path):
    first = shutil.copytree(desk.evidence, tmp_path / "first")
    facts = Evidence(first.joinpath).facts.model_copy(update={"is_first_look": True, "id": "first"})
    (first / FACTS_FILE).write_text(facts.model_dump_json())
    job = submitting.submit(desk.workspace, desk.source_id, desk.add(TARGET, "target"))
    attempt, desk.id = lifecycle.claim(desk.workspace, job.id), job.model_id
    publish_first_look(attempt, first)
    desk.teach(5)
    assert desk.model().is_first_look and desk.model().versions == []
    assert publish(attempt, desk.evidence)
    model = desk.model()
    assert (model.is_first_look, model.progress.taught, len(model.versions)) == (False, 5, 1)
