import numpy as np
import onnx
import pytest

from acclimate.core.data.images.decoding import USUAL
from acclimate.core.errors import AcclimateError
from acclimate.core.inference.baseline import load_baseline, read_baseline


def write_classifier(file, shape, axes, last):
    """Its outputs are in the order red, green, blue, which is not that of the classes."""
    text = f"""<ir_version: 8, opset_import: ["": 17]>
        colour (float{shape} pixels) => (float[N, 3] scores) <float[3] bias = {{9, 0, 0}}, float zero = {{0}}> {{
            means = ReduceMean <axes = {axes}, keepdims = 0> (pixels)
            scores = {last}
        }}"""
    onnx.save(onnx.parser.parse_model(text), file)
    return file


@pytest.mark.parametrize(("shape", "axes"), [("[N, 3, 8, 6]", [2, 3]), ("[N, H, W, 3]", [1, 2])])
def test_the_source_shows_a_classifiers_scaling_and_class_order(quick_job, tmp_path, shape, axes):
    file = write_classifier(tmp_path / "old.onnx", shape, axes, "Add (means, bias)")  # right only on 0 to 255
    labels = load_baseline(file, quick_job.source, quick_job.target, USUAL, lambda _: None).labels
    assert np.mean([labels[image.sha256] == image.path.split("/")[0] for image in quick_job.target.images]) == 1


def test_a_model_that_cannot_be_read_or_a_short_table_is_refused(quick_job, tmp_path):
    write_classifier(tmp_path / "blind.onnx", "[N, 3, 8, 8]", [2, 3], "Mul (means, zero)")
    (tmp_path / "cut.onnx").write_bytes(b"cut")
    for name, cause in {"blind.onnx": "only 33% of the source", "cut.onnx": "no single ONNX file"}.items():
        with pytest.raises(AcclimateError, match=cause):
            load_baseline(tmp_path / name, quick_job.source, quick_job.target, USUAL, lambda _: None)
    (tmp_path / "old.csv").write_text("path,label\nred/0.png,red\n")
    with pytest.raises(AcclimateError, match="no label for 35 target images"):
        read_baseline(tmp_path / "old.csv", quick_job.target, quick_job.source.classes)
