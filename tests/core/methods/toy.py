"""Three clusters of stored features in each of two domains, and methods built on them."""

from pathlib import Path

import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.ensemble.candidates import build_method, chosen_candidate, fit
from acclimate.core.features.rows import Rows
from acclimate.core.features.views import CachedViews
from acclimate.core.training.task import Batch

SOURCE, TARGET, WIDTH = 30, 24, 16
LABELS = torch.arange(SOURCE + TARGET) % 3
BATCH = Batch(torch.arange(12), LABELS[:12], torch.arange(SOURCE, SOURCE + 12), progress=0.5, epochs_done=0.5)


def rows(given=None):
    images = [ImageRecord(str(row), "", Path(), "abc"[label]) for row, label in enumerate(LABELS)]
    return Rows(images[:SOURCE], images[SOURCE:], list("abc"), given or {})


def views():
    torch.manual_seed(0)
    features = 2 * torch.randn(3, WIDTH)[LABELS] + 0.3 * torch.randn(len(LABELS), WIDTH)
    features[SOURCE:] += 0.5
    masked, perturbed = (features[SOURCE:, None] + torch.randn(TARGET, count, WIDTH) for count in (4, 3))
    return CachedViews(features, 2, SOURCE, masked, perturbed)


def built(name, given=None, **settings):
    config = JobConfig(method=name, **settings)
    return build_method(chosen_candidate(config), config, rows(given), views())


def task(name="dann", given=None, **settings):
    return built(name, given, **settings).task


def fitted(name, on_step=lambda step: None, **settings):
    config = JobConfig(**{"method": name, "steps": 20} | settings)
    return fit(chosen_candidate(config), config, rows(), views(), on_step)


def losses(method, batch=BATCH):
    """With the same dropout masks at every call."""
    return method.adapt(batch, views()).losses


def seen_by(host):
    return host.forward_pass(torch.cat([BATCH.labelled, BATCH.unlabelled]), views())


def gradients(loss, module):
    """Flattened; zero for what `loss` does not reach."""
    found = torch.autograd.grad(loss, list(module.parameters()), retain_graph=True, materialize_grads=True)
    return torch.cat([gradient.flatten() for gradient in found])


def descend(loss, module, rate=0.01):
    found = torch.autograd.grad(loss, list(module.parameters()), materialize_grads=True)
    for parameter, gradient in zip(module.parameters(), found, strict=True):
        parameter.data -= rate * gradient


def logits(*probabilities):
    return torch.tensor(probabilities).log()
