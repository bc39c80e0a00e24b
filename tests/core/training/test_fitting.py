from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import METHODS
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from acclimate.core.training import recipes
from benchmarks.mae_loss import fixed_losses
from benchmarks.training import views_of
from tests.samples import QUICK, TINY_CONVNET

SHORT = QUICK | {"steps": 2, "batch_size": 4}


@pytest.fixture(scope="session")
def train(quick_job, rows, tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")

    def train(on_step=lambda step: None, **settings):
        """The fitted method, and the names of the encoder's tensors that changed."""
        config = JobConfig(**settings)
        views = views_of(replace(quick_job, config=config), cache)
        before = deepcopy(views.state_dict())
        fitted = fit(chosen_candidate(config), config, rows, views, on_step)
        assert np.array_equal(fitted.probabilities(views.embed()), fitted.probabilities(views.embed())), (
            "an exported head is deterministic"
        )
        assert np.allclose(fitted.probabilities().sum(1), np.ones(len(rows.target)))
        assert all(len(column.values) == len(rows.target) for column in fitted.signals.values())
        return fitted, {key for key, value in views.state_dict().items() if not torch.equal(value, before[key])}

    return train


@pytest.mark.parametrize("method", METHODS)
def test_every_method_learns_the_colours_on_frozen_features(train, rows, method):
    fitted, _ = train(method=method, **QUICK)
    predicted = [rows.classes[number] for number in fitted.probabilities().argmax(1)]
    assert np.mean([image.path.startswith(name) for image, name in zip(rows.target, predicted, strict=True)]) > 0.8


@pytest.mark.parametrize(("depth", "blocks"), [("top", {"1"}), ("full", {"0", "1"})])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_the_blocks_of_its_depth(train, method, depth, blocks):
    _, changed = train(method=method, depth=depth, **SHORT)
    assert {key.split(".")[3] for key in changed if ".blocks." in key} == blocks


@pytest.mark.parametrize(("depth", "moves"), [("top", False), ("full", True)])
@pytest.mark.parametrize("method", ["transpar+utep", "sentry"])
def test_a_convolutional_stem_and_its_statistics_move_only_at_full_depth(train, monkeypatch, method, depth, moves):
    monkeypatch.setattr(recipes, "STEPS_FOR_BATCH_STATISTICS", SHORT["steps"])
    _, changed = train(method=method, depth=depth, **SHORT | {"backbone": TINY_CONVNET})
    assert any("layer4" in key for key in changed)
    assert [f"encoder.network.bn1.{name}" in changed for name in ("weight", "running_mean")] == [moves, moves]


def test_a_short_run_keeps_the_backbones_statistics(train):
    _, changed = train(recipe="utep-paper", **SHORT | {"backbone": TINY_CONVNET})
    assert "encoder.network.bn1.weight" in changed and not any("running" in key for key in changed)


@pytest.mark.parametrize("recipe", ["utep-paper", "seebs-paper"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_runs_in_the_papers_recipes(train, mae, method, recipe):
    _, changed = train(method=method, recipe=recipe, **SHORT | {"backbone": mae[0], "steps": 1})
    assert "encoder.network.blocks.0.attn.qkv.weight" in changed


def test_seebs_papers_three_stages(train, mae):
    stages, errors = [], []

    def watch(step):
        stages.append(step.epoch.stage)
        if len(stages) in (1, 24):
            errors.append(fixed_losses(step.method.task, step.views))

    _, changed = train(watch, recipe="seebs-paper", **SHORT | {"backbone": mae[0], "steps": 18})
    assert stages == ["MAE"] * 24 + ["source"] * 3 + ["adaptation"] * 18
    assert all(errors[1][domain] < errors[0][domain] for domain in ("source", "target"))
    assert "decoder.pred.weight" in changed and not any("pos_embed" in key for key in changed)


@pytest.mark.parametrize("without", [{"depth": "frozen"}, {"seebs": {"mae": False}}])
def test_seebs_paper_without_its_mae_stage_needs_no_decoder(train, without):
    steps = []
    train(steps.append, recipe="seebs-paper", **SHORT | without | {"steps": 6})
    assert {step.epoch.stage for step in steps} == {"source", "adaptation"}
