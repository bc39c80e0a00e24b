"""Every method's losses from one seed, so that a change that should leave training alone can be seen to.

After a change that is meant to move them, run this file with RECORD_LOSSES=1, and read the difference.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import METHODS
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from benchmarks.training import views_of
from tests.samples import QUICK

RECORD = Path(__file__).with_name("seeded_losses.json")
SHORT = QUICK | {"steps": 3, "batch_size": 4, "mixed_precision": False, "device": "cpu"}


@pytest.mark.parametrize("depth", ["frozen", "top", "full"])
@pytest.mark.parametrize("method", METHODS)
def test_the_last_steps_losses_are_as_recorded(quick_job, rows, feature_cache, method, depth):
    config, steps = JobConfig(method=method, depth=depth, **SHORT), []
    fit(
        chosen_candidate(config), config, rows, views_of(replace(quick_job, config=config), feature_cache), steps.append
    )
    recorded, name, losses = json.loads(RECORD.read_bytes()), f"{method} at {depth}", steps[-1].epoch.losses
    if os.environ.get("RECORD_LOSSES"):
        lines = (f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in (recorded | {name: losses}).items())
        RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        pytest.skip("recorded")
    assert losses == pytest.approx(recorded[name], rel=5e-3, abs=1e-4)  # processors round differently
