from dataclasses import replace

import numpy as np
import pytest
import torch
from pytest import approx

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.methods import HOSTS, METHODS
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.ensemble.candidates import chosen_candidate, fit
from acclimate.core.errors import AcclimateError
from acclimate.core.features.views import LiveViews
from acclimate.core.methods.dann import Dann
from acclimate.core.methods.utep import Utep
from acclimate.core.training.loop import train
from acclimate.core.training.method import Method, Terms
from acclimate.core.training.optimisers import optimiser_for
from acclimate.core.training.recipes import recipe_for
from acclimate.core.training.task import Sampler
from tests.core.methods import toy
from tests.samples import TINY_CONVNET, TINY_VIT


class Spy(Method):
    """Its loss is a bias times `scale`, so that the gradient is known."""

    def __init__(self, task, scale=1.0):
        super().__init__(task)
        self.scale, self.sizes, self.gradients = scale, [], []

    def adapt(self, batch, views):
        self.sizes.append(len(batch.unlabelled))
        return Terms({"fine": torch.tensor(1.0), "spied": self.scale * self.head.classifier.bias[0]})

    def after_backward(self, views):
        self.gradients.append(self.head.classifier.bias.grad[0].item())


def test_a_large_batch_accumulates_the_mean_gradient_of_its_passes():
    spy = Spy(toy.task(steps=2, batch_size=12, images_per_pass=5))
    assert len(list(train("spy", spy, toy.views()))) == 2
    assert spy.sizes == [4] * 6 and spy.gradients == approx([1, 1])


@pytest.mark.parametrize("scale", [torch.nan, torch.inf])
def test_a_non_finite_loss_is_named_and_changes_no_weight(scale):
    spy = Spy(toy.task(), scale)
    with pytest.raises(AcclimateError, match="before step 1 of its adaptation stage: the spied loss is not"):
        list(train("spy", spy, toy.views()))
    assert spy.head.classifier.bias.isfinite().all()


def test_progress_rises_to_one_through_the_stages():
    steps = []
    toy.fitted("mcc", steps.append, steps=70)
    epochs = [step.epoch for step in steps if step.epoch]
    assert [step.progress for step in steps] == approx(np.arange(1, 101) / 100)
    assert [epoch.stage for epoch in epochs] == ["source"] * 9 + ["adaptation"] * 20
    assert [epoch.epoch for epoch in epochs] == list(range(29)) and epochs[-1].step == 100


@pytest.mark.parametrize("name", METHODS)
def test_the_targets_own_labels_change_no_weight_and_all_state_is_saved(name):
    rows, config = toy.rows(), JobConfig(method=name, steps=3, batch_size=4)
    first, second = (
        fit(chosen_candidate(config), config, each, toy.views()).method
        for each in (rows, replace(rows, target=rows.target[::-1]))
    )
    assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
    restored = toy.built(name, steps=3, batch_size=4)
    restored.load_state_dict(first.state_dict())
    assert toy.losses(restored) == toy.losses(first.train())


@pytest.mark.parametrize(("count", "drawn"), [(1, 1), (5, 4)])
def test_given_labels_fill_up_to_half_of_the_labelled_rows_and_get_no_pseudo_label(count, drawn):
    task = toy.task(given=dict.fromkeys(range(count), 2) | {count: None}, batch_size=8)
    labelled, labels, unlabelled = Sampler(task, task.recipe).draw(None)
    assert task.is_source(labelled).tolist() == [True] * (8 - drawn) + [False] * drawn
    assert len(set(labelled[-drawn:].tolist())) == drawn and set(labels[-drawn:].tolist()) == {2}
    assert len(unlabelled) == 8 and task.unlabelled.min() == toy.SOURCE + count + 1


@pytest.mark.parametrize(("recipe", "share"), [("default", 0.5), ("utep-paper", 0.1)])
def test_only_the_default_recipe_balances_the_source(recipe, share):
    task = replace(toy.task(recipe=recipe), source_labels=(torch.arange(1000) < 100).long())
    sampler = Sampler(task, task.recipe)
    assert torch.cat([sampler.draw(None)[1] for _ in range(100)]).float().mean() == approx(share, abs=0.05)


