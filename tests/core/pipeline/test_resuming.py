"""A job that is cut short and resumed, at a machine with an empty cache, ends as an undisturbed one does."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch, Progress
from acclimate.core.ensemble.candidates import chosen_candidate
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline.resuming import run_or_resume
from acclimate.core.pipeline.run import Run
from acclimate.core.training import checkpoints, loop
from tests.samples import QUICK, share_traces


class PowerCut(Exception):
    pass


class Failing(checkpoints.Checkpoints):
    """Due at every fifth chance. The power goes after `lifetime` saves."""

    def __init__(self, folder, lifetime):
        super().__init__(folder, folder)
        self.lifetime, self._chances = lifetime, 0

    @property
    def is_due(self):
        self._chances += 1
        return self._chances % 5 == 0

    def save(self, name, state):
        super().save(name, state)
        self.lifetime -= 1
        if not self.lifetime:
            raise PowerCut


def adapt(job, cache, saves):
    events = []
    run = Run(job, cache, events.append, saves)
    features, ensemble = steps.embed(run)
    aside = steps.set_test_images_aside(run, ensemble)
    if job.config.method != "auto":  # the candidates beside it are those that auto has
        trained = steps.train(run, chosen_candidate(job.config), features, aside)
        return trained.probabilities(), trained.signals, [event for event in events if isinstance(event, Epoch)]
    candidates = [steps.train(run, candidate, features, aside) for candidate in run.candidates]
    steps.gather(run, ensemble, candidates)
    _, [student] = steps.teach(run, ensemble, candidates, aside)
    return student.scores, ensemble.signals, [event for event in events if not isinstance(event, Progress)]


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "auto", "depth": "top", "batch_size": 4, "steps": 8},
        *({"method": name} for name in ("transpar+utep", "cdan", "cada", "mdd", "dann+ups", "sentry")),
        {"method": "utep", "depth": "full", "batch_size": 8},
        {"method": "seebs+", "depth": "top", "batch_size": 8},
    ],
    ids=str,
)
def test_resuming_changes_nothing(quick_job, tmp_path, settings):
    job = replace(quick_job, config=JobConfig(**QUICK | {"steps": 20} | settings))
    expected = adapt(job, tmp_path / "cache", None)

    for cuts in range(30):  # a job that started over would never end
        try:
            resumed = adapt(job, tmp_path / f"cache {cuts}", Failing(tmp_path / "saved", lifetime=2))
            break
        except PowerCut:
            continue
    assert 2 <= cuts < 29
    np.testing.assert_array_equal(resumed[0], expected[0])
    assert resumed[1:] == expected[1:]


def test_a_cut_checkpoint_only_costs_its_work(quick_job, feature_cache, tmp_path):
    job = replace(quick_job, config=JobConfig(**QUICK | {"method": "dann", "steps": 20}))
    expected = adapt(job, feature_cache, checkpoints.Checkpoints(tmp_path, tmp_path))
    [file] = tmp_path.iterdir()
    file.write_bytes(file.read_bytes()[:1000])
    resumed = adapt(job, feature_cache, checkpoints.Checkpoints(tmp_path, tmp_path))
    np.testing.assert_array_equal(resumed[0], expected[0])


def test_a_job_with_no_server_goes_on_where_it_stopped(quick_job, tmp_path, monkeypatch):
    job, taken = replace(quick_job, config=JobConfig(**QUICK | {"steps": 5})), []
    share_traces(tmp_path / "cache")
    monkeypatch.setattr(checkpoints.Checkpoints, "is_due", True)
    monkeypatch.setattr(loop, "_take_steps", partial(counting, loop._take_steps, taken))

    def stop_in_mcc(event):
        if isinstance(event, Epoch) and (event.candidate, event.step) == ("mcc", 4):
            raise PowerCut

    for changed, trained in ((job, 14), (replace(job, target_labels={"red/0.png": "red"}), 14), (job, 1)):
        taken.clear()
        with pytest.raises(PowerCut):
            run_or_resume(changed, tmp_path, tmp_path / "cache", stop_in_mcc)
        assert len(taken) == trained
    run_or_resume(job, tmp_path, tmp_path / "cache", lambda _: None)
    assert set(taken) == {"mcc", "seebs+"}
    assert len(list((tmp_path / "cache" / "checkpoints").iterdir())) == 1, "only the other job's are left"


def counting(take_steps, names, name, *arguments):
    for epoch in take_steps(name, *arguments):
        names.append(name)
        yield epoch
