import csv
import json
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from acclimate.core.contract.goals import Goal
from acclimate.core.contract.job import Epoch, Progress
from acclimate.core.contract.result import RESULT_FILES, read_report
from acclimate.core.data.imageset import ImageSet
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.export.parity import check_parity
from acclimate.core.learning import assessing, predictions, questions
from acclimate.core.learning.draft import learn
from acclimate.core.measuring.sampling import uniform_draws
from acclimate.core.report.writing import WRITERS
from tests.core.jobs import answers_for, check_against_the_file, exported, truth
from tests.samples import COLOURS, TINY_VIT, write_domain


def configured(job, **settings):
    return replace(job, config=job.config.model_copy(update=settings))


def written(draft, folder):
    for name in RESULT_FILES:
        WRITERS[name](draft, folder / name)
    return folder


@pytest.fixture(scope="module")
def run(adapted):
    """It renders no plot, which would be half of its time."""
    return patch("matplotlib.figure.Figure.savefig", lambda *_, **__: None)(adapted)


@pytest.fixture(scope="module")
def events():
    return []


@pytest.fixture(scope="module")
def draft(adapted, quick_job, events):
    return adapted(quick_job, events.append)


@pytest.fixture(scope="module")
def result(draft, tmp_path_factory):
    return written(draft, tmp_path_factory.mktemp("result"))


def test_the_default_job_labels_the_target_and_reports_the_contract(result):
    with (result / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["path", "label", "confidence", "reliability", "selected", "unknown"]
    assert {"u", "mu", "s", "positive_labels", "negative_labels", "q", "r", "free_energy_attention"} < set(rows[0])
    assert [row["label"] for row in rows] == [truth(row["path"]) for row in rows]
    report = json.loads((result / "report.json").read_text(encoding="utf-8"))
    assert (report["format_version"], report["method"], report["parity"]["images"]) == (1, "auto", 12)
    assert {"source-only", "utep", "seebs+"} < {candidate["name"] for candidate in report["candidates"]}
    assert sum(candidate["weight"] for candidate in report["candidates"]) == pytest.approx(1)
    assert report["estimated_accuracy"]["basis"] == "label-free"
    assert report["verdict"] == "uncertain"
    assert "too_few_images" in [warning["code"] for warning in report["warnings"]]
    assert sum(report["diagnostics"]["uncertainty"]["target"]) == len(rows)
    assert [len(kept) for kept in report["diagnostics"]["kept_patches"]["views"].values()] == [4] * 4


def test_progress_rises_to_one_and_every_candidate_tells_its_epochs(result, events):
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)
    last = {event.candidate: event for event in events if isinstance(event, Epoch)}
    assert set(last) == {"source-only", "utep", "mcc", "seebs+"}
    assert set(last["seebs+"].shares) == {"selected", "q", "r"}
    assert "bias" in last["utep"].losses


