"""The short form of `tests/faults.py`. `test_worker.py` kills a whole server, and `test_models.py` a web process."""

from tests import faults


def test_jobs_on_a_cluster_outlive_every_kind_of_kill(tmp_path, postgresql, redis, seaweed):
    servers, kinds = {"database": postgresql, "broker": redis, "storage": seaweed}, ("training", "broker", "database")
    shared = ("helper", "owner's process")
    kills = faults.run(tmp_path, servers, 1, kinds, seed=0, shared_kinds=shared, silence=5, names=("first", "second"))
    assert set(kills) == {*kinds, "helper while sharing", "owner's process while sharing"}


def test_a_job_on_sqlite_outlives_its_worker_and_its_messages(tmp_path):
    kinds = ("worker", "broker")
    assert set(faults.run(tmp_path, {}, 1, kinds, seed=0, silence=5, names=("first",))) == set(kinds)
