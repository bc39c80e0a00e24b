"""The worker's side of shared embedding, with real features and no process between."""

import shutil

import pytest
import torch

from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache import CLEAN, MASKED, FeatureCache
from acclimate.core.features.shard_orders import Orders
from acclimate.tasks.jobs import cleanup, jobs, lifecycle, roster, shards
from acclimate.tasks.worker import job_folder
from acclimate.tasks.worker.sharing import Sharing
from tests.samples import TINY_VIT

VIEWS = [CLEAN, MASKED]


class Embedding:
    """A job's 36 target images, in five shards, at a machine whose cache is empty."""

    def __init__(self, workspace, job_id):
        shutil.rmtree(workspace.cache / "features", ignore_errors=True)
        self.attempt, self.embedded = lifecycle.claim(workspace, job_id, "owner"), 0
        with workspace.scratch_folder() as folder:
            job, _ = job_folder.prepare(self.attempt, folder, lambda _: None)
        self.images, self.encoder = job.target.images, load_encoder(TINY_VIT, 32)
        peers = Sharing(self.attempt, job, "owner")
        self.cache = FeatureCache(workspace.cache, self.encoder, peers=peers, name=TINY_VIT)
        self.cache._embed = self._counted(self.cache._embed)
        self.shares = self.cache.fill(self.images, VIEWS)

    def _counted(self, embed):
        def counting(images, *arguments):
            self.embedded += len(images)
            return embed(images, *arguments)

        return counting

    def finish(self, folder):
        """Return how many images it embedded itself."""
        list(self.shares)
        alone = FeatureCache(folder / "alone", self.encoder, seconds_per_image=1e-3)
        list(alone.fill(self.images, VIEWS))
        assert all(torch.equal(self.cache.read(self.images, view), alone.read(self.images, view)) for view in VIEWS)
        self.attempt.release()
        return self.embedded


def test_each_shard_is_embedded_once_by_any_worker_for_every_job(hub, workspace, job, tmp_path):
    first, helper, lost = Embedding(workspace, job.id), roster.new_worker("cpu"), roster.new_worker("cpu")
    roster.register(workspace, helper)
    next(first.shares)
    broker = workspace.broker
    with broker.celery.connection_for_read() as connection, connection.SimpleQueue(broker.queue(gpu=False)) as queue:
        assert [queue.get_nowait().headers["task"] for _ in range(2)] == ["acclimate.run_job", "acclimate.embed"]
    assert shards.claim(workspace, shards.first_offered(workspace, lost).id, lost.id)

    by_hash, orders = {image.sha256: image for image in first.images}, Orders(tmp_path / "helper")
    for _ in range(2):
        shard = shards.first_offered(workspace, helper)
        assert shards.claim(workspace, shard.id, helper.id) and not shards.claim(workspace, shard.id, lost.id)
        assert [(each.state, each.job_id) for each in roster.browse(workspace)] == [("busy", job.id)]
        images = [by_hash[each] for each in shards.images_of(workspace, shard.id)]
        shards.hand_in(workspace, shard.id, shard.order, orders.fill(shard.order, images))
    assert first.finish(tmp_path) == 36 - 16
    with pytest.raises(AcclimateError, match="other weights"):
        orders.fill(shard.order.model_copy(update={"key": "other"}), [])

    later = jobs.submit(workspace, job.source_id, job.target_id, job.config)
    assert Embedding(workspace, later.id).finish(tmp_path) == 0


def test_a_damaged_shard_is_made_again_and_all_go_with_their_data_set(hub, workspace, job, tmp_path):
    images = set((workspace.home / "storage").glob("*/*"))
    assert Embedding(workspace, job.id).finish(tmp_path) == 36
    largest = max(set((workspace.home / "storage").glob("*/*")) - images, key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-1])
    assert Embedding(workspace, job.id).finish(tmp_path) == 8

    jobs.cancel(workspace, job.id)
    cleanup.delete_job(workspace, job.id)
    job = jobs.submit(workspace, job.source_id, job.target_id)
    assert Embedding(workspace, job.id).finish(tmp_path) == 0
    jobs.cancel(workspace, job.id)
    cleanup.delete_job(workspace, job.id)
    cleanup.delete_dataset(workspace, job.target_id)
    assert set((workspace.home / "storage").glob("*/*")) < images
