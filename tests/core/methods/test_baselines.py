import math

import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from acclimate.core.methods import sentry, ups
from acclimate.core.methods.mcc import class_confusion
from acclimate.core.training.method import entropy
from tests.core.methods import toy

A, B = [0.8, 0.1, 0.1], [0.1, 0.8, 0.1]


def test_ups_rejects_a_confident_but_unstable_prediction():
    positive, _ = ups.stable_labels(toy.logits([A, [0.99, 0.005, 0.005]], [A, [0.7, 0.15, 0.15]]))
    assert positive.tolist() == [[True, False, False], [False, False, False]]


def test_ups_gives_negative_labels_only_to_images_without_a_positive_one():
    _, negative = ups.stable_labels(toy.logits([[0.6, 0.4, 1e-4], [0.9, 0.1, 1e-4]]).expand(2, -1, -1))
    assert negative.tolist() == [[False, False, True], [False, False, False]]


@given(st.integers(0, 1000))
def test_ups_never_makes_the_top_class_negative(seed):
    torch.manual_seed(seed)
    logits = 0.1 * torch.randn(8, 50)  # so many classes that even the top one is unlikely
    _, negative = ups.stable_labels(logits.expand(3, -1, -1))
    assert torch.equal(negative, logits < logits.amax(1, keepdim=True))


def test_ups_averages_over_each_images_negatives():
    negative = torch.tensor([[False, True, True], [False, False, False]])
    assert ups.negative_cross_entropy(toy.logits(A, A), negative) == approx(-math.log(0.9))
    assert ups.negative_cross_entropy(toy.logits(A, A), negative & False) == 0


def test_ups_relabels_the_target_as_it_learns():
    positive = toy.fitted("dann+ups", steps=60).method.positive
    assert not positive[: toy.SOURCE].any() and positive.any()
    assert torch.equal(positive.nonzero()[:, 1], toy.LABELS[positive.any(1)])


def test_two_of_sentrys_three_votes_suffice():
    committee = toy.logits([A, [0.7, 0.2, 0.1], B], [B, [0.2, 0.7, 0.1], A])
    consistent, logits = sentry.majority_vote(toy.logits(A, A), committee)
    assert consistent.tolist() == [True, False] and torch.equal(logits, committee[:, 1])


def test_a_sentry_step_raises_the_entropy_of_inconsistent_images_only():
    logits = toy.logits(A, A).requires_grad_()
    sentry.selective_entropy(logits, torch.tensor([True, False])).backward()
    assert (entropy(logits - logits.grad) > entropy(logits)).tolist() == [False, True]


def test_sentry_favours_classes_that_were_rare_lately():
    recent = torch.tensor([0, 0, 0, 1, 2])
    assert sentry.diversity_loss(toy.logits(B), recent) < sentry.diversity_loss(toy.logits(A), recent)


def test_sentry_balances_both_domains_even_in_a_papers_recipe():
    method = toy.built("sentry", recipe="seebs-paper")
    method.labels[-1] = 1
    weights = method.unlabelled_weights()
    assert method.task.recipe.balanced and weights[-1] == approx(weights[:-1].sum())


@given(st.integers(2, 40))
def test_class_confusion(classes):
    assert class_confusion(torch.zeros(5, classes)) == approx(1 - 1 / classes)
    assert class_confusion(1000 * torch.eye(classes)) == approx(0, abs=1e-6)