@pytest.mark.parametrize(
    ("family", "rate", "gamma"),
    [("adversarial", 0.01, 1e-3), ("margin", 0.004, 2e-4), ("confusion", 0.005, 1e-3), ("supervised", 0.001, 3e-4)],
)
def test_utep_papers_rates(family, rate, gamma):
    recipe = recipe_for(JobConfig(recipe="utep-paper"), family)
    assert recipe.rate * recipe.rate_share(2000) == approx(rate * (1 + gamma * 2000) ** -0.75)


@pytest.mark.parametrize(("steps", "epochs"), [(None, 20), (30_000, 30), (400, 8)])
def test_an_epoch_of_utep_paper_is_a_thousand_steps_unless_the_run_is_short(steps, epochs):
    assert recipe_for(JobConfig(recipe="utep-paper", steps=steps), "adversarial").epochs == epochs


def test_seebs_papers_stages():
    recipe = recipe_for(JobConfig(recipe="seebs-paper"), "self-training", images=10_240)
    stages = [recipe.for_mae(), recipe.for_source(), recipe]
    assert [stage.steps * stage.batch_size / 10_240 for stage in stages] == [stage.epochs for stage in stages]
    assert [(stage.epochs, stage.batch_size, stage.rate) for stage in stages] == [
        (800, 1024, 4e-4),
        (100, 1024, 2e-4),
        (300, 512, 2e-4),
    ]
    assert [stage.warm_up * stage.epochs for stage in stages] == approx([40, 5, 5]) and recipe.passes == 8
    assert [stage.rate_share(stage.steps - 1) for stage in stages] == approx([0, 1, 1], abs=1e-6)


def test_a_small_batch_lowers_the_mae_rate():
    recipe = recipe_for(JobConfig(recipe="seebs-paper", batch_size=8), "self-training")
    assert recipe.for_mae().rate == approx(5e-5)


def groups_of(recipe, method, views=None):
    """Each parameter's group in the optimiser."""
    groups = optimiser_for(recipe, method, views or toy.views()).param_groups
    return {parameter: group for group in groups for parameter in group["params"]}


@pytest.mark.parametrize(
    ("backbone", "layers", "spared"),
    [
        (TINY_VIT, ["patch_embed.proj", "blocks.0.mlp.fc1", "blocks.1.mlp.fc1"], "cls_token"),
        (TINY_CONVNET, ["conv1.0", *(f"layer{stage}.0.conv1" for stage in range(1, 5))], "bn1.weight"),
    ],
)
def test_layer_decay_and_what_is_spared_weight_decay(hub, backbone, layers, spared):
    recipe, method = recipe_for(JobConfig(recipe="seebs-paper"), "self-training"), toy.built("source-only")
    encoder = load_encoder(backbone, 32)
    groups = groups_of(recipe, method, LiveViews(encoder, np.zeros((1, 32, 32, 3)), 1, "full", None))
    weights = [*(encoder.network.get_submodule(name).weight for name in layers), method.head.classifier.weight]
    rates = [groups[weight]["full_rate"] for weight in weights]
    assert rates == approx([2e-4 * 0.65 ** (len(layers) - level) for level in range(len(layers) + 1)])
    assert [groups[each]["weight_decay"] for each in (weights[0], encoder.network.get_parameter(spared))] == [0.05, 0]


@pytest.mark.parametrize("name", HOSTS)
def test_over_a_backbone_that_trains_a_fitted_head_moves_slower_than_its_adversary(name):
    recipe, method = recipe_for(JobConfig(depth="top"), METHODS[name].family), toy.built(name)
    head, adversary = next(method.head.parameters()), next(method.adversary.parameters())
    probing, adapting = groups_of(recipe.for_probe(), method), groups_of(recipe, method)
    assert len(adapting) == len(list(method.parameters()))
    assert [group["full_rate"] for group in (probing[head], adapting[head], adapting[adversary])] == [1e-3, 1e-4, 1e-3]
    assert (probing[head]["betas"][0], adapting[head]["betas"][0]) == (0.9, 0.5)


@pytest.mark.parametrize("depth", ["frozen", "top", "full"])
def test_mu_acts_after_a_twentieth_of_the_default_recipe(depth):
    recipe = recipe_for(JobConfig(depth=depth), "adversarial")
    method = Utep(Dann(replace(toy.task("utep"), recipe=replace(recipe, probe_stage=0))))
    steps_without = next(at for at, _ in enumerate(train("utep", method, toy.views()), start=1) if method.mu.any())
    assert steps_without == recipe.steps / 20
