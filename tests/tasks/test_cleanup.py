import io
from io import BytesIO

import pytest

from acclimate.core.errors import AcclimateError
from acclimate.tasks.accounts import accounts, projects
from acclimate.tasks.datasets import datasets, ingest, label_tables
from acclimate.tasks.downloads import archives
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.errors import Conflict, Forbidden, NotFound
from acclimate.tasks.jobs import backbones, cleanup, jobs
from acclimate.tasks.labelling import answer_tables, answering, batches, submitting
from acclimate.tasks.models import models, versions
from acclimate.tasks.models.answers import Person
from acclimate.tasks.store import holdings, viewers
from acclimate.tasks.store.records import BackboneRow, HoldingRow, TableRow


def stored(workspace):
    return {file.name for file in (workspace.home / "storage").glob("*/*")}


def upload(workspace, *rows):
    return label_tables.add(workspace, io.BytesIO("\n".join(["path,label", *rows]).encode()), "labels.csv").id


def test_a_model_that_nobody_labels_goes_with_its_last_job(workspace, job, done):
    result_file(workspace, done, "model.onnx")
    batch = batches.deal(workspace, job.model_id, Person(), size=2)
    batches.answer(workspace, batch.id, {each.image.sha256: "red" for each in batch.images}, Person())
    assert len(stored(workspace)) > 42 + 36
    cleanup.delete_job(workspace, done)
    assert len(stored(workspace)) == 42 + 36 and models.browse(workspace).total == 0
    assert len(answering.of_target(workspace, job.target_id)) == 2
    with pytest.raises(NotFound):
        result_file(workspace, done, "model.onnx")


def test_deleting_every_job_and_data_set_frees_all_of_the_storage(workspace, job, done):
    rows = [f"{image.path},red" for image in datasets.images(workspace, job.target_id).items]
    other = submitting.submit(workspace, job.source_id, job.target_id, baseline_id=upload(workspace, *rows))
    answer_tables.add(workspace, job.target_id, upload(workspace, "red/0.png,red"), "train", Person())
    batches.deal(workspace, job.model_id, Person())
    for job_id in (jobs.cancel(workspace, other.id).id, versions.save(workspace, job.model_id), done):
        cleanup.delete_job(workspace, job_id)
    unused = upload(workspace, "never,read")
    for dataset_id in (job.source_id, job.target_id):
        cleanup.delete_dataset(workspace, dataset_id)
    assert [each.id for each in label_tables.browse(workspace)] == [unused]
    label_tables.remove(workspace, unused)
    assert stored(workspace) == set() and models.browse(workspace).total == 0


def test_files_stay_while_anything_shares_them(workspace, job, done, source_folder):
    twin = ingest.add_folder(workspace, source_folder, "twin", "source")
    sorted_ = archives.as_source(workspace, done, "sorted")
    cleanup.delete_model(workspace, job.model_id)
    for dataset_id in (job.source_id, job.target_id):
        cleanup.delete_dataset(workspace, dataset_id)

    needed = {image.sha256 for kept in (twin, sorted_) for image in datasets.images(workspace, kept.id).items}
    assert stored(workspace) == needed


def test_what_an_unfinished_job_needs_is_not_deleted_and_the_refusal_names_the_model(workspace, job):
    for delete, key in ((cleanup.delete_job, job.id), (cleanup.delete_model, job.model_id)):
        with pytest.raises(Conflict):
            delete(workspace, key)
    models.rename(workspace, job.model_id, "Night shift")
    with pytest.raises(Conflict, match="1 model: 'Night shift'"):
        cleanup.delete_dataset(workspace, job.target_id)
    assert jobs.get(workspace, job.id).status == "queued"


def test_only_an_administrator_deletes_work_that_has_no_owner(workspace, job, done):
    for name in ("ada", "bob"):
        accounts.add(workspace, name, "a long phrase")
    with viewers.acting_as(projects.viewer(workspace, "bob")):
        for delete, key in (
            (cleanup.delete_job, done),
            (cleanup.delete_model, job.model_id),
            (cleanup.delete_dataset, job.target_id),
        ):
            with pytest.raises(Forbidden, match="no owner"):
                delete(workspace, key)
    with viewers.acting_as(projects.viewer(workspace, "ada")):
        cleanup.delete_job(workspace, done)
    assert jobs.browse(workspace).total == 0


def test_a_projects_limit_counts_its_own_files_whoever_else_has_them(workspace, job, source_folder, target_folder):
    source, target = (
        sum(file.stat().st_size for file in each.rglob("*.png")) for each in (source_folder, target_folder)
    )
    with workspace.transaction() as session:  # as an earlier release left them
        session.query(HoldingRow).update({"size": None})
    holdings.weigh(workspace)
    workspace.allowances.project_bytes = source + target - 1
    accounts.add(workspace, "eve", "a long phrase", projects.add(workspace, "Other").id)
    with pytest.raises(AcclimateError, match=f"{source + target:,} bytes"):
        jobs.submit(workspace, job.source_id, job.target_id)
    with viewers.acting_as(projects.viewer(workspace, "eve")):
        ingest.add_folder(workspace, source_folder, "fits", "source")
        with pytest.raises(AcclimateError, match="ACCLIMATE_PROJECT_BYTES"):
            ingest.add_folder(workspace, target_folder, "does not", "target")
        assert [each.name for each in datasets.browse(workspace).items] == ["fits"]


def test_an_upload_that_a_project_has_no_room_for_leaves_no_record(workspace):
    workspace.allowances.project_bytes = 1
    with pytest.raises(AcclimateError, match="ACCLIMATE_PROJECT_BYTES"):
        label_tables.add(workspace, BytesIO(b"path,label"), "labels.csv")
    with pytest.raises(AcclimateError, match="ACCLIMATE_PROJECT_BYTES"):
        backbones.add(workspace, {"weights.pth": BytesIO(b"weights")}, "resnet18")
    with workspace.transaction() as session:
        assert session.query(TableRow).count() == session.query(BackboneRow).count() == 0
