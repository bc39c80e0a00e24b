"""Shared embedding with real features. The test plays the job, and its helpers have caches of their own."""

import shutil
import sqlite3
import threading
import time
from contextlib import closing, contextmanager
from queue import Empty

import psutil
import pytest
import torch
from sqlalchemy import select

from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.features.cache import CLEAN, MASKED, FeatureCache
from acclimate.core.features.shard_orders import Orders
from acclimate.core.features.shards import Shards
from acclimate.tasks.jobs import cleanup, jobs, lifecycle, roster, shards
from acclimate.tasks.jobs.shards import Shard
from acclimate.tasks.store import broker
from acclimate.tasks.store.records import HoldingRow, ShardRow
from acclimate.tasks.store.workspace import Workspace
from acclimate.tasks.worker import job_folder, training_process
from acclimate.tasks.worker.helping import LINGER_SECONDS, Helper
from acclimate.tasks.worker.sharing import TASKS_PER_WORKER, Sharing
from tests.core.pretend_gpu import pretend_gpu
from tests.releases.homes import HOMES
from tests.samples import TINY_VIT
from tests.tasks.running import worker
from tests.tasks.waiting import until

VIEWS = [CLEAN, MASKED]


@pytest.fixture
def urls(request, tmp_path, database_url):
    """SQLite for both the records and the queue, or PostgreSQL with Redis."""
    queue = request.getfixturevalue("redis").new_url() if database_url else f"sqla+sqlite:///{tmp_path}/queue.db"
    records = database_url or f"sqlite:///{tmp_path}/records.db"
    return {"database_url": records, "broker_url": queue, "storage_url": str(tmp_path / "storage")}


@pytest.fixture
def workspace(hub, tmp_path, urls):
    workspace = Workspace(tmp_path / "home", **urls)
    yield workspace
    workspace.engine.dispose()


class Embedding:
    """A job at a machine whose cache is empty. Its 36 target images make five shards, and it has begun the last."""

    def __init__(self, workspace, job_id, **options):
        shutil.rmtree(workspace.cache / "features", ignore_errors=True)
        self.attempt, self.embedded = lifecycle.claim(workspace, job_id, "owner"), 0
        with workspace.scratch_folder() as folder:
            job, row = job_folder.prepare(self.attempt, folder, lambda _: None)
        self.images, self.encoder = job.target.images, load_encoder(TINY_VIT, 32)
        self.peers = Sharing(self.attempt, job, row)
        self.cache = FeatureCache(workspace.cache, self.encoder, peers=self.peers, **{"name": TINY_VIT} | options)
        self.cache._embed = self._counted(self.cache._embed)
        self.shares = self.cache.fill(self.images, VIEWS)
        next(filter(None, self.shares), None)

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


def free_worker(workspace, device):
    roster.register(workspace, row := roster.new_worker(device))
    return row


def sent(workspace, gpu=False):
    """Empty a queue, and return the arguments of its tasks that embed."""
    found, name = [], workspace.broker.queue(gpu=gpu)
    with workspace.broker.celery.connection_for_read() as connection, connection.SimpleQueue(name) as queue:
        while True:
            try:
                (message := queue.get_nowait()).ack()
            except Empty:
                return found
            if message.headers["task"] == broker.EMBED:
                job_id, attempt, shard = message.payload[0]
                found.append((job_id, attempt, Shard.model_validate(shard)))


def stored(workspace):
    with workspace.transaction() as session:
        return session.scalars(select(ShardRow)).all()


def test_a_worker_embeds_what_the_job_has_not_reached_and_later_jobs_embed_nothing(workspace, urls, job, tmp_path):
    first = Embedding(workspace, job.id)
    with worker(workspace, urls, tmp_path) as (process, log):
        first.peers.look()
        until(lambda: len(stored(workspace)) == 4)
        assert log().count("gets help from this worker") == 1
        family = psutil.Process(process.pid).children(recursive=True)
        process.terminate()
        assert process.wait(60) == 0
        assert until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
    assert first.finish(tmp_path) == 4
    later = jobs.submit(workspace, job.source_id, job.target_id, job.config)
    assert Embedding(workspace, later.id, seconds_per_image=0.03).finish(tmp_path) == 0


