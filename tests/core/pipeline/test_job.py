import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

from acclimate.core.contract.job import Epoch, Progress
from acclimate.core.contract.result import RESULT_FILES, read_predictions, read_report
from acclimate.core.data.imageset import ImageSet
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.export.parity import check_parity
from acclimate.core.pipeline.job import run_job
from tests.samples import COLOURS, TINY_CONVNET, TINY_VIT, write_domain


def truth(path):
    return path.split("/")[0]


def configured(job, **settings):
    return replace(job, config=job.config.model_copy(update=settings))


@pytest.fixture(scope="module")
def run(tmp_path_factory, feature_cache):
    def run(job, events=None):
        out = tmp_path_factory.mktemp("result")
        run_job(job, out, feature_cache, [].append if events is None else events.append)
        return out

    return run


@pytest.fixture(scope="module")
def events():
    return []


@pytest.fixture(scope="module")
def result(run, quick_job, events):
    return run(quick_job, events)


def test_the_default_job_labels_the_target_and_reports_the_contract(result):
    with (result / "predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0])[:6] == ["path", "label", "confidence", "reliability", "selected", "unknown"]
    assert {"u", "mu", "s", "positive_labels", "negative_labels", "q", "r", "free_energy_attention"} < set(rows[0])
    assert [row["label"] for row in rows] == [truth(row["path"]) for row in rows]
    report = json.loads((result / "report.json").read_text(encoding="utf-8"))
    assert (report["format_version"], report["method"], report["parity"]["images"]) == (1, "auto", 32)
    assert {"source-only", "utep", "seebs+"} < {candidate["name"] for candidate in report["candidates"]}
    assert sum(candidate["weight"] for candidate in report["candidates"]) == pytest.approx(1)
    assert report["estimated_accuracy"]["basis"] == "label-free"
    assert report["verdict"] == "uncertain"
    assert "too_few_images" in [warning["code"] for warning in report["warnings"]]
    assert sum(report["diagnostics"]["uncertainty"]["target"]) == len(rows)
    assert [len(kept) for kept in report["diagnostics"]["kept_patches"]["views"].values()] == [4] * 4


def test_a_result_says_when_target_images_trained_it_from_within_the_source(run, quick_job, result):
    def messages(out):
        return [warning.message for warning in read_report(out).warnings if warning.code == "shared_images"]

    copies = tuple(replace(image, label=truth(image.path)) for image in quick_job.target.images[:3])
    source = replace(quick_job.source, images=quick_job.source.images + copies)
    [message] = messages(run(replace(quick_job, source=source)))
    assert "3 images of the target's 36" in message
    assert messages(result) == []


def test_progress_rises_to_one_and_every_candidate_tells_its_epochs(result, events):
    fractions = [event.fraction for event in events if isinstance(event, Progress)]
    assert fractions == sorted(fractions)
    assert fractions[-1] == pytest.approx(1)
    last = {event.candidate: event for event in events if isinstance(event, Epoch)}
    assert set(last) == {"source-only", "utep", "mcc", "seebs+", "auto"}
    assert set(last["seebs+"].shares) == {"selected", "q", "r"}
    assert "bias" in last["utep"].losses


def test_plain_onnxruntime_on_the_original_files_gives_the_predictions(result, target_folder):
    session = onnxruntime.InferenceSession(result / "model.onnx", providers=["CPUExecutionProvider"])
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    for prediction in read_predictions(result):
        probabilities, *_ = session.run(None, {"image": np.asarray(Image.open(target_folder / prediction.path))[None]})
        assert classes[probabilities.argmax()] == prediction.label
        assert probabilities.max() == pytest.approx(prediction.confidence, abs=0.005)


def test_novelty_tells_a_strange_image_from_a_new_one_of_the_same_kind(result, tmp_path):
    session = onnxruntime.InferenceSession(result / "model.onnx", providers=["CPUExecutionProvider"])
    later = [np.asarray(Image.open(file)) for file in write_domain(tmp_path, 5, seed=9, haze=25).rglob("*.png")]
    yellow = np.full((32, 32, 3), (255, 255, 0), dtype=np.uint8)
    *usual, strange = (session.run(["novelty"], {"image": image[None]})[0][0] for image in [*later, yellow])
    assert 0 <= np.median(usual) < 0.5 < strange <= 1


def test_the_model_holds_its_provenance_and_no_local_path(result, tmp_path):
    model = onnx.load(result / "model.onnx")
    onnx.checker.check_model(model, full_check=True)
    provenance = json.loads({entry.key: entry.value for entry in model.metadata_props}["provenance"])
    assert (provenance["config"]["backbone"], provenance["target"]["images"]) == (TINY_VIT, 36)
    assert b".py" not in (result / "model.onnx").read_bytes().replace(b"pkg.torch", b"")


def test_a_file_that_disagrees_with_the_trained_model_is_refused(result, quick_job):
    with pytest.raises(AcclimateError, match="differ from the trained model"):
        check_parity(result / "model.onnx", quick_job.target.images[:2], np.full((2, 3), 1 / 3))


def test_names_and_evaluation_labels_change_nothing_and_a_seed_repeats(run, result, quick_job, tmp_path):
    names = np.random.default_rng(0).permutation(list(COLOURS) * 12)
    renamed = [
        replace(image, path=f"{name}/{36 - number}.png", file=shutil.copy(image.file, tmp_path / str(number)))
        for number, (image, name) in enumerate(zip(quick_job.target.images, names, strict=True))
    ]
    wrong = {image.path: truth(image.path) for image in renamed}
    events = []
    again = run(replace(quick_job, target=ImageSet(tuple(renamed[::-1])), eval_labels=wrong), events)

    def by_content(folder):
        return {p.sha256: p.model_dump(exclude={"path"}) for p in read_predictions(folder)}

    assert by_content(again) == by_content(result)
    assert (again / "model.onnx").read_bytes() == (result / "model.onnx").read_bytes()
    right = np.mean([p.label == wrong[p.path] for p in read_predictions(again)])
    assert read_report(again).evaluation.accuracy.value == right < 0.6
    assert [event for event in events if isinstance(event, Epoch)][-1].shares["accuracy"] == right


def test_a_settled_child_follows_the_answers_and_leaves_its_parent_alone(run, result, quick_job):
    before = {name: (result / name).read_bytes() for name in RESULT_FILES}
    events = []
    child = run(
        replace(quick_job, kind="settle", parent=result, answers={"red/0.png": "red", "red/1.png": None}), events
    )
    assert {event.candidate for event in events if isinstance(event, Epoch)} == {"auto"}
    answered = {p.path: (p.reliability, p.unknown) for p in read_predictions(child) if p.answered}
    assert (answered["red/0.png"], answered["red/1.png"]) == ((1, False), (0, True))
    assert before == {name: (result / name).read_bytes() for name in RESULT_FILES}


def test_target_labels_train_and_never_score(run, quick_job):
    lies = {f"red/{number}.png": "blue" for number in range(12)}
    job = configured(quick_job, backbone=TINY_CONVNET, steps=150)
    out = run(replace(job, target_labels=lies, eval_labels=lies | {"green/0.png": "green"}))
    assert np.mean([p.label == "blue" for p in read_predictions(out) if p.path in lies]) > 0.8
    report = read_report(out)
    assert report.evaluation.images == 1
    assert "seebs+" not in [candidate.name for candidate in report.candidates]


def test_depth_full_changes_the_backbone_and_exports_it(run, result, quick_job):
    out = run(configured(quick_job, method="seebs+", depth="full", steps=12, batch_size=8))
    original = load_encoder(TINY_VIT, 32).network.patch_embed.proj.weight.detach().numpy()

    def exported(folder):
        weights = onnx.load(folder / "model.onnx").graph.initializer
        return onnx.numpy_helper.to_array(next(w for w in weights if tuple(w.dims) == original.shape))

    assert np.array_equal(exported(result), original)
    assert 0 < np.abs(exported(out) - original).max() < 0.1
    assert {p.selected for p in read_predictions(out)} <= {True, False}
    assert [c.name for c in read_report(out).candidates if c.weight] == ["seebs+, your settings"]


def test_one_image_a_class_and_one_target_image_still_give_a_result(run, quick_job):
    source = tuple(image for image in quick_job.source.images if image.path in ("red/0.png", "blue/0.png"))
    hostile = tuple(replace(image, label=f"=<b>${image.label}$\x07") for image in source)
    out = run(replace(quick_job, source=ImageSet(hostile), target=ImageSet(quick_job.target.images[:1])))
    [prediction] = read_predictions(out)
    assert prediction.label == "=<b>$blue$\x07"
    assert read_report(out).verdict == "uncertain"
    assert "<b>$" not in (out / "report.html").read_text(encoding="utf-8")
    assert "'=<b>$blue" in (out / "predictions.csv").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("labels", "cause"), [({"nowhere.png": "red"}, "nowhere.png"), ({"red/0.png": "pink"}, "pink")]
)
def test_a_label_that_fits_nothing_is_named(run, quick_job, labels, cause):
    with pytest.raises(AcclimateError, match=cause):
        run(replace(quick_job, target_labels=labels))
