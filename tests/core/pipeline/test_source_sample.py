"""A job reads only as much of a large source as still helps."""

from dataclasses import replace

import numpy as np
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Progress
from acclimate.core.ensemble.saturation import still_helps
from acclimate.core.features.cache import FeatureCache
from acclimate.core.features.embeddings import Embeddings
from acclimate.core.features.rows import Rows
from acclimate.core.learning.assessing import report
from acclimate.core.pipeline import job as steps
from acclimate.core.pipeline import run
from benchmarks import made_up
from benchmarks.training import views_of
from tests.core.jobs import accuracy
from tests.samples import QUICK


@pytest.mark.parametrize(("noise", "helps"), [(0.5, False), (5, True)])
def test_more_of_the_source_helps_while_its_classes_are_hard_to_learn(noise, helps):
    source, target = made_up.images(200, 10, "source"), made_up.images(300, 10, "target")
    rows, random = Rows(list(source.images), list(target.images), source.classes, {}), np.random.default_rng(0)
    labels = np.r_[rows.source_labels, np.arange(300) % 10]
    features = random.normal(size=(10, 64))[labels] + noise * random.normal(size=(500, 64))
    assert still_helps(rows, Embeddings(features.astype(np.float32))) == helps


@pytest.mark.parametrize(
    ("helps_until", "settings", "read"),
    [(0, {}, 12), (13, {}, 24), (99, {}, 42), (0, {"whole_source": True}, 42), (0, {"method": "mcc"}, 42)],
)
def test_the_sample_doubles_while_it_helps_and_the_report_says_so(
    quick_job, adapted, monkeypatch, helps_until, settings, read
):
    asked, fill, events = set(), FeatureCache.fill, []
    monkeypatch.setattr(run, "first_source_sample", lambda _: 12)
    monkeypatch.setattr(steps, "still_helps", lambda rows, _: len(rows.source) < helps_until)
    monkeypatch.setattr(FeatureCache, "fill", lambda *given: asked.update(given[1]) or fill(*given))
    draft = adapted(replace(quick_job, config=JobConfig(**QUICK | settings)), events.append)
    labels = [image.label for image in asked & set(quick_job.source.images)]
    assert np.unique(labels, return_counts=True)[1].tolist() == [read // 3] * 3
    notes = [each.message for each in report(draft).warnings if each.code == "source_sampled"]
    assert [f"{read} of the source's 42" in each for each in notes] == [True] * (read < 42)
    assert [each.source_images for each in report(draft).classes] == [14] * 3 and accuracy(draft) > 0.9
    fractions = [each.fraction for each in events if isinstance(each, Progress)]
    assert fractions == sorted(fractions) and fractions[-1] == 1


def test_a_benchmark_of_one_method_has_the_whole_source(quick_job, feature_cache, monkeypatch):
    monkeypatch.setattr(run, "first_source_sample", lambda _: 12)
    views = views_of(replace(quick_job, config=JobConfig(**QUICK)), feature_cache)
    assert len(views.features) == len(quick_job.source.images) + len(quick_job.target.images)
