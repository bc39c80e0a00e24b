"""With the limits shortened. benchmarks/hangs.py times the real ones."""

import hashlib
import sqlite3
import time
from contextlib import ExitStack, closing

import pytest
from sqlalchemy import text

from acclimate.core.contract.config import JobConfig
from acclimate.tasks.datasets import datasets, ingest, uploads
from acclimate.tasks.errors import Unreachable
from acclimate.tasks.jobs import jobs
from acclimate.tasks.store import circuit_breaker, database, holdings, s3
from acclimate.tasks.store.installation import lock
from acclimate.tasks.store.storage import Storage
from acclimate.tasks.store.workspace import Workspace
from tests.samples import TINY_VIT
from tests.services import Relay
from tests.tasks.running import worker
from tests.tasks.waiting import until


@pytest.fixture(autouse=True)
def _short_limits(monkeypatch):
    monkeypatch.setattr("acclimate.tasks.store.postgresql.SILENCE_SECONDS", 1.2)
    monkeypatch.setattr("acclimate.tasks.store.broker._SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(database, "LOCK_SECONDS", 1)
    monkeypatch.setattr(circuit_breaker, "_SLOW_SECONDS", 1000)  # so that each call reaches the server


def test_postgresql_may_work_for_long_but_not_fall_silent(tmp_path, postgresql):
    with Relay(postgresql) as relay:
        workspace = Workspace(tmp_path, database_url=relay.new_url())
        with workspace.transaction() as session:
            session.execute(text("SELECT pg_sleep(2)"))
        relay.stall()
        assert jobs.browse(workspace).total == 0  # a stalled connection in the pool is replaced
        with pytest.raises(Unreachable, match="fallen silent"), ExitStack() as stack:
            session = stack.enter_context(workspace.transaction())
            lock(session)
            stack.enter_context(postgresql.frozen())
            lock(session)
        assert jobs.browse(workspace).total == 0
        workspace.engine.dispose()


def test_a_lock_or_a_full_pool_ends_in_words(workspace, monkeypatch):
    with workspace.transaction() as rival:
        lock(rival)
        with pytest.raises(Unreachable, match="has locked it"), workspace.transaction() as session:
            lock(session)
    monkeypatch.setattr(workspace.engine.pool, "_timeout", 0)
    monkeypatch.setattr(workspace.engine.pool, "_max_overflow", 0)
    with pytest.raises(Unreachable, match="all connections"), ExitStack() as stack:
        for _ in range(6):
            stack.enter_context(workspace.transaction()).connection()


def test_a_frozen_broker_is_given_up(tmp_path, redis, caplog):
    broker = Workspace(tmp_path, broker_url=redis.new_url()).broker
    with redis.frozen():
        broker.send("a", gpu=False)
        broker.send("b", gpu=True)
    assert caplog.text.count("The broker does not answer: Timeout") == 2


@pytest.mark.usefixtures("hub")
def test_a_worker_takes_more_jobs_after_one_has_ended_while_the_broker_was_frozen(tmp_path, redis, source_folder):
    urls = {"database_url": f"sqlite:///{tmp_path}/records.db", "storage_url": str(tmp_path / "storage")}
    workspace = Workspace(tmp_path / "home", **(urls := urls | {"broker_url": redis.new_url()}))
    domains = [ingest.add_folder(workspace, source_folder, kind, kind).id for kind in ("source", "target")]
    config = JobConfig(backbone=TINY_VIT, image_size=32, method="source-only", steps=100_000)
    first = jobs.submit(workspace, *domains, config)
    with worker(workspace, urls, tmp_path) as (_, log):
        until(lambda: "attempt 1 starts" in log())
        with redis.frozen():
            jobs.cancel(workspace, first.id)
            until(lambda: "was cancelled" in log())
            time.sleep(4)  # The worker has its real limit of 3 seconds.
        second = jobs.submit(workspace, *domains, config)
        assert until(lambda: jobs.get(workspace, second.id).status == "running", 120)


def test_a_transfer_may_be_slow_but_not_stall(tmp_path, seaweed, monkeypatch):
    (file := tmp_path / "file").write_bytes(content := bytes(24 * 2**20))
    sha256 = hashlib.sha256(content).hexdigest()
    with Relay(seaweed) as relay:
        storage = Storage(relay.new_url() + '&config_kwargs={"read_timeout":3}', tmp_path)
        storage.write_mark("id")
        monkeypatch.setattr(s3, "SILENCE_SECONDS", 2)
        relay.pause = 0.008  # over 3 seconds in all
        storage.put(file, sha256)

        relay.pause, relay.stall_after = 0, 2**20
        with pytest.raises(Unreachable):
            storage.put(file, sha256)
        with pytest.raises(Unreachable):
            storage.fetch(sha256)


def test_a_write_that_breaks_off_leaves_the_stored_file_whole(tmp_path, seaweed, monkeypatch):
    (file := tmp_path / "file").write_bytes(content := bytes(3000))
    storage, sha256 = Storage(seaweed.new_url(), tmp_path), hashlib.sha256(content).hexdigest()
    storage.put(file, sha256)
    with monkeypatch.context() as patch, seaweed.frozen(), pytest.raises(Unreachable):
        patch.setattr(s3, "SILENCE_SECONDS", 0.5)
        storage.put(file, sha256)
    time.sleep(1)  # in which the server takes up what it was sent
    assert storage.fetch(sha256).read_bytes() == content


def test_a_storage_that_hangs_is_not_waited_for_under_the_lock(tmp_path, seaweed, monkeypatch):
    workspace = Workspace(tmp_path, storage_url=seaweed.new_url())
    monkeypatch.setattr(s3, "SILENCE_SECONDS", 0.5)
    monkeypatch.setattr(holdings, "lock", lambda _: pytest.fail("It took the lock."))
    with seaweed.frozen(), pytest.raises(Unreachable, match="storage"):
        holdings.release(workspace, "owner", ["0" * 64])


def test_after_a_wait_in_vain_the_next_calls_fail_at_once(monkeypatch):
    monkeypatch.setattr(circuit_breaker, "_SLOW_SECONDS", 0)
    server = circuit_breaker.CircuitBreaker("away", 60)
    with pytest.raises(Unreachable), server.guard():
        raise Unreachable("away", "It hangs.")
    with pytest.raises(Unreachable, match="It hangs"), server.guard():
        pytest.fail("It was asked again.")


def test_reading_an_upload_sits_out_a_locked_database(tmp_path, target_folder, monkeypatch):
    workspace = Workspace(tmp_path)
    dataset_id = uploads.begin(workspace, "field", "target").id
    with next(target_folder.rglob("*.*")).open("rb") as image:
        uploads.receive(workspace, dataset_id, [uploads.Piece("a.png", image)])
    with closing(sqlite3.connect(tmp_path / "records.db")) as rival:
        start = ingest._start
        monkeypatch.setattr(ingest, "_start", lambda read: (rival.execute("BEGIN IMMEDIATE"), start(read)))
        ingest.finish(workspace, dataset_id)
        time.sleep(1.5)
    until(lambda: datasets.get(workspace, dataset_id).status != "reading")
    assert datasets.get(workspace, dataset_id).images == 1
