import pytest

from acclimate.tasks.datasets import datasets, ingest
from acclimate.tasks.downloads import sorted_target
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.errors import Conflict, NotFound
from acclimate.tasks.jobs import cleanup, jobs


def stored(workspace):
    return {file.name for file in (workspace.home / "storage").glob("*/*")}


def test_deleting_everything_frees_all_of_the_storage(workspace, job, done):
    assert len(stored(workspace)) > 42 + 36
    cleanup.delete_job(workspace, done)
    assert len(stored(workspace)) == 42 + 36
    with pytest.raises(NotFound):
        result_file(workspace, done, "model.onnx")

    for dataset_id in (job.source_id, job.target_id):
        cleanup.delete_dataset(workspace, dataset_id)
    assert stored(workspace) == set()


def test_files_stay_while_anything_shares_them(workspace, job, done, source_folder):
    twin = ingest.add_folder(workspace, source_folder, "twin", "source")
    sorted_ = sorted_target.as_source(workspace, done, "sorted")
    cleanup.delete_job(workspace, done)
    for dataset_id in (job.source_id, job.target_id):
        cleanup.delete_dataset(workspace, dataset_id)

    needed = {image.sha256 for kept in (twin, sorted_) for image in datasets.images(workspace, kept.id).items}
    assert stored(workspace) == needed


def test_what_an_unfinished_job_needs_is_not_deleted(workspace, job):
    for delete, key in ((cleanup.delete_job, job.id), (cleanup.delete_dataset, job.source_id)):
        with pytest.raises(Conflict):
            delete(workspace, key)
    assert jobs.get(workspace, job.id).status == "queued"


def test_a_refusal_names_the_jobs_in_the_way(workspace, job):
    jobs.rename(workspace, job.id, "Night shift")
    with pytest.raises(Conflict, match="1 job: 'Night shift'"):
        cleanup.delete_dataset(workspace, job.target_id)
