import numpy as np
import onnxruntime
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from core.data.decode import resize
from core.export.graph import resize_graph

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
