"""A target that is larger than a job's sample, with every threshold forced down."""

import csv
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Progress
from acclimate.core.contract.result import BASELINE, Baseline, read_predictions, read_report
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.data.imageset import ImageSet
from acclimate.core.features import neighbours, sample
from acclimate.core.features.cache import FeatureCache
from acclimate.core.inference.model import Model
from acclimate.core.pipeline import embedding, rest
from acclimate.core.pipeline.job import run_job
from tests.samples import QUICK

SAMPLE = 15


@pytest.fixture(scope="module", autouse=True)
def thresholds():
    with (
        patch.object(sample, "SAMPLE", SAMPLE),
        patch.object(rest, "CHUNK", 10),  # which leaves a last chunk of one image
        patch.object(neighbours, "EXACT_UP_TO", 0),
        patch.object(embedding, "has_bfloat16", return_value=True),
    ):
        yield


@pytest.fixture(scope="module")
def job(quick_job, tiny_stock, tmp_path_factory):
    images, baseline = quick_job.target.images, tmp_path_factory.mktemp("baseline") / "baseline.json"
    baseline.write_text(Baseline(name="old", labels={image.sha256: "red" for image in images}).model_dump_json())
    truth = {image.path: image.path.split("/")[0] for image in images}
    return replace(quick_job, config=JobConfig(image_size=32, steps=40), eval_labels=truth, baseline=baseline)


@pytest.fixture(scope="module")
def outside(rows):
    return rows.target[SAMPLE:]


@pytest.fixture(scope="module")
def run(tmp_path_factory, feature_cache):
    def run(job):
        """Its folder, and the views in which each image was asked for."""
        out, asked, events, fill = tmp_path_factory.mktemp("result"), {}, [], FeatureCache.fill

        def noting(cache, images, views):
            for image in images:
                asked.setdefault(image.sha256, set()).update((cache.key, view) for view in views)
            return fill(cache, images, views)

        with patch.object(FeatureCache, "fill", noting):
            run_job(job, out, feature_cache, events.append)
        fractions = [event.fraction for event in events if isinstance(event, Progress)]
        assert (fractions, fractions[-1]) == (sorted(fractions), pytest.approx(1))
        return out, asked

    return run


@pytest.fixture(scope="module")
def parent(run, job):
    return run(job)


def check_against_the_file(result, images):
    model, shown = Model(result / "model.onnx"), {p.path: p for p in read_predictions(result)}
    [pixels] = pixel_batches([image.file for image in images], model.size, len(images), model.decoding)
    scores, shown = model.run(pixels), [shown[image.path] for image in images]
    assert [p.label for p in shown] == [model.classes[label] for label in scores["probabilities"].argmax(1)]
    np.testing.assert_allclose([p.confidence for p in shown], scores["probabilities"].max(1), atol=1e-3)
    np.testing.assert_allclose([p.reliability for p in shown], scores["reliability"], atol=1e-3)


def test_images_outside_the_sample_get_what_the_file_gives_them(parent, outside):
    check_against_the_file(parent[0], outside)


def test_every_image_has_its_own_evidence_and_counts_in_the_report(parent, job):
    result, images = parent[0], job.source.images + job.target.images
    predictions, report = list(read_predictions(result)), read_report(result)
    colours = {image.sha256: image.path.split("/")[0] for image in images}
    assert [p.path for p in predictions] == sorted(job.eval_labels)
    for p in predictions:
        assert p.label == p.evidence.votes["source-only"] == colours[p.sha256]
        assert colours[p.evidence.source_neighbours[0]] == p.label
        assert p.evidence.votes[BASELINE] == "red" and p.evidence.target_neighbours
    with (result / "predictions.csv").open() as table:
        assert [bool(row["u"]) for row in csv.DictReader(table)] == [bool(p.signals) for p in predictions]
    assert sum(bool(p.signals) for p in predictions) == SAMPLE
    assert [(each.predicted_images, each.source_only_images) for each in report.classes] == [(12, 12)] * 3
    assert (report.evaluation.images, report.baseline.accuracy) == (36, pytest.approx(1 / 3))
    assert "15 of the target's 36" in next(each.message for each in report.warnings if each.code == "sampled")
    assert Model(result / "model.onnx").target_counts == [12] * 3


def test_views_that_only_train_are_not_embedded_outside_the_sample(parent, rows):
    first, last = (parent[1][rows.target[at].sha256] for at in (0, -1))
    assert {view for _, view in last} <= {"clean", "rough"} < {view for _, view in first}
    assert len(last) <= 2


def test_a_child_and_its_own_learn_from_answers_outside_the_sample(run, job, parent, outside):
    first, second, *others = outside
    answers = {first.path: "blue" if first.path.startswith("red") else "red"}
    child, _ = run(replace(job, kind="settle", parent=parent[0], answers=answers))
    last, asked = run(replace(job, kind="settle", parent=child, answers=answers | {second.path: None}))
    shown, before = ({p.path: p for p in read_predictions(result)} for result in (last, parent[0]))
    assert shown[first.path].reliability == (shown[first.path].label == answers[first.path])
    assert (shown[first.path].answered, shown[second.path].unknown) == (True, True)
    assert all(p.evidence.votes == before[path].evidence.votes for path, p in shown.items())
    [needed] = asked[others[0].sha256]
    assert needed in parent[1][others[0].sha256]
    check_against_the_file(last, others)


def test_a_backbone_that_trained_labels_the_rest_and_sites_count_all_their_images(run, quick_job, rows):
    last = rows.target[-1]
    images = [replace(each, path=f"{'B' if each in rows.target[-3:] else 'A'}/{each.path}") for each in rows.target]
    copy = replace(rows.target[-5], path="A/copy.png")
    config = JobConfig(**QUICK | {"method": "utep", "depth": "full", "steps": 6, "batch_size": 8, "site_level": 1})
    labels = {copy.path: rows.target[-5].path.split("/")[0]}
    result, _ = run(replace(quick_job, target=ImageSet((*images, copy)), config=config, target_labels=labels))
    assert [(site.name, site.images) for site in read_report(result).sites] == [("A", 34), ("B", 3)]
    check_against_the_file(result, images[SAMPLE:-3])
    shown = {p.path: p for p in read_predictions(result)}
    assert shown[f"B/{last.path}"].signals, "a small site is in the sample"
    assert shown[images[-5].path].answered, "a copy of a labelled image may not score the model"
    assert not any(shown[image.path].selected for image in images[SAMPLE:-3])
