from dataclasses import replace

import numpy as np
import onnx
import pytest

from acclimate.core.contract.config import JobConfig
from acclimate.core.data.images.decode import pixel_batches
from acclimate.core.export import conversion
from acclimate.core.inference.model import Model
from acclimate.core.pipeline.job import run_job
from tests.samples import QUICK, TINY_CONVNET, TINY_VIT


@pytest.fixture(scope="module", params=[TINY_VIT, TINY_CONVNET])
def original(request, quick_job, feature_cache, tmp_path_factory):
    out, settings = tmp_path_factory.mktemp("result"), {"backbone": request.param, "method": "source-only"}
    run_job(replace(quick_job, config=JobConfig(**QUICK | settings)), out, feature_cache, lambda _: None)
    return out / "model.onnx"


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
        next(node for node in model.graph.node if node.output == ["probabilities"]).op_type = "Neg"
        del next(node for node in model.graph.node if node.output == ["probabilities"]).attribute[:]
        onnx.save(model, file)

    monkeypatch.setattr(conversion, "write_fp16", ruin)
    outcome = conversion.convert(original, "fp16", quick_job.target, tmp_path, lambda _: None)
    assert (outcome.withheld, outcome.agreement) == (True, 0)
    assert [file.name for file in tmp_path.iterdir()] == ["conversion.json"]
