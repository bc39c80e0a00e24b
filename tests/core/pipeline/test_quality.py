"""Jobs with several encoders."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch
from acclimate.core.contract.quality import STOCK, Stock
from acclimate.core.contract.result import read_predictions, read_report
from acclimate.core.data.imageset import ImageSet
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.pipeline import embedding
from acclimate.core.pipeline.job import run_job
from tests.samples import TINY_CONVNET, TINY_SIGLIP, TINY_VIT


@pytest.fixture(scope="module")
def job(quick_job, tiny_stock):
    return lambda **settings: replace(quick_job, config=JobConfig(**{"image_size": 32, "steps": 40} | settings))


@pytest.fixture(scope="module")
def run(tmp_path_factory, feature_cache):
    def run(job, listener=lambda _: None):
        out = tmp_path_factory.mktemp("result")
        run_job(job, out, feature_cache, listener)
        return out

    return run


def accuracy(result):
    return np.mean([p.label == p.path.split("/")[-2] for p in read_predictions(result)])


def codes(report):
    return {warning.code for warning in report.warnings}


def test_the_default_draws_on_both_encoders_their_joined_features_and_the_class_names(job, run):
    report = read_report(result := run(job()))
    assert report.backbones == [TINY_VIT, TINY_SIGLIP]
    expected = {"utep", "seebs+", f"rebias, {TINY_SIGLIP}", "rebias+, joined features", f"class names, {TINY_SIGLIP}"}
    assert expected < {candidate.name for candidate in report.candidates}
    assert not codes(report) & {"no_second_opinion", "backbone_missing"}
    assert accuracy(result) == 1


def test_a_job_in_bfloat16_exports_an_exact_student_and_its_child_needs_no_image(job, run):
    with patch.object(embedding, "has_bfloat16", return_value=True):
        parent = run(job())
        assert read_report(parent).parity.largest_difference < 1e-4
        with patch.object(embedding.FeatureCache, "fill", side_effect=AssertionError):
            child = run(replace(job(), kind="settle", parent=parent, answers={"red/0.png": "red"}))
    assert read_report(child).student == read_report(parent).student


def test_a_named_backbone_alone_trains_and_is_exported_while_the_others_judge(job, run):
    report = read_report(run(job(backbone=TINY_SIGLIP)))
    assert (report.student.backbone, report.backbones) == (TINY_SIGLIP, [TINY_SIGLIP, TINY_VIT])
    others = [each for each in report.candidates if each.name.endswith((TINY_VIT, "joined features"))]
    assert [each.weight for each in others] == [0] * 4
    assert "no_second_opinion" not in codes(report)


def test_a_named_student_is_trained_through(job, run):
    result = run(job(student=TINY_CONVNET, steps=12, batch_size=8))
    report, original = read_report(result), load_encoder(TINY_CONVNET, 32).network.conv1[0].weight
    assert (report.student.backbone, report.config.depth) == (TINY_CONVNET, "full")
    assert TINY_CONVNET not in report.backbones
    assert list(original.shape) in [list(w.dims) for w in onnx.load(result / "model.onnx").graph.initializer]


def test_thorough_trains_the_backbone_with_both_papers_methods(job, run):
    events = []
    report = read_report(run(job(quality="thorough", steps=4, batch_size=4), events.append))
    assert {"utep, depth full", "seebs+, depth full"} < {e.candidate for e in events if isinstance(e, Epoch)}
    assert len(report.backbones) == 3


def test_without_some_weights_it_goes_on_and_says_so(job, run):
    absent = Stock("samples/not-downloaded", 1, 1)
    with patch.dict(STOCK, standard=(absent, STOCK["quick"][0])):
        report = read_report(run(job()))
        with pytest.raises(AcclimateError, match="Could not get"):
            run(job(backbone=absent.name))
    assert report.backbones == [TINY_VIT]
    assert {"backbone_missing", "no_second_opinion"} <= codes(report)
    assert absent.name in report.warnings[-1].message


def test_folders_are_sites_only_if_the_user_says_so(job, run, quick_job):
    images = [replace(each, path=f"{'=AB'[n % 3]}/{each.path}") for n, each in enumerate(quick_job.target.images)]
    plain, by_site = (replace(job(site_level=level), target=ImageSet(tuple(images))) for level in (None, 1))
    assert read_report(run(plain)).sites == []
    report = read_report(result := run(by_site))
    assert [(site.name, site.images) for site in report.sites] == [("=", 12), ("A", 12), ("B", 12)]
    assert accuracy(result) == 1
    with pytest.raises(AcclimateError, match="no folders at level 3"):
        run(replace(by_site, config=job(site_level=3).config))
