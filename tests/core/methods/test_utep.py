from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from torch import nn

from acclimate.core.contract.methods import HOSTS
from acclimate.core.methods import utep
from tests.core.methods import toy

SWITCHES = ("siw", "tiw", "sbl", "tbl", "pce", "nce")
G, S = toy.logits([0.8, 0.15, 0.05]), torch.tensor([0.5])


def uncertain(name="utep", **options):
    """A method in the middle of training: μ is filled in, and some predictions are confident."""
    method = toy.built(name, utep=options)
    method.mu.uniform_()
    for parameter in method.head.classifier.parameters():
        parameter.data *= 10
    return method


@pytest.mark.parametrize("name", HOSTS)
def test_with_every_switch_off_it_is_its_host(name):
    method = uncertain(f"{name}+utep", **dict.fromkeys(SWITCHES, False))
    wrapped, alone = toy.losses(method), toy.losses(method.host)
    assert wrapped == alone
    assert torch.equal(*(toy.gradients(sum(losses.values()), method) for losses in (wrapped, alone)))


@pytest.mark.parametrize(
    ("option", "value", "changed"),
    [
        ("siw", False, {"domain"}),
        ("tiw", False, {"domain"}),
        ("sbl", False, {"bias"}),
        ("tbl", False, {"bias"}),
        ("pce", False, {"positive"}),
        ("nce", False, {"negative"}),
        ("bias_weight", 1, {"bias"}),
        ("negative_weight", 2, {"negative"}),
        ("pseudo_label_weight", 2, {"positive", "negative"}),
        ("positive_threshold", 0.99, {"positive"}),
        ("negative_threshold", 0.01, {"negative"}),
        ("s_position", "code", {"positive", "negative"}),
        ("pseudo_label_rows", "code", {"positive", "negative"}),
        ("pseudo_label_mean", "paper", {"positive", "negative"}),
        ("bias_reduction", "paper", {"bias"}),
        ("variance_divisor", "code", {"bias"}),
        ("domain_loss", "paper", {"domain"}),
    ],
)
def test_an_option_changes_its_own_terms_only(option, value, changed):
    default, other = toy.losses(uncertain()), toy.losses(uncertain(**{option: value}))
    assert {name for name, loss in default.items() if other.get(name) != loss} == changed


def test_mu():
    assert utep.transferability_weight(torch.tensor([0.01, 0.02, 0.04])).tolist() == approx([0, 0.25, 0.75])
    assert not utep.transferability_weight(torch.zeros(3)).any()


@pytest.mark.parametrize(("form", "zeros"), [("code", 2), ("paper", 1)])
def test_mu_is_scaled_over_each_domain_or_over_both(form, zeros):
    assert (toy.fitted("utep", steps=1, utep={"mu_range": form}).method.mu == 0).sum() == zeros


def test_the_pseudo_label_losses():
    positive, negative = toy.built("utep").pseudo_labels(G)
    assert utep.pseudo_label_loss(utep.positive_terms(G, S), positive) == approx(0.0893, abs=1e-4)
    assert utep.pseudo_label_loss(utep.positive_terms(G, S, "code"), positive) == approx(0.3665, abs=1e-4)
    assert utep.pseudo_label_loss(utep.negative_terms(G, S), negative) == approx(0.0467, abs=1e-4)
    assert utep.pseudo_label_loss(utep.negative_terms(G, S), negative, "paper") == approx(0.0934, abs=1e-4)


@given(st.sampled_from(["paper", "code"]), st.sampled_from([0.0, 1.0]), st.floats(0, 1e4), st.booleans())
def test_extreme_predictions_and_empty_selections_stay_finite(form, s, margin, chosen):
    logits = torch.tensor([[margin, 0, -margin]], requires_grad=True)
    for terms in (utep.positive_terms, utep.negative_terms):
        loss = utep.pseudo_label_loss(terms(logits, torch.tensor([s]), form), torch.full((1, 3), chosen))
        assert loss.isfinite() and torch.autograd.grad(loss, logits)[0].isfinite().all()
        assert chosen or loss == 0


def test_the_bias_loss():
    u, source = torch.tensor([0.1, 0.1, 0.2]), torch.tensor([True, True, False])
    assert utep.bias_loss(u, [source, ~source]) == approx(0.025)
    assert utep.bias_loss(u, [source]) == approx(0.005)
    assert utep.bias_loss(u, [source, ~source], "paper") == approx(0.06)


def test_the_features_lower_the_bias_loss_and_its_passes_leave_batch_norm_alone():
    method = toy.built("utep")

    def bias():
        seen = toy.seen_by(method.host)
        buffers = deepcopy(list(method.head.buffers()))
        loss = method.bias_losses(toy.BATCH, seen)["bias"]
        assert buffers and all(map(torch.equal, buffers, method.head.buffers()))
        return loss

    before = bias()
    toy.descend(before.log(), method.head.bottleneck)
    assert bias() < before


@pytest.mark.parametrize("name", HOSTS)
def test_rebuilding_the_table_changes_nothing_else(name):
    method = toy.built(f"{name}+utep")
    state = deepcopy(method.host.state_dict())
    method.after_epoch(toy.views())
    assert (method.u > 0).all() and method.mu.max() < 1
    assert all(module.training for module in method.modules())
    assert all(torch.equal(state[key], value) for key, value in method.host.state_dict().items())


def test_the_first_epoch_has_no_bias_loss():
    steps = []
    toy.fitted("utep", steps.append, steps=2)
    assert [step.epoch.losses["bias"] > 0 for step in steps] == [False, True]


def test_an_adversary_without_dropout_is_refused():
    host = toy.built("dann")
    host.adversary = nn.Linear(256, 1)
    with pytest.raises(ValueError, match="no dropout"):
        utep.Utep(host)
