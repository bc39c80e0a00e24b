from dataclasses import replace
from itertools import groupby

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Progress
from acclimate.core.encoders.encoder import AttentionEncoder
from acclimate.core.ensemble.candidates import chosen_candidate
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline import progress
from acclimate.core.pipeline.run import Run
from tests.samples import QUICK


@pytest.mark.parametrize("method", ["utep", "sentry"])
def test_a_job_that_trains_its_backbone_is_never_silent_for_two_batches(quick_job, feature_cache, monkeypatch, method):
    """Loading features for the first stage, UTEP's table and predicting each go through all images."""
    config = JobConfig(**QUICK | {"method": method, "depth": "top", "steps": 2, "images_per_pass": 4, "batch_size": 4})
    events, forward = [], AttentionEncoder.forward
    run = Run(replace(quick_job, config=config), feature_cache, events.append)
    monkeypatch.setattr(progress, "LONGEST_SILENCE", -1)
    monkeypatch.setattr(AttentionEncoder, "forward", lambda *arguments: events.append("batch") or forward(*arguments))

    trained = steps.train(run, chosen_candidate(config), {}, None)
    assert len(trained.probabilities()) == len(trained.signals["selected"].values) == 36
    silences = [len(list(batches)) for event, batches in groupby(events) if event == "batch"]
    assert len(silences) > 40 and max(silences) == 1
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert fractions == sorted(fractions)
