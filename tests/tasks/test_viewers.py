import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.tasks.accounts import accounts, projects
from acclimate.tasks.datasets import datasets, ingest, thumbnails
from acclimate.tasks.errors import NotFound
from acclimate.tasks.jobs import cleanup, counts, jobs, lifecycle, roster
from acclimate.tasks.store import viewers


def test_projects_share_the_queue_and_the_workers_but_not_their_work(workspace, job, source_folder, monkeypatch):
    image = datasets.images(workspace, job.target_id).items[0]
    accounts.add(workspace, "eve", "a long phrase", projects.add(workspace, "Other").id)
    eve = projects.viewer(workspace, "eve")
    with viewers.acting_as(eve):
        ids = [ingest.add_folder(workspace, source_folder, kind, kind).id for kind in ("source", "target")]
        own = jobs.submit(workspace, *ids, JobConfig(backbone="resnet18"))
        assert (own.place_in_queue, counts.of_jobs(workspace).jobs["queued"]) == (2, 2)
        listed = jobs.browse(workspace)
        assert (listed.items, listed.total) == ([own], 1)
        with pytest.raises(NotFound):
            thumbnails.thumbnail(workspace, image.sha256)

    roster.register(workspace, worker := roster.new_worker("cpu"))
    lifecycle.claim(workspace, job.id, worker.id)
    with viewers.acting_as(eve):
        assert [(each.state, each.job_id) for each in roster.browse(workspace)] == [("busy", None)]
        with workspace.transaction() as session:
            assert not lifecycle.move(session, job.id, "cancelled")
        cleanup.collect(workspace)
    assert thumbnails.thumbnail(workspace, image.sha256).exists()

    monkeypatch.setattr(viewers, "_unnamed", None)  # so that it is put back
    viewers.require_viewers()
    assert datasets.browse(workspace).total == 0
