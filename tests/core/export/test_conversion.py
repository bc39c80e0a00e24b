import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Goal
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.export import conversion
from acclimate.core.inference.model import Model
from tests.core.jobs import answers_for, exported, outputs_of
from tests.samples import QUICK, TINY_CONVNET, TINY_VIT


@pytest.fixture(scope="module", params=[TINY_VIT, TINY_CONVNET])
def original(request, varied, adapted, quick_job, tmp_path_factory):
    config = JobConfig(**QUICK | {"backbone": TINY_CONVNET, "method": "source-only"})
    draft = varied if request.param == TINY_VIT else adapted(replace(quick_job, config=config))
    assert ("seebs+" in draft.evidence.votes) == (request.param == TINY_VIT), "it needs attention"
    return exported(draft, tmp_path_factory.mktemp("result"))


@pytest.mark.parametrize(("precision", "kind"), [("int8", onnx.TensorProto.INT8), ("fp16", onnx.TensorProto.FLOAT16)])
def test_a_smaller_file_is_nearly_the_same_model(original, quick_job, tmp_path, monkeypatch, precision, kind):
    monkeypatch.setattr(conversion, "MOST_CHANGED", 1)
    outcome = conversion.convert(original, precision, quick_job.target, tmp_path, lambda _: None)
    file, pixels = (
        tmp_path / f"model.{precision}.onnx",
        next(pixel_batches([i.file for i in quick_job.target.images], 32, 99)),
    )
    before, after = (
        np.concatenate([model.run(image[None])["probabilities"] for image in pixels])
        for model in map(Model, (original, file))
    )

    assert kind in {tensor.data_type for tensor in onnx.load(file).graph.initializer}
    assert 0 < np.abs(before - after).mean() < 0.03
    assert outcome.agreement == pytest.approx(np.mean(before.argmax(1) == after.argmax(1)))
    assert Model(file).classes == ["blue", "green", "red"]


def test_no_int8_weight_overflows_on_a_processor_without_vnni(original, quick_job, tmp_path, monkeypatch):
    monkeypatch.setattr(conversion, "MOST_CHANGED", 1)
    conversion.convert(original, "int8", quick_job.target, tmp_path, lambda _: None)
    tensors = onnx.load(tmp_path / "model.int8.onnx").graph.initializer
    weights = [onnx.numpy_helper.to_array(tensor) for tensor in tensors if tensor.data_type == onnx.TensorProto.INT8]
    largest = max(np.abs(weight.astype(int)).max() for weight in weights)
    assert 0 < 2 * 255 * largest <= np.iinfo(np.int16).max


def test_a_file_that_changes_labels_is_withheld(original, quick_job, tmp_path, monkeypatch):
    def ruin(source, file):
        model = onnx.load(source)
        [sharpness] = (tensor for tensor in model.graph.initializer if tensor.name == "head/sharpness")
        sharpness.CopyFrom(onnx.numpy_helper.from_array(np.float32(-5), sharpness.name))
        onnx.save(model, file)

    monkeypatch.setattr(conversion, "write_fp16", ruin)
    outcome = conversion.convert(original, "fp16", quick_job.target, tmp_path, lambda _: None)
    assert (outcome.withheld, outcome.agreement) == (True, 0)
    assert [file.name for file in tmp_path.iterdir()] == ["conversion.json"]


@pytest.fixture(scope="module")
def proved(varied):
    """Its test images are answered with its own labels, and its goal is the least error that they prove."""
    said = dict(
        zip(varied.evidence.paths.to_pylist(), np.array(varied.names)[varied.labels.labels].tolist(), strict=True)
    )
    checked = varied.revisited(answers_for(varied, varied.queue.rows, "check", said.get)).checked(Goal(error=0.001))
    return checked.checked(Goal(error=checked.rule.proved_error))


@pytest.mark.parametrize("precision", ["int8", "fp16"])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_a_smaller_file_accepts_only_what_its_own_decisions_prove(
    proved, varied_job, tmp_path, monkeypatch, precision, is_skewed
):
    write = getattr(conversion, f"write_{precision}")

    def skewed(original, file, *examples):
        """Stand for a rounding that favours the first class."""
        write(original, file, *examples)
        model = onnx.load(file)
        [head] = (tensor for tensor in model.graph.initializer if tensor.name == "head/classes")
        weights = onnx.numpy_helper.to_array(head).copy()
        weights[-2, 0] += 1.5 * is_skewed
        head.CopyFrom(onnx.numpy_helper.from_array(weights, head.name))
        onnx.save(model, file)

    monkeypatch.setattr(conversion, "MOST_CHANGED", 1)
    monkeypatch.setattr(conversion, f"write_{precision}", skewed)
    original, queue = exported(proved, tmp_path), proved.queue
    rule = conversion.convert(original, precision, varied_job.target, tmp_path, lambda _: None, proved).rule
    file = tmp_path / f"model.{precision}.onnx"
    before, after = (outputs_of(each, varied_job.target) for each in (original, file))
    is_wrong = after["probabilities"].argmax(1)[queue.rows] != queue.truths
    assert before["accept"].mean() > 0.9 and is_wrong.any() >= is_skewed
    assert rule.is_guaranteed == after["accept"].any() == (not is_wrong.any())
    assert json.loads({each.key: each.value for each in onnx.load(file).metadata_props}["rule"]) == rule.model_dump()


def test_without_its_version_a_smaller_file_accepts_nothing(proved, varied_job, quick_job, tmp_path):
    outcome = conversion.convert(exported(proved, tmp_path), "fp16", quick_job.target, tmp_path, lambda _: None)
    assert outcome.rule is None and not outputs_of(tmp_path / "model.fp16.onnx", varied_job.target)["accept"].any()
