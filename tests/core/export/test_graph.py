import numpy as np
import onnxruntime
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from acclimate.core.data.images.decode import resize
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.export import tracing
from acclimate.core.export.tracing import resize_graph
from tests.samples import TINY_VIT

SESSION = onnxruntime.InferenceSession(resize_graph(32).SerializeToString(), providers=["CPUExecutionProvider"])


def resized(pixels):
    return SESSION.run(None, {"image": pixels[None]})[0][0].transpose(1, 2, 0)


@given(st.integers(1, 300), st.integers(1, 300), st.integers(0, 100))
def test_the_graph_resizes_as_training_does(height, width, seed):
    pixels = 255 * np.random.default_rng(seed).integers(0, 2, (height, width, 3), dtype=np.uint8)
    difference = np.abs(resized(pixels) - resize(Image.fromarray(pixels), 32))
    assert difference.max() <= 2
    assert difference.mean() < 0.2


def test_an_image_of_the_models_own_size_is_untouched():
    pixels = np.random.default_rng(0).integers(0, 256, (32, 32, 3), dtype=np.uint8)
    assert np.array_equal(resized(pixels), pixels)


def test_a_cut_graph_in_the_cache_is_made_again(hub, tmp_path, monkeypatch):
    encoder, traces = load_encoder(TINY_VIT, 32), []
    piece = resize_graph(32).graph.SerializeToString()
    monkeypatch.setattr(tracing, "_trace", lambda _: traces.append(1) or piece)
    for _ in range(2):
        assert tracing.backbone_piece(encoder, tmp_path) == piece
    [file] = (tmp_path / "graphs").iterdir()
    file.write_bytes(file.read_bytes()[:100])
    assert (tracing.backbone_piece(encoder, tmp_path), len(traces)) == (piece, 2)
