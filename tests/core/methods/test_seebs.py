import math
from copy import deepcopy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from acclimate.core.methods.committee import committee_vote
from acclimate.core.methods.energy import RunningMoments, Scal, Scon, energy_selection, free_energy
from acclimate.core.methods.seebs import select
from tests.core.methods import toy

A, B = [0.9, 0.05, 0.05], [0.05, 0.9, 0.05]
UNSURE = [0.4, 0.3, 0.3]


def vote_on(*images):
    """Each image is its clean view's probabilities, then its members'."""
    logits = toy.logits(*images).requires_grad_()
    return committee_vote(logits[:, 0], logits[:, 1:]), logits


def test_unanimous_or_confident_images_are_selected():
    vote, _ = vote_on([UNSURE, A, A], [A, B, A], [UNSURE, A, B])
    assert vote.q.tolist() == [True, True, False]


def test_only_the_last_agreeing_member_trains():
    vote, logits = vote_on([A, A, A], [A, A, B], [A, B, B])
    toy.built("pacmac").self_training_loss(vote).backward()
    assert logits.grad.any(2).tolist() == [[False, False, True], [False, True, False], [False, False, False]]


def test_a_confident_image_with_no_agreeing_member_costs_ln_c():
    assert toy.built("pacmac").self_training_loss(vote_on([A, B, B])[0]).item() == approx(math.log(3))


def test_unselected_images_dilute_pacmacs_loss_but_not_seebs():
    alone, joined = vote_on([A, A, A])[0], vote_on([A, A, A], [UNSURE, A, B])[0]
    pacmac, seebs = toy.built("pacmac"), toy.built("seebs")
    assert pacmac.self_training_loss(joined) == pacmac.self_training_loss(alone) / 2
    assert seebs.self_training_loss(joined, joined.q) == seebs.self_training_loss(alone, alone.q)
    assert seebs.self_training_loss(joined, joined.q & False) == 0


@given(st.floats(-50, 50), st.integers(2, 100))
def test_free_energy(shift, classes):
    assert free_energy(torch.zeros(classes) + shift) == approx(-math.log(classes) - shift, abs=1e-4)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 2), st.integers(0, 2)), min_size=1))
def test_the_selection_rules(images):
    q, energies = torch.tensor(images)[:, 0].bool(), torch.tensor(images)[:, 1:].float()
    r, high = select("marginal", q, energies), select("high", q, energies)
    assert r.tolist() == [attention < other for _, attention, other in images]
    assert high.tolist() == [attention > other for _, attention, other in images]
    assert torch.equal(r, energy_selection(energies)) and torch.equal(select("conditional", q, energies), q)
    assert torch.equal(select("joint", q, energies), q & r) and torch.equal(select("joint-high", q, energies), q & high)
    assert not select("none", q, energies).any()


@pytest.mark.parametrize("rule", ["marginal", "high"])
def test_without_q_the_first_member_trains_if_none_agrees(rule):
    method, views, rows = toy.built("seebs", seebs={"selection": rule}), toy.views(), toy.BATCH.unlabelled
    vote, _ = method.examine(rows, -method.head(views.clean(rows)), views)
    lost = (vote.members != vote.label[:, None]).all(1)
    assert lost.any() and torch.equal(vote.logits[lost], method.head(views.masked(rows).committee)[lost, 0])


def test_scal_spares_the_source_and_vanishes_below_its_mean():
    source, target = torch.zeros(2, 3, requires_grad=True), torch.tensor([[-1.0] * 3, [1.0] * 3], requires_grad=True)
    loss = Scal(0.1)(source, target)
    loss.backward()
    assert loss.item() == approx(0.5) and source.grad is None
    assert target.grad.any(1).tolist() == [True, False]


@given(st.integers(0, 1000))
def test_duplicating_a_batch_changes_neither_loss(seed):
    torch.manual_seed(seed)
    source, target = torch.randn(2, 8, 3)
    torch.testing.assert_close(Scal(0.1)(source.repeat(2, 1), target.repeat(2, 1)), Scal(0.1)(source, target))
    torch.testing.assert_close(Scon(3, 0.1, 0.1)(target.repeat(2, 1)), Scon(3, 0.1, 0.1)(target))


def test_the_running_mean_keeps_a_tenth_and_passes_over_one_sample():
    moments = RunningMoments(0.1)
    for batch in ([0.0, 0], [10.0, 10], [99.0]):
        moments.update(torch.tensor(batch))
    assert moments.mean == approx(9)


def test_descending_scons_free_energy_term_standardises_it():
    torch.manual_seed(0)
    scon, logits = Scon(1, 0.1, free_energy_share=1), (8 + 0.5 * torch.randn(64, 1)).requires_grad_()
    for _ in range(600):
        logits.data -= 64 * 0.02 * torch.autograd.grad(scon(logits), logits)[0]
    assert [value.item() for value in torch.std_mean(free_energy(logits))] == approx([1, 0], abs=0.1)


@pytest.mark.parametrize(
    ("name", "options", "terms"),
    [
        ("seebs", {}, set()),
        ("seebs+", {}, {"scal", "scon source", "scon target"}),
        ("seebs+", {"scal": False}, {"scon source", "scon target"}),
        ("seebs+", {"normalisation": "none"}, {"scal"}),
        ("seebs+", {"normalisation": "batch-norm"}, {"scal"}),
    ],
)
def test_each_variants_terms(name, options, terms):
    assert set(toy.losses(toy.built(name, seebs=options))) == {"classification", "self-training", *terms}


def test_the_naive_variant_predicts_with_statistics_of_the_unmasked_target():
    method, views = toy.built("seebs+", seebs={"normalisation": "batch-norm"}), toy.views()
    expected = deepcopy(method.head)
    expected(views.clean(toy.BATCH.unlabelled))
    method.fit_source(toy.BATCH, views)
    assert toy.gradients(toy.losses(method)["self-training"], method.head).any()
    assert torch.equal(method.head.eval()(views.features), expected.eval()(views.features))
    assert method.source_norm.num_batches_tracked == 1
