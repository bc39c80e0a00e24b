import errno
from dataclasses import replace

import pytest
from sqlalchemy import select

from acclimate.core.contract.config import JobConfig
from acclimate.core.errors import AcclimateError
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.errors import Conflict, Problem, explain
from acclimate.tasks.jobs import jobs, lifecycle
from acclimate.tasks.models import models, publishing
from acclimate.tasks.models.publishing import publish
from acclimate.tasks.store.records import EvidenceRow, HoldingRow, VersionRow
from acclimate.tasks.worker.watchdog import Watchdog


def recorded(workspace):
    with workspace.transaction() as session:
        return [*session.scalars(select(VersionRow.id)), *session.scalars(select(EvidenceRow.id))]


def test_a_repeated_message_starts_nothing(workspace, job):
    assert lifecycle.claim(workspace, job.id).number == 1
    assert lifecycle.claim(workspace, job.id) is None


def test_a_worker_that_wakes_too_late_writes_nothing(workspace, job, result_folder):
    frozen = lifecycle.claim(workspace, job.id)
    watchdog = Watchdog(workspace)
    for _ in range(2):
        watchdog.look()
    assert jobs.get(workspace, job.id).status == "running"
    workspace.allowances.silence_seconds = 0
    watchdog.look()
    assert lifecycle.claim(workspace, job.id).number == 2
    for write in (
        frozen.heartbeat,
        lambda: frozen.fail(Problem(code="", message="")),
        lambda: publish(frozen, result_folder),
    ):
        with pytest.raises(lifecycle.Superseded):
            write()
    assert (jobs.get(workspace, job.id).status, recorded(workspace)) == ("running", [])
    with workspace.transaction() as session:
        assert not session.scalar(select(HoldingRow).filter_by(owner_id=job.id))


def test_a_job_that_keeps_crashing_fails_with_the_cause(workspace, job):
    for _ in range(lifecycle.MOST_CRASHES):
        lifecycle.claim(workspace, job.id).release()
        lifecycle.claim(workspace, job.id).crash("the power went.")
    failed = jobs.get(workspace, job.id)
    assert (failed.status, failed.error.code) == ("failed", "crashed")
    assert "the power went." in failed.error.message


def test_a_cancelled_job_is_never_claimed(workspace, job):
    assert jobs.cancel(workspace, job.id).status == "cancelled"
    assert lifecycle.claim(workspace, job.id) is None


def test_a_succeeded_job_stays_so(workspace, done):
    with pytest.raises(Conflict):
        jobs.cancel(workspace, done)
    assert lifecycle.claim(workspace, done) is None
    assert jobs.get(workspace, done).verdict == "uncertain"


def test_a_result_appears_whole_or_not_at_all(workspace, job, result_folder, monkeypatch):
    def die(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(publishing, "move", die)  # the last step
    with pytest.raises(KeyboardInterrupt):
        publish(lifecycle.claim(workspace, job.id), result_folder)
    assert recorded(workspace) == [] and not models.get(workspace, job.model_id).is_adapted
    with pytest.raises(Conflict):
        result_file(workspace, job.id, "model.onnx")


def test_time_left_follows_the_pace_so_far(workspace, job):
    attempt = lifecycle.claim(workspace, job.id)
    with replace(attempt, clock_offset=attempt.clock_offset + 3600).transaction(progress=0.25):
        pass
    assert jobs.get(workspace, job.id).seconds_left == pytest.approx(3 * 3600, rel=0.05)


@pytest.mark.parametrize(
    ("config", "code"),
    [
        ({"backbone": "/srv/weights"}, "backbone_not_allowed"),
        ({"backbone": "../weights"}, "backbone_not_allowed"),
        ({"backbone": "resnet18", "method": "seebs"}, "needs_attention"),
    ],
)
def test_a_job_that_cannot_work_is_not_queued(workspace, job, config, code):
    with pytest.raises(AcclimateError) as refusal:
        jobs.submit(workspace, job.source_id, job.target_id, JobConfig(**config))
    assert (refusal.value.code, jobs.browse(workspace).total) == (code, 1)


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (RuntimeError("CUDA out of memory. Tried to allocate 2 GiB"), "out_of_memory"),
        (OSError(errno.ENOSPC, "No space left on device"), "disk_full"),
        (KeyError("x"), "internal_error"),
    ],
)
def test_failures_are_named(error, code):
    assert explain(error).code == code


def test_a_stopped_job_runs_again_but_a_running_one_does_not(workspace, job):
    lifecycle.claim(workspace, job.id).fail(Problem(code="disk_full", message=""))
    again = jobs.run_again(workspace, job.id)
    assert (again.status, again.error, again.place_in_queue) == ("queued", None, 1)

    lifecycle.claim(workspace, job.id)
    with pytest.raises(Conflict):
        jobs.run_again(workspace, job.id)
