"""The short form of `tests/faults.py`."""

from tests import faults


def test_jobs_on_a_cluster_outlive_every_kind_of_kill(tmp_path, postgresql, redis, seaweed):
    servers = {"database": postgresql, "broker": redis, "storage": seaweed}
    kills = faults.run(tmp_path, servers, job_count=2, kills=5, seed=0, shared_kills=2)
    assert set(kills) == {*faults.KINDS, "helper while sharing", "owner's process while sharing"}


def test_jobs_on_sqlite_outlive_every_kind_of_kill(tmp_path):
    assert set(faults.run(tmp_path, {}, job_count=2, kills=5, seed=0)) == set(faults.KINDS)