def test_a_waiting_job_goes_before_the_shards_and_a_failing_helper_harms_no_job(workspace, urls, job, tmp_path):
    first = Embedding(workspace, job.id, name="samples/only-on-the-jobs-machine")
    gone = free_worker(workspace, "cpu")
    first.peers.look()
    roster.unregister(workspace, gone)
    tasks = sent(workspace)
    waiting = jobs.submit(workspace, job.source_id, job.target_id, job.config)
    sent(workspace)
    for task in tasks:
        workspace.broker.send_shard(*task, gpu=False)
    with worker(workspace, urls, tmp_path) as (_, log):
        until(lambda: "goes on without this worker" in log())
        assert log().index(f"job={waiting.id} attempt 1 starts") < log().index("gets help from this worker")
        later = jobs.submit(workspace, job.source_id, job.target_id, job.config)
        until(lambda: jobs.get(workspace, later.id).status != "queued")
    assert first.finish(tmp_path) == 36


def test_a_task_may_be_repeated_or_late_and_its_encoder_stays_loaded_for_a_while(workspace, job, monkeypatch):
    first, me, starts = Embedding(workspace, job.id), free_worker(workspace, "cpu"), []
    first.peers.look()
    helper, tasks = Helper(workspace, me, threading.Event()), sent(workspace)

    class Pipe:
        """It stands for the helper's process, which the tests with a worker run."""

        def __init__(self, cache, has_gpu):
            self.orders, self.answers, self.is_open = Orders(cache, has_gpu), [], True
            self.poll, self.recv = lambda _: True, lambda: self.answers[-1]

        def send(self, question):
            roster.register(workspace, me)
            assert [(each.state, each.job_id) for each in roster.browse(workspace)] == [("busy", job.id)]
            self.answers.append(self.orders.fill(*question))

    @contextmanager
    def running(work, job_id, folder, *arguments):
        starts.append(pipe := Pipe(*arguments))
        yield None, pipe
        pipe.is_open = False

    monkeypatch.setattr(training_process, "running", running)
    for task in tasks[:2] * 2:
        helper.embed(*task)
        helper.unload(after_seconds=LINGER_SECONDS)
    first.attempt.release()
    helper.embed(*tasks[2])
    lifecycle.claim(workspace, job.id, "owner")
    helper.embed(*tasks[3])
    assert [(len(each.answers), each.is_open) for each in starts] == [(2, True)] and len(stored(workspace)) == 2
    helper.unload(after_seconds=0.001)
    assert not starts[0].is_open


def test_few_tasks_are_out_at_a_time_and_lost_ones_are_sent_again(workspace, job, monkeypatch):
    first, hashes = Embedding(workspace, job.id), [f"{number:064x}" for number in range(1_000_000)]
    order = first.cache._order(VIEWS)
    cuts = first.peers.spread(order, hashes)
    assert first.peers.arrived() == set() and sent(workspace) == [], "no worker is free"
    free_worker(workspace, "cpu")
    for _ in range(2):
        first.peers.look()
    tasks = sent(workspace)
    assert [shard.images for _, _, shard in tasks] == cuts[:TASKS_PER_WORKER] and stored(workspace) == []

    (file := workspace.scratch / "features").write_bytes(b"features")
    shards.store(workspace, tasks[1][2], [file, file])
    assert first.peers.arrived() == {1}
    assert [shard.images for _, _, shard in sent(workspace)] == [cuts[TASKS_PER_WORKER]]
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 600)
    first.peers.look()
    assert [shard.images for _, _, shard in sent(workspace)] == [cuts[0], *cuts[2 : TASKS_PER_WORKER + 1]]


