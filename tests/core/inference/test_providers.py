"""Which provider runs a file, on a machine that offers CUDA."""

import json
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from acclimate.core.export import conversion
from acclimate.core.export.pieces import ENCODER
from acclimate.core.inference import engine, model
from acclimate.core.inference.model import CPU, CUDA

_LAYERS = {
    "MatMul": ((3, 3), "features = Cast <to = 1> (image)", "[1, 2]"),
    "Conv": ((3, 3, 1, 1), "raw = Cast <to = 1> (image) features = Transpose <perm = [0, 3, 1, 2]> (raw)", "[2, 3]"),
}


@pytest.fixture(params=_LAYERS)
def original(request, tmp_path):
    """Two layers of the kind that gets dynamic, or static, quantisation."""
    shape, reading, axes = _LAYERS[request.param]
    graph = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        tiny (uint8[N, 8, 8, 3] image) => (float[N, 3] probabilities, float[N] novelty) {{
            {reading}
            hidden = {request.param} (features, first)
            last = {request.param} (hidden, second)
            probabilities = ReduceMean <axes = {axes}, keepdims = 0> (last)
            novelty = ReduceMin <axes = [1], keepdims = 0> (probabilities)
        }}""")
    for name, node in zip(("first", "second"), graph.graph.node[-4:-2], strict=True):
        node.name = ENCODER + name
        graph.graph.initializer.append(numpy_helper.from_array(np.eye(3, dtype=np.float32).reshape(shape), name))
    onnx.helper.set_model_props(graph, {"classes": json.dumps(list("rgb")), "preprocessing": json.dumps({"size": 8})})
    onnx.save(graph, tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


@pytest.fixture
def ran_on(monkeypatch):
    """Pretend that CUDA loads. Gives the provider of each run of a model."""
    providers = []

    class Session(model.onnxruntime.InferenceSession):
        def __init__(self, file, sess_options=None, providers=(CPU,)):
            super().__init__(file, sess_options, providers=[CPU])
            self.asked = [name if isinstance(name, str) else name[0] for name in providers]
            self.options = dict(each for each in providers if not isinstance(each, str))

        def get_providers(self):
            return self.asked

        def run(self, *arguments):
            providers.append(self.asked[0])
            return super().run(*arguments)

    monkeypatch.setattr(model.onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(model.onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(engine, "offers_cuda", lambda: True)
    return providers


@pytest.mark.parametrize(("precision", "provider"), [("int8", CPU), ("fp16", CUDA)])
def test_int8_runs_on_the_cpu_and_is_timed_against_the_original_there(
    original, ran_on, quick_job, tmp_path, monkeypatch, precision, provider
):
    monkeypatch.setattr(conversion, "check_fp16_range", lambda *_: None)  # it always probes on the CPU
    outcome = conversion.convert(original, precision, quick_job.target, tmp_path, lambda _: None)
    assert (outcome.provider, set(ran_on)) == (provider, {provider})
    renamed = (tmp_path / f"model.{precision}.onnx").rename(tmp_path / "renamed.onnx")
    assert [engine.Engine(file).model.provider for file in (renamed, original)] == [provider, CUDA]


def test_cuda_is_asked_for_full_precision_and_no_long_search_for_kernels(original, ran_on):
    options = model.Model(original, cuda=True)._session.options
    assert options == {CUDA: {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}}


def test_the_first_run_on_a_gpu_does_not_count_towards_a_files_speed(
    original, ran_on, quick_job, tmp_path, monkeypatch
):
    """On a pretend clock, each image takes a millisecond, and a model's first run takes a minute more."""
    clock, warm, run = [0.0], [], model.Model.run

    def timed_run(self, pixels):
        clock[0] += len(pixels) / 1000 + 60 * (self not in warm)
        warm.append(self)
        return run(self, pixels)

    monkeypatch.setattr(model.Model, "run", timed_run)
    monkeypatch.setattr(conversion, "time", SimpleNamespace(perf_counter=lambda: clock[0]))
    monkeypatch.setattr(conversion, "check_fp16_range", lambda *_: None)
    outcome = conversion.convert(original, "fp16", quick_job.target, tmp_path, lambda _: None)
    assert (outcome.milliseconds, outcome.speed) == pytest.approx((1, 1))
