"""The short form of `tests/faults.py`."""

from tests import faults


def test_jobs_on_a_cluster_outlive_every_kind_of_kill(tmp_path, postgresql, redis, seaweed):
    servers = {"database": postgresql, "broker": redis, "storage": seaweed}
    kinds = ("server", "broker", "database")  # a worker and a training process are killed while they share
    kills = faults.run(tmp_path, servers, job_count=1, kills=3, seed=0, shared_kills=2, kinds=kinds)
    assert set(kills) == {*kinds, "helper while sharing", "owner's process while sharing"}


def test_jobs_on_sqlite_outlive_lost_messages_and_the_kill_of_every_process(tmp_path):
    kinds = ("broker", "database")
    assert set(faults.run(tmp_path, {}, job_count=1, kills=2, seed=0, kinds=kinds)) == set(kinds)