def test_plain_onnxruntime_on_the_original_files_gives_the_predictions(draft, result, target_folder):
    session = onnxruntime.InferenceSession(result / "model.onnx", providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for prediction in predictions.predictions_at(draft, range(36)):
        probabilities, *_ = session.run(None, {"image": np.asarray(Image.open(target_folder / prediction.path))[None]})
        assert classes[probabilities.argmax()] == prediction.label
        assert probabilities.max() == pytest.approx(prediction.confidence, abs=0.005)


def test_novelty_tells_a_strange_image_from_a_new_one_of_the_same_kind(result, tmp_path):
    session = onnxruntime.InferenceSession(result / "model.onnx", providers=["CPUExecutionProvider"])
    later = [np.asarray(Image.open(file)) for file in write_domain(tmp_path, 5, seed=9, haze=25).rglob("*.png")]
    yellow = np.full((32, 32, 3), (255, 255, 0), dtype=np.uint8)
    outputs = [session.run(["novelty", "unknown"], {"image": image[None]}) for image in [*later, yellow]]
    novelty, unknown = np.array(outputs)[..., 0].T
    assert 0 <= np.median(novelty[:-1]) < 0.5 < novelty[-1] <= 1
    assert (np.median(unknown[:-1]), unknown[-1]) == (0, 1)


def test_the_model_holds_its_provenance_and_no_local_path(result, tmp_path):
    model = onnx.load(result / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    provenance = json.loads({entry.key: entry.value for entry in model.metadata_props}["provenance"])
    assert (provenance["config"]["backbone"], provenance["target"]["images"]) == (TINY_VIT, 36)
    assert b".py" not in (result / "model.onnx").read_bytes().replace(b"pkg.torch", b"")


def test_a_file_that_disagrees_with_the_trained_model_is_refused(result, quick_job):
    with pytest.raises(AcclimateError, match="differ from the model's own"):
        check_parity(result / "model.onnx", quick_job.target.images[:2], np.full((2, 3), 1 / 3))


def test_names_and_evaluation_labels_change_nothing_and_a_seed_repeats(run, draft, result, quick_job, tmp_path):
    names = np.random.default_rng(0).permutation(list(COLOURS) * 12)
    renamed = [
        replace(image, path=f"{name}/{36 - number}.png", file=shutil.copy(image.file, tmp_path / str(number)))
        for number, (image, name) in enumerate(zip(quick_job.target.images, names, strict=True))
    ]
    wrong = {image.path: truth(image.path) for image in renamed}
    events = []
    again = run(replace(quick_job, target=ImageSet(tuple(renamed[::-1])), eval_labels=wrong), events.append)

    def by_content(version):
        return {
            p.sha256: p.model_dump(exclude={"path", "position"}) for p in predictions.predictions_at(version, range(36))
        }

    assert by_content(again) == by_content(draft)
    assert exported(again, tmp_path).read_bytes() == (result / "model.onnx").read_bytes()
    right = np.mean([p.label == wrong[p.path] for p in predictions.predictions_at(again, range(36))])
    assert [event for event in events if isinstance(event, Epoch)][-1].shares["accuracy"] == right < 0.6


def test_under_auto_the_evidence_holds_no_label_and_earlier_images_never_measure(run, draft, quick_job):
    lies = {f"red/{number}.png": "blue" for number in range(12)}
    evidence = run(replace(quick_job, target_labels=lies)).evidence
    np.testing.assert_array_equal(evidence.network(0).prior, draft.evidence.network(0).prior)
    later = run(replace(configured(quick_job, steps=2), earlier=list(lies)))
    assert draft.evidence.is_test[24:].any() and not later.evidence.is_test[24:].any()
    assert later.revisited(answers_for(later, range(36), "scoring")).queue.rows.max() < 24


def test_a_chosen_method_trains_on_labels_which_then_never_score(run, quick_job):
    lies = {f"red/{number}.png": "blue" for number in range(12)}
    job = configured(quick_job, method="source-only")
    plain, draft = run(job), run(replace(job, target_labels=lies))
    evidence, is_red = draft.evidence, np.arange(36) >= 24
    assert draft.scores(is_red)[:, 0].mean() > plain.scores(is_red)[:, 0].mean() + 0.03
    assert np.array_equal(evidence.is_trained, is_red & ~evidence.is_test)
    assert not evidence.is_trained[draft.revisited(answers_for(draft, range(36), "scoring")).queue.rows].any()


def test_depth_full_changes_the_backbone_and_every_later_version_keeps_it(run, result, quick_job, tmp_path):
    draft = run(configured(quick_job, method="seebs+", depth="full", steps=12, batch_size=8))
    original = load_encoder(TINY_VIT, 32).network.patch_embed.proj.weight.detach().numpy()

    def first_layer(file):
        weights = onnx.load(file).graph.initializer
        return onnx.numpy_helper.to_array(next(w for w in weights if tuple(w.dims) == original.shape))

    taught = learn(draft.evidence, draft.classes, answers_for(draft, questions.ask(draft, 5)))
    check_against_the_file(taught, file := exported(taught, tmp_path), quick_job.target)
    assert np.array_equal(first_layer(result / "model.onnx"), original)
    assert 0 < np.abs(first_layer(file) - original).max() < 0.1
    assert np.array_equal(draft.labels.labels, draft.evidence.votes["seebs+, your settings"])
    assert {p.selected for p in predictions.predictions_at(draft, range(36))} <= {True, False}
    assert [c.name for c in assessing.report(draft).candidates if c.weight] == ["seebs+, your settings"]


@pytest.mark.parametrize("images", ["a test image", "another", "a copy too", "five"])
def test_one_image_a_class_and_a_tiny_target_still_give_a_result(run, draft, quick_job, tmp_path, images):
    source = tuple(image for image in quick_job.source.images if image.path in ("red/0.png", "blue/0.png"))
    hostile = tuple(replace(image, label=f"=<b>${image.label}$\x07") for image in source)
    blue = [image for image in quick_job.target.images if truth(image.path) == "blue"]
    first, *_, last = (blue[at] for at in np.argsort(uniform_draws(image.sha256 for image in blue)))
    choices = {"a test image": [first], "another": [last], "a copy too": [last, replace(last, path="blue/copy.png")]}
    target = ImageSet(tuple(choices.get(images, [*blue[:4], replace(source[0], path="blue/shared.png")])))
    tiny = run(replace(configured(quick_job, steps=10), source=ImageSet(hostile), target=target))
    assert len(tiny.evidence.tests) == (images == "a test image") or images == "five"
    answers = answers_for(tiny, range(len(target.images)), "chosen", lambda _: tiny.classes[0].id)
    for version in (tiny, learn(tiny.evidence, tiny.classes, answers).checked(Goal(error=0.1))):
        check_against_the_file(version, exported(version, tmp_path), target)
        assert len(questions.ask(version, 9)) <= len(set(tiny.evidence.hashes))
    report = read_report(written(version, tmp_path))
    assert (report.verdict, report.rule.state) == ("uncertain", "too_few_images")
    messages = {warning.code: warning.message for warning in report.warnings}
    assert "few_source_images" in messages
    assert ("1 image of the target's 5" in messages.get("shared_images", "")) == (images == "five")
    assert "<b>$" not in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "'=<b>$blue" in (tmp_path / "predictions.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("labels", "cause"), [({"nowhere.png": "red"}, "nowhere.png"), ({"red/0.png": "pink"}, "pink")]
)
def test_a_label_that_fits_nothing_is_named(run, quick_job, labels, cause):
    with pytest.raises(AcclimateError, match=cause):
        run(replace(quick_job, target_labels=labels))
