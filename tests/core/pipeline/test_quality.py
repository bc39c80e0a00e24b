"""Jobs with several encoders."""

from dataclasses import replace
from unittest.mock import patch

import onnx
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Epoch
from acclimate.core.contract.quality import DEFAULT_ENCODERS, DefaultEncoder
from acclimate.core.data.imageset import ImageSet
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.learning.assessing import report as report_of
from acclimate.core.learning.draft import learn
from acclimate.core.pipeline import embedding
from tests.core.jobs import accuracy, answers_for, check_against_the_file, exported
from tests.samples import TINY_CONVNET, TINY_SIGLIP, TINY_VIT


@pytest.fixture(scope="module")
def job(quick_job, tiny_stock):
    return lambda **settings: replace(quick_job, config=JobConfig(**{"image_size": 32, "steps": 10} | settings))


def codes(report):
    return {warning.code for warning in report.warnings}


@pytest.fixture(scope="module")
def result(job, adapted):
    with patch.object(embedding, "has_bfloat16", return_value=True):
        return adapted(job())


def test_the_default_draws_on_both_encoders_their_joined_features_and_the_class_names(result):
    report = report_of(result)
    assert report.backbones == [TINY_VIT, TINY_SIGLIP]
    expected = {"utep", "seebs+", f"rebias, {TINY_SIGLIP}", "rebias+, joined features", f"class names, {TINY_SIGLIP}"}
    assert expected < {candidate.name for candidate in report.candidates}
    assert not codes(report) & {"no_second_opinion", "backbone_missing"}
    assert accuracy(result) == 1


def test_a_job_in_bfloat16_exports_either_network_exactly(job, result, tmp_path):
    evidence = result.evidence
    assert {each.exported.backbone for each in evidence.facts.networks} == {TINY_VIT, TINY_SIGLIP}
    for number, network in enumerate(evidence.facts.networks):
        draft = replace(result, head=replace(result.head, network=number, weights=evidence.network(number).prior))
        check_against_the_file(draft, exported(draft, tmp_path), job().target)
        assert report_of(draft).student == network.exported and network.parity.largest_difference < 1e-4


def test_a_named_backbone_alone_trains_and_is_exported_while_the_others_judge(job, adapted):
    report = report_of(adapted(job(backbone=TINY_SIGLIP)))
    assert (report.student.backbone, report.backbones) == (TINY_SIGLIP, [TINY_SIGLIP, TINY_VIT])
    others = [each for each in report.candidates if each.name.endswith((TINY_VIT, "joined features"))]
    assert [each.weight for each in others] == [0] * 4
    assert "no_second_opinion" not in codes(report)


def test_a_named_student_is_trained_through_and_stays_after_answers(job, adapted, tmp_path):
    result = adapted(job(student=TINY_CONVNET, steps=12, batch_size=8))
    report, original = report_of(result), load_encoder(TINY_CONVNET, 32).network.conv1[0].weight
    assert (report.student.backbone, report.config.depth) == (TINY_CONVNET, "full")
    assert TINY_CONVNET not in report.backbones
    taught = learn(result.evidence, result.classes, answers_for(result, range(0, 36, 3)))
    check_against_the_file(taught, file := exported(taught, tmp_path), job().target)
    assert list(original.shape) in [list(w.dims) for w in onnx.load(file).graph.initializer]


def test_thorough_trains_the_backbone_with_both_papers_methods(job, adapted):
    events = []
    report = report_of(adapted(job(quality="thorough", steps=4, batch_size=4), events.append))
    assert {"utep, depth full", "seebs+, depth full"} < {e.candidate for e in events if isinstance(e, Epoch)}
    assert len(report.backbones) == 3


def test_without_some_weights_it_goes_on_and_says_so(job, adapted):
    absent = DefaultEncoder("samples/not-downloaded", 1, 1)
    with patch.dict(DEFAULT_ENCODERS, standard=(absent, DEFAULT_ENCODERS["quick"][0])):
        report = report_of(adapted(job()))
        with pytest.raises(AcclimateError, match="Could not get"):
            adapted(job(backbone=absent.name))
    assert report.backbones == [TINY_VIT]
    assert {"backbone_missing", "no_second_opinion"} <= codes(report)
    assert any(absent.name in warning.message for warning in report.warnings)


def test_folders_are_sites_only_if_the_user_says_so(job, adapted, quick_job, result):
    images = [replace(each, path=f"{'=AB'[n % 3]}/{each.path}") for n, each in enumerate(quick_job.target.images)]
    by_site = replace(job(site_level=1), target=ImageSet(tuple(images)))
    assert report_of(result).sites == []
    report = report_of(result := adapted(by_site))
    assert [(site.name, site.images) for site in report.sites] == [("=", 12), ("A", 12), ("B", 12)]
    assert accuracy(result) == 1
    with pytest.raises(AcclimateError, match="no folders at level 3"):
        adapted(replace(by_site, config=job(site_level=3).config))
