"""A target that is larger than a job's sample, with every threshold forced down."""

from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Progress
from acclimate.core.contract.result import BASELINE, Baseline
from acclimate.core.data.imageset import ImageSet
from acclimate.core.features import sample
from acclimate.core.features.cache import FeatureCache
from acclimate.core.inference.model import Model
from acclimate.core.learning import assessing, neighbours, predictions
from acclimate.core.learning.draft import learn
from acclimate.core.learning.evidence import ABSENT
from acclimate.core.learning.questions import ask
from acclimate.core.pipeline import embedding, rest
from tests.core.jobs import answers_for, check_against_the_file, exported, truth
from tests.samples import QUICK

SAMPLE = 15


@pytest.fixture(scope="module", autouse=True)
def thresholds():
    with (
        patch.object(sample, "SAMPLE", SAMPLE),
        patch.object(rest, "CHUNK", 4),
        patch.object(neighbours, "EXACT_UP_TO", 0),
        patch.object(embedding, "has_bfloat16", return_value=True),
    ):
        yield


@pytest.fixture(scope="module")
def job(quick_job, tiny_stock, tmp_path_factory):
    images, baseline = quick_job.target.images, tmp_path_factory.mktemp("baseline") / "baseline.json"
    baseline.write_text(Baseline(name="old", labels={image.sha256: "red" for image in images}).model_dump_json())
    return replace(quick_job, config=JobConfig(image_size=32, steps=40), baseline=baseline)


@pytest.fixture(scope="module")
def asked():
    """The views in which each image was asked for."""
    return {}


@pytest.fixture(scope="module")
def draft(adapted, job, asked):
    events, fill = [], FeatureCache.fill

    def noting(cache, images, views):
        for image in images:
            asked.setdefault(image.sha256, set()).update((cache.key, view) for view in views)
        return fill(cache, images, views)

    with patch.object(FeatureCache, "fill", noting):
        draft = adapted(job, events.append)
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert (fractions, fractions[-1]) == (sorted(fractions), pytest.approx(1))
    return draft


def outside(draft):
    return np.flatnonzero(draft.evidence.places == ABSENT).tolist()


def test_every_image_has_its_own_evidence_and_counts_in_the_report(draft, job, tmp_path):
    evidence, report = draft.evidence, assessing.report(draft)
    assert evidence.paths.to_pylist() == sorted(image.path for image in job.target.images)
    assert 8 < len(outside(draft)) <= 36 - SAMPLE
    for row in range(36):
        found = predictions.explain(draft, row)
        assert found.prediction.label == found.votes["source-only"] == truth(found.prediction.path)
        assert found.source_neighbours[0].label == found.prediction.label
        assert found.votes[BASELINE] == "red" and found.target_neighbours
        assert (found.prediction.signals["u"] is None) == (row in outside(draft))
    assert [(each.predicted_images, each.source_only_images) for each in report.classes] == [(12, 12)] * 3
    [message] = (each.message for each in report.warnings if each.code == "sampled")
    assert f"{len(evidence.sample)} of the target's 36" in message
    check_against_the_file(draft, file := exported(draft, tmp_path), job.target)
    assert Model(file).target_counts == [12] * 3


def test_a_table_that_scores_measures_the_present_model_too(draft):
    scored = draft.revisited(answers_for(draft, range(36), "scoring"))
    report, rows = assessing.report(scored), assessing.Tested.of(scored).rows
    assert report.evaluation.images == len(set(draft.evidence.groups))
    assert report.baseline.accuracy == np.mean(rows >= 24) and report.baseline.verdict == "improved"


def test_views_that_only_train_are_not_embedded_outside_the_sample(draft, asked):
    first, last = (asked[draft.evidence.sha256(row)] for row in (draft.evidence.sample[0], outside(draft)[0]))
    assert {view for _, view in last} <= {"clean", "rough"} and "masked" in {view for _, view in first}
    assert len(last) <= 2


def test_answers_outside_the_sample_teach_and_no_twin_of_a_test_image_is_asked(draft, job, tmp_path):
    evidence, (first, *_, last) = draft.evidence, outside(draft)
    answers = answers_for(draft, [first], label=lambda _: "red") + answers_for(draft, [last], label=lambda _: None)
    taught = learn(evidence, draft.classes, answers)
    assert taught.scores([first])[0, 2] > draft.scores([first])[0, 2]
    assert (taught.labels.labels[first], taught.labels.unknown[last]) == (2, True)
    check_against_the_file(taught, exported(taught, tmp_path), job.target)
    assert not np.isin(evidence.groups[ask(draft, 36)], evidence.groups[evidence.tests]).any()


def test_a_backbone_that_trained_labels_the_rest_and_sites_count_all_their_images(adapted, quick_job, rows, tmp_path):
    images = [replace(each, path=f"{'B' if each in rows.target[-3:] else 'A'}/{each.path}") for each in rows.target]
    copies = [replace(each, path=f"A/{truth(each.path)}/copy {at}.png") for at, each in enumerate(rows.target[-9:-3])]
    config = JobConfig(**QUICK | {"method": "utep", "depth": "full", "steps": 6, "batch_size": 8, "site_level": 1})
    target, labels = ImageSet((*images, *copies)), {each.path: truth(each.path) for each in copies}
    draft = adapted(replace(quick_job, target=target, config=config, target_labels=labels))
    evidence = draft.evidence
    assert [(site.name, site.images) for site in assessing.report(draft).sites] == [("A", 39), ("B", 3)]
    check_against_the_file(draft, exported(draft, tmp_path), target)
    assert max(outside(draft)) < 39, "a small site is in the sample"
    both = np.concatenate(list(evidence.rows([each.sha256 for each in copies]).values()))
    assert evidence.is_trained[both].any() and (evidence.is_trained != evidence.is_test)[both].all()
    assert not any(each.selected for each in predictions.predictions_at(draft, outside(draft)))
