import os

from acclimate.core.features.cache_limit import cache_in_use, mark_used, trim


def aged_files(cache):
    (cache / "features").mkdir()
    for age, name in enumerate(("new", "middle", "old"), 1):
        (cache / "features" / name).write_bytes(bytes(8192))
        os.utime(cache / "features" / name, (0, 1000 - age))


def names(cache):
    return {file.name for file in (cache / "features").iterdir()}


def test_what_was_used_longest_ago_goes_first(tmp_path):
    aged_files(tmp_path)
    trim(tmp_path, 2 * 8192)
    assert names(tmp_path) == {"new", "middle"}


def test_a_running_job_keeps_what_it_uses(tmp_path):
    aged_files(tmp_path)
    with cache_in_use(tmp_path, limit=0):
        mark_used(tmp_path / "features" / "old")
        trim(tmp_path, 0)
        assert names(tmp_path) == {"old"}
    assert names(tmp_path) == set()
