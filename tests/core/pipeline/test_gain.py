"""Adapting helps, on made-up features whose target is pushed towards one class."""

from pathlib import Path

import numpy as np
import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.imageset import ImageRecord, ImageSet
from acclimate.core.ensemble.ensemble import Ensemble
from acclimate.core.ensemble.teacher import combine
from acclimate.core.features.views import CachedViews
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline.run import Run
from tests.core.blobs import shifted_blobs
from tests.samples import QUICK, TINY_VIT


def records(labels):
    return ImageSet(tuple(ImageRecord(str(at), f"{at:064}", Path(), label) for at, label in enumerate(labels)))


def accuracies(seed, cache):
    source, labels, target, truth = shifted_blobs([60] * 5, bias=0.9, seed=seed)
    masked = target[:, None] + np.random.default_rng(seed).normal(0, 0.5, (len(target), 4, target.shape[1]))
    clean = torch.tensor(np.concatenate([source, target])).float()
    features = {TINY_VIT: CachedViews(clean, 1, len(source), torch.tensor(masked).float())}
    config = JobConfig(**QUICK | {"steps": 150, "seed": seed})
    run = Run(Job(records(map(str, labels)), records([None] * len(target)), config), cache, lambda _: None)

    ensemble = Ensemble({TINY_VIT: run.embedders[TINY_VIT].described(features[TINY_VIT])}, run.rows.source_labels)
    aside = steps.set_test_images_aside(run, ensemble)
    steps.gather(run, ensemble, [steps.train(run, candidate, features, aside) for candidate in run.candidates])
    accuracy = {name: np.mean(p.argmax(1) == truth) for name, p in ensemble.probabilities.items()}
    return accuracy | {"auto": np.mean(combine(ensemble).probabilities.argmax(1) == truth)}


def test_both_papers_methods_and_auto_beat_source_only(hub, tmp_path):
    """On the mean: on a single shift, UTEP may lock in the unadapted model's mistakes."""
    shifts = [accuracies(seed, tmp_path) for seed in range(3)]
    for name in ("utep", "seebs+", "auto"):
        assert np.mean([shift[name] - shift["source-only"] for shift in shifts]) > 0.05, name
