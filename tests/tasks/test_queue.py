import threading
from dataclasses import replace

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.tasks.jobs import jobs, lifecycle, queue, roster
from acclimate.tasks.worker.attempts import Runner


def another(workspace, job, **settings):
    return jobs.submit(workspace, job.source_id, job.target_id, JobConfig(backbone="resnet18", **settings))


def worker(workspace, device="cpu"):
    roster.register(workspace, row := roster.new_worker(device))
    return row


def run_for(attempt, seconds):
    replace(attempt, clock_offset=attempt.clock_offset + seconds).heartbeat()


def places_and_starts(workspace, *waiting):
    """The jobs by the place that each shows, and in the order in which they then start."""
    by_place = {jobs.get(workspace, job.id).place_in_queue: job.id for job in waiting}
    starts = [lifecycle.claim(workspace, queue.first(workspace, has_gpu=False).id).job_id for _ in waiting]
    return [by_place[place + 1] for place in range(len(waiting))], starts


def test_a_job_that_runs_again_goes_last_and_one_that_crashed_keeps_its_place(workspace, job):
    crashed, last = another(workspace, job), another(workspace, job)
    jobs.cancel(workspace, job.id)
    assert jobs.run_again(workspace, job.id).place_in_queue == 3
    lifecycle.claim(workspace, crashed.id).crash("the power went.")
    assert places_and_starts(workspace, job, crashed, last) == ([crashed.id, last.id, job.id],) * 2


def test_a_large_job_gives_way_to_a_new_one_unless_a_worker_is_free(workspace, job):
    me = worker(workspace)
    large, small = lifecycle.claim(workspace, job.id, me.id), another(workspace, job)
    assert not queue.should_give_way(workspace, job.id, me)
    run_for(large, workspace.allowances.turn_seconds)
    assert queue.should_give_way(workspace, job.id, me)
    free = worker(workspace)
    assert not queue.should_give_way(workspace, job.id, me)
    roster.unregister(workspace, free)

    replace(large, clock_offset=None).release()
    assert places_and_starts(workspace, job, small) == ([small.id, job.id],) * 2


@pytest.mark.parametrize(("minutes", "turns"), [(4, 0), (6, 1), (24, 1), (26, 2), (124, 2), (126, 3)])
def test_turns_grow(minutes, turns):
    assert queue.turns_in(60 * minutes, 300) == turns


def test_a_job_for_a_gpu_waits_for_a_worker_with_one(workspace, job):
    worker(workspace)
    picky, plain = another(workspace, job, device="cuda"), another(workspace, job)
    assert "needs a GPU" in picky.obstacle
    assert (plain.obstacle, plain.place_in_queue) == (None, 2)

    worker(workspace, "cuda (any)")
    deep = another(workspace, job, depth="full")
    assert (deep.needs_gpu, deep.obstacle, deep.place_in_queue) == (True, None, 4)


def test_a_default_job_takes_a_gpu_worker_for_as_long_as_one_runs(workspace, job):
    gpu = worker(workspace, "cuda (any)")
    later, on_cpu = another(workspace, job), another(workspace, job, device="cpu")
    queue.reroute(workspace)
    assert later.needs_gpu and queue.first(workspace, has_gpu=False).id == on_cpu.id
    roster.unregister(workspace, gpu)
    queue.reroute(workspace)
    assert queue.first(workspace, has_gpu=False).id == job.id


def test_a_cut_image_fails_its_job_by_name(workspace, job, target_folder):
    content = (target_folder / "red" / "3.png").read_bytes()
    [stored] = [file for file in (workspace.home / "storage").glob("*/*") if file.read_bytes() == content]
    stored.write_bytes(content[:100])
    Runner(lifecycle.claim(workspace, job.id), worker(workspace), threading.Event()).execute()
    error = jobs.get(workspace, job.id).error
    assert error.code == "damaged_file"
    assert "'red/3.png' of the data set 'field'" in error.message
