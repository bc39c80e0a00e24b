import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from acclimate.core.contract.methods import HOSTS
from acclimate.core.methods import cada, cdan, mdd, transpar
from acclimate.core.methods.adversarial import domain_cross_entropy
from acclimate.core.training.optimisers import optimiser_for
from tests.core.methods import toy

IS_SOURCE, ONES = torch.tensor([True, True, True, False]), torch.ones(4)


def test_an_undecided_discriminator_costs_ln_2():
    assert domain_cross_entropy(torch.zeros(4), IS_SOURCE, ONES) == approx(math.log(2))


@pytest.mark.parametrize("name", HOSTS)
def test_a_step_lowers_the_domain_loss_through_the_adversary_and_raises_it_through_the_features(name):
    changes = []
    for part in ("adversary", "head.bottleneck"):
        host = toy.built(name).double()
        views = toy.views()
        views.features = views.features.double()

        def loss(host=host, views=views):
            torch.manual_seed(0)
            return host.adapt(toy.BATCH, views).losses["domain"]

        before = loss()
        toy.descend(before, host.get_submodule(part), rate=1e-3)
        changes.append(loss() - before)
    assert changes[0] < 0 < changes[1]


def test_the_papers_reversal_schedule():
    host = toy.built("dann", recipe="utep-paper")
    at = [host.reversal(replace(toy.BATCH, progress=step / host.task.recipe.steps)) for step in (0, 1000)]
    assert at == approx([0, 0.4621], abs=1e-4)


@pytest.mark.parametrize("name", ["cdan", "mdd"])
def test_the_domain_loss_ignores_the_labels_and_spares_the_classifier(name):
    host = toy.built(name)
    loss = toy.losses(host)["domain"]
    assert not toy.gradients(loss, host.head.classifier).any()
    assert toy.gradients(loss, host.head.bottleneck).any()
    assert toy.losses(host, replace(toy.BATCH, labels=toy.BATCH.labels.roll(1)))["domain"] == loss


def test_cdan_reads_the_outer_product():
    assert cdan.outer_product(torch.tensor([[1.0, 2]]), torch.tensor([[0.25, 0.75]])).tolist() == [
        [0.25, 0.5, 0.75, 1.5]
    ]


def test_cdans_random_projections_survive_saving(tmp_path):
    saved = toy.built("cdan", cdan={"randomised": True})
    torch.save(saved.state_dict(), tmp_path / "state")
    loaded = cdan.Cdan(saved.task)
    assert not torch.equal(loaded.r_f, saved.r_f)
    loaded.load_state_dict(torch.load(tmp_path / "state"))
    assert toy.losses(loaded)["domain"] == toy.losses(saved)["domain"]


def test_cdans_entropy_weights_average_one_and_favour_the_confident():
    assert cdan.entropy_weights(torch.tensor([[50.0, 0], [0, 0]])).tolist() == approx([2 / 1.75, 1.5 / 1.75])
    assert toy.losses(toy.built("cdan", cdan={"entropy_weights": True})) != toy.losses(toy.built("cdan"))


def test_mdd_reads_the_auxiliary_probability_of_the_main_class():
    logit = mdd.agreement_logit(toy.logits([0.5, 0.3, 0.2]), torch.tensor([[0.0, 9, 0]]))
    assert logit.sigmoid() == approx(0.3)


def test_mdds_loss_is_5_ln_2_when_undecided_and_finite_when_certain():
    assert mdd.margin_disparity(torch.zeros(4), IS_SOURCE, ONES) == approx(5 * math.log(2), abs=1e-4)
    certain = torch.full((4,), 1e4, requires_grad=True)
    loss = mdd.margin_disparity(certain, IS_SOURCE, ONES)
    loss.backward()
    assert loss.item() == approx(-math.log(1e-6)) and certain.grad.isfinite().all()


@given(st.integers(0, 1000))
def test_cadas_multiplier_lies_between_1_and_2_and_is_1_when_uncertain(seed):
    torch.manual_seed(seed)
    f = torch.randn(32, 8, requires_grad=True)
    v = nn.functional.softplus(f @ torch.randn(8))
    multiplier = cada.certainty_attention(f, v)
    assert ((multiplier >= 1) & (multiplier <= 2)).all() and not multiplier.requires_grad
    assert (multiplier[v >= 1] == 1).all()
    assert (multiplier[v < 1] - 1).sum(1).tolist() == approx((1 - v[v < 1]).tolist(), abs=1e-5)


def test_cadas_attention_leaves_gradients_untouched():
    host = toy.built("cada")
    assert host.attention(toy.seen_by(host).features).max() > 1
    assert all(parameter.grad is None for parameter in host.parameters())


def test_cadas_aleatoric_loss_without_variance_is_the_cross_entropy():
    loss = cada.aleatoric_loss(toy.logits([0.5, 0.5]), torch.zeros(1), torch.tensor([0]))
    assert loss == approx(math.log(2), abs=1e-5)


def test_transpars_share():
    assert transpar.transferable_share(2) == approx(0.5344, abs=1e-4)
    assert 0.25 < toy.fitted("transpar", steps=1).method.rho <= 0.5345


def test_transpar_keeps_its_share_of_a_module_not_of_each_layer():
    module = nn.Sequential(nn.Linear(10, 10), nn.Linear(10, 10))
    for layer, scale in zip(module, (1e6, 1), strict=True):
        layer.weight.data.uniform_(1, 2)
        layer.weight.grad, layer.bias.grad = torch.full((10, 10), float(scale)), torch.ones(10)
    transpar.keep_gradients(module, 0.3)
    assert [layer.weight.grad.count_nonzero() for layer in module] == [60, 0]
    assert all(layer.bias.grad.all() for layer in module)


@pytest.mark.parametrize("host", ["mdd", "dann"])
def test_transpars_masked_weights_only_decay(host):
    method = toy.built("transpar+utep", transpar={"host": host})
    recipe, weight = method.task.recipe, method.head.bottleneck[0].weight
    method.host.rho.fill_(0.25)
    sum(toy.losses(method).values()).backward()
    method.after_backward(toy.views())
    masked, before = weight.grad == 0, weight.detach().clone()
    # Momentum has no effect on a first step, unless it is Nesterov's.
    optimiser = optimiser_for(recipe, method, toy.views())
    for group in optimiser.param_groups:
        group["lr"] = group["full_rate"]
    optimiser.step()
    assert masked.float().mean() == 0.75
    assert torch.allclose(weight[masked], before[masked] * (1 - recipe.rate * recipe.weight_decay), 1e-6, 0)
    assert not torch.allclose(weight[masked], before[masked], 1e-6, 0)
