"""A model with no source learns from names, from a present model, or from answers alone."""

from dataclasses import replace

import onnx
import pytest

from acclimate.core.contract.classes import named_source
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import check_start
from acclimate.core.contract.result import Baseline
from acclimate.core.errors import AcclimateError
from acclimate.core.learning import assessing, questions
from acclimate.core.learning.arrivals import history_of
from acclimate.core.learning.draft import learn
from acclimate.core.report.writing import WRITERS
from tests.core.jobs import accuracy, answers_for, check_against_the_file, exported, truth
from tests.samples import QUICK

NAMES = ["red", "blue", "green"]


@pytest.fixture(scope="module")
def job(varied_job):
    return replace(varied_job, source=named_source(NAMES))


def test_answers_alone_teach_it_and_it_shows_only_measured_figures(adapted, job, tmp_path):
    draft, answers = adapted(job), []
    report = assessing.report(draft)
    assert draft.names == NAMES and not draft.is_calibrated
    assert (report.verdict, report.estimated_accuracy, report.has_source) == ("uncertain", None, False)
    for name, write in WRITERS.items():
        write(draft, tmp_path / name)
    assert "Not known yet" in (tmp_path / "report.html").read_text()

    for _ in range(30):
        answers += answers_for(draft, questions.ask(draft))
        draft = learn(draft.evidence, draft.classes, answers)
    assert accuracy(draft) > 0.8 and assessing.report(draft).estimated_accuracy is None
    draft = learn(draft.evidence, draft.classes, answers + answers_for(draft, draft.queue.rows, "random"))
    report = assessing.report(draft)
    assert report.estimated_accuracy.basis == "labelled" and report.evaluation.source_only_accuracy is None
    check_against_the_file(draft, exported(draft, tmp_path), job.target)


def test_a_backbone_that_reads_text_gives_the_first_opinion(tiny_stock, adapted, job):
    draft = adapted(replace(job, config=JobConfig(image_size=32)))
    [candidate] = draft.evidence.facts.report.candidates
    assert candidate.name.startswith("class names") and candidate.weight == 1 and candidate.agreement > 0.8


def test_it_learns_a_present_models_labels_only_if_the_user_chooses(adapted, job, tmp_path):
    labels = {each.sha256: truth(each.path) for each in job.target.images}
    (file := tmp_path / "baseline.json").write_text(Baseline(name="old", labels=labels).model_dump_json())
    assert accuracy(adapted(replace(job, baseline=file))) < 0.6
    learning = replace(job, config=JobConfig(**QUICK, learn_from_baseline=True))
    first = adapted(replace(learning, baseline=file))
    assert accuracy(first) > 0.85 and assessing.report(first).estimated_accuracy is None
    assert accuracy(adapted(replace(learning, history=history_of(first.evidence, ())))) > 0.85


def test_another_tools_model_teaches_but_is_not_scored_on_a_guessed_scaling(adapted, job, tmp_path):
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        colours (float[N, 3, 8, 8] pixels) => (float[N, 3] scores) { scores = ReduceMean <axes = [2, 3], keepdims = 0> (pixels) }
    """)  # noqa: E501
    onnx.save(model, file := tmp_path / "old.onnx")
    job = replace(job, source=named_source(["red", "green", "blue"]), baseline=file)
    with pytest.raises(AcclimateError, match="cannot be compared with"):
        adapted(job)
    job = replace(job, config=JobConfig(**QUICK, learn_from_baseline=True))
    draft = adapted(job)
    measured = learn(draft.evidence, draft.classes, answers_for(draft, draft.queue.rows, "random"))
    assert accuracy(draft) > 0.85 and assessing.measurement(measured).baseline is None
    with pytest.raises(AcclimateError, match="has 3 classes"):
        adapted(replace(job, source=named_source(["red", "green"])))


@pytest.mark.parametrize(
    ("names", "code"), [(["a"], "too_few_classes"), (["a", " ", ""], "too_few_classes"), (["a", "A "], "class_exists")]
)
def test_the_names_must_be_of_two_different_classes(names, code):
    with pytest.raises(AcclimateError) as caught:
        named_source(names)
    assert caught.value.code == code


@pytest.mark.parametrize(
    ("settings", "code"),
    [
        ({"method": "utep"}, "needs_source"),
        ({"depth": "top"}, "needs_source"),
        ({"learn_from_baseline": True}, "needs_baseline"),
    ],
)
def test_settings_that_need_more_are_refused(settings, code):
    with pytest.raises(AcclimateError) as caught:
        check_start(JobConfig(**settings), has_source=False, has_baseline=False)
    assert caught.value.code == code