def test_a_free_gpu_worker_gets_the_shards_and_embeds_them_on_its_gpu_in_float32(workspace, job, tmp_path):
    first, _, gpu = Embedding(workspace, job.id), free_worker(workspace, "cpu"), free_worker(workspace, "cuda (Test)")
    order = FeatureCache(tmp_path, first.encoder, bfloat16=True, name=TINY_VIT)._order(VIEWS)
    hashes = [image.sha256 for image in first.images]

    def queues(order):
        first.peers.spread(order, hashes)
        first.peers.look()
        return len(sent(workspace)), len(sent(workspace, gpu=True))

    on_gpu = order.model_copy(update={"needs_gpu": True})
    assert queues(order) == queues(on_gpu) == (0, 4)
    lifecycle.claim(workspace, jobs.submit(workspace, job.source_id, job.target_id, job.config).id, gpu.id)
    assert (queues(order), queues(on_gpu)) == ((4, 0), (0, 0))

    with pretend_gpu(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_bf16_supported", lambda **_: True)
        patch.setattr(torch, "use_deterministic_algorithms", lambda *_, **__: None)
        orders = Orders(tmp_path / "helper", has_gpu=True)
        files = orders.fill(order, first.images[:8])
        assert orders._loaded[order.key]._encoder.device.type == "cuda"
        with pytest.raises(AcclimateError, match="other weights"):
            orders.fill(order.model_copy(update={"key": "other"}), first.images[:8])
    [exact] = first.cache.embed(first.images[:8], VIEWS)
    for view, file in zip(VIEWS, files, strict=True):
        torch.testing.assert_close(torch.from_numpy(Shards(file.parent).read(hashes[:8])), exact[view])


def test_a_damaged_shard_is_made_again_and_all_go_with_their_data_set(workspace, job, tmp_path):
    images = set((tmp_path / "storage").glob("*/*"))
    assert Embedding(workspace, job.id).finish(tmp_path) == 36
    largest = max(set((tmp_path / "storage").glob("*/*")) - images, key=lambda file: file.stat().st_size)
    largest.write_bytes(largest.read_bytes()[:-1])
    assert Embedding(workspace, job.id).finish(tmp_path) == 8

    jobs.cancel(workspace, job.id)
    cleanup.delete_job(workspace, job.id)
    job = jobs.submit(workspace, job.source_id, job.target_id)
    assert Embedding(workspace, job.id).finish(tmp_path) == 0
    jobs.cancel(workspace, job.id)
    cleanup.delete_job(workspace, job.id)
    cleanup.delete_dataset(workspace, job.target_id)
    assert set((tmp_path / "storage").glob("*/*")) < images


def test_the_shards_of_an_earlier_release_give_their_room_back(tmp_path):
    shutil.unpack_archive(HOMES / "0.2.0.tar.xz", tmp_path)
    with closing(sqlite3.connect(tmp_path / "records.db")) as records:
        held = records.execute("SELECT sha256 FROM holdings JOIN shards ON owner_id = shards.id").fetchall()
    hashes, workspace = [sha256 for (sha256,) in held], Workspace(tmp_path)
    assert hashes and all(workspace.storage.place(each).exists() for each in hashes)
    cleanup.collect(workspace)
    assert not any(workspace.storage.place(each).exists() for each in hashes)
    with workspace.transaction() as session:
        assert not session.scalars(select(HoldingRow).where(HoldingRow.sha256.in_(hashes))).all()


def test_a_queue_in_sqlite_forgets_only_what_it_delivered(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.broker.send("delivered", gpu=False)
    sent(workspace)
    workspace.broker.send("waiting", gpu=False)
    workspace.broker.forget_delivered()
    with closing(sqlite3.connect(tmp_path / "queue.db")) as queue:
        assert queue.execute("SELECT visible FROM kombu_message").fetchall() == [(1,)]
