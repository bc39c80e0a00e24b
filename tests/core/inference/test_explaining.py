import io
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import pytest
from PIL import Image

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from acclimate.core.export.portable import write_portable
from acclimate.core.export.precision import write_fp16, write_int8
from acclimate.core.features.layers import WithLayers
from acclimate.core.inference import explaining
from acclimate.core.inference.explaining import Explainer, HeatMap
from acclimate.core.inference.model import OUTPUTS, Model
from acclimate.core.pipeline import job as pipeline
from tests.core.jobs import exported
from tests.samples import COLOURS, QUICK, TINY_VIT

PLACES = [(0, 0), (16, 0), (0, 16), (16, 8), (8, 16)]


def surface(seed, mark=None):
    """Return a grey image. `mark` is the top left corner of a red square that covers a quarter of it."""
    image = Image.fromarray(np.random.default_rng(seed).integers(90, 160, (4, 4, 3), np.uint8)).resize((32, 32))
    if mark:
        image.paste(COLOURS["red"], (*mark, mark[0] + 16, mark[1] + 16))
    return image


def is_on(heat, mark):
    return all(start <= 32 * share <= start + 16 for start, share in zip(mark, heat.peak, strict=True))


@pytest.fixture(scope="module")
def job(hub, tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("marks"), np.random.default_rng(0)
    for seed in range(80):
        file = folder / ("source" if seed < 40 else "target") / ("marked" if seed % 2 else "sound") / f"{seed}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        surface(seed, random.integers(0, 17, 2).tolist() if seed % 2 else None).save(file)
    source, target = (scan([folder / name], folder) for name in ("source", "target"))
    return Job(label_source(source)[0], target, JobConfig(**QUICK | {"steps": 5}))


@pytest.fixture(scope="module")
def taught(adapted, job):
    """The draft, and the neck that its job fitted."""
    with patch.object(pipeline, "export_network", wraps=pipeline.export_network) as export:
        return adapted(job), export.call_args.args[1].backbone.neck


@pytest.fixture(scope="module")
def file(taught, tmp_path_factory):
    return exported(taught[0], tmp_path_factory.mktemp("model"))


def test_the_patch_scores_add_up_to_the_pooled_layers_part_of_the_lead(taught, file, monkeypatch):
    import torch

    (draft, neck), image = taught, surface(100, PLACES[0])
    with torch.no_grad():
        features = WithLayers(load_encoder(TINY_VIT, 32))(torch.tensor(np.array(image)).permute(2, 0, 1)[None])
    pooled = neck.unit(features.numpy())[0] * (neck.parts > 0)
    marked, sound, _ = pooled @ neck.axes @ draft.head.weights[:-2]
    monkeypatch.setattr(explaining, "_smoothed", lambda scores: scores)
    explainer = Explainer(file)
    assert marked - sound > 0.05
    assert explainer.explain(image, "marked").scores.sum() == pytest.approx(marked - sound, abs=1e-4)
    assert explainer.explain(image, "sound").scores.sum() == pytest.approx(sound - marked, abs=1e-4)


@pytest.mark.parametrize("kind", ["original", "int8", "fp16", "portable"])
def test_the_peak_finds_a_mark_by_the_patch_scores(file, tmp_path, kind):
    examples = np.stack([surface(seed, mark) for seed, mark in enumerate(PLACES)])
    writers = {"original": shutil.copy, "fp16": write_fp16, "portable": write_portable}
    writers.get(kind, lambda *files: write_int8(*files, examples))(file, tmp_path / "model.onnx")
    explainer = Explainer(tmp_path / "model.onnx")
    for seed, mark in enumerate(PLACES, 100):
        heat = explainer.explain(surface(seed, mark).resize((96, 48)))
        assert (heat.class_name, heat.label, heat.scores.shape) == ("marked", "marked", (4, 4))
        assert is_on(heat, mark)


def test_a_lone_patch_does_not_outweigh_a_group():
    scores = np.zeros((14, 14))
    scores[3, 3], scores[9:11, 5:7] = 100, 1
    heat = HeatMap(surface(0), "marked", "marked", explaining._smoothed(scores))
    assert heat.peak == pytest.approx((6 / 14, 10 / 14), abs=0.01)


def test_the_file_has_no_more_outputs(file):
    assert tuple(Model(file).outputs) == OUTPUTS
    assert tuple(output.name for output in onnx.load(file).graph.output) == OUTPUTS


def test_a_method_that_the_user_chose_is_explained_by_occlusion(adapted, job, tmp_path):
    chosen = replace(job, config=JobConfig(**QUICK | {"method": "source-only"}))
    heat = Explainer(exported(adapted(chosen), tmp_path)).explain(surface(100, PLACES[1]), "marked")
    assert heat.scores.shape == (explaining.COVERS,) * 2 and is_on(heat, PLACES[1])


@pytest.mark.parametrize("name", ["model.onnx", "portable.onnx"])
def test_a_model_of_an_earlier_release_is_explained_by_occlusion(tmp_path, name):
    shutil.unpack_archive(Path(__file__).parents[2] / "releases" / "results" / "0.2.0.tar.xz", tmp_path)
    explainer, image = Explainer(tmp_path / "result" / name), Image.new("RGB", (32, 32), COLOURS["green"])
    for mark in PLACES[1:3]:
        (marked := image.copy()).paste(COLOURS["red"], (*mark, mark[0] + 16, mark[1] + 16))
        assert is_on(explainer.explain(marked, "red"), mark)


def test_threads_share_an_explainer(file):
    explainer, images = Explainer(file), [surface(seed, mark) for seed, mark in enumerate(PLACES * 4)]
    with ThreadPoolExecutor(4) as threads:
        peaks = [heat.peak for heat in threads.map(explainer.explain, images)]
    assert peaks == [explainer.explain(image).peak for image in images]


@pytest.mark.parametrize(
    ("size", "shown"), [((40, 20), (512, 256)), ((600, 700), (600, 700)), ((3000, 1), (1024, 1))], ids=str
)
@pytest.mark.parametrize("colour", ["grey", "red"])
def test_the_picture_keeps_its_proportions_and_is_yellow_only_where_it_is_hot(size, shown, colour):
    scores = np.zeros((4, 4))
    scores[:, 3] = 1
    picture = Image.open(io.BytesIO(HeatMap(Image.new("RGB", size, colour), "a", "a", scores).png()))
    cold, hot = (picture.getpixel((int(share * shown[0]), shown[1] - 1)) for share in (0.1, 0.8))
    assert picture.size == shown and cold[2] > cold[1] + 30 and hot[1] > hot[2] + 30


def test_an_unknown_class_is_told_the_choices(file):
    with pytest.raises(AcclimateError, match="'dent' is not a class; choose from 'marked', 'sound'"):
        Explainer(file).explain(surface(0), "dent")


@pytest.mark.parametrize("kept", [None, 0, 100, -100])
def test_a_missing_or_cut_file_is_named(file, tmp_path, kept):
    if kept is not None:
        (tmp_path / "other.onnx").write_bytes(file.read_bytes()[:kept])
    with pytest.raises(AcclimateError, match=r"other\.onnx is not a model that Acclimate exported"):
        Explainer(tmp_path / "other.onnx")


def test_it_needs_neither_torch_nor_matplotlib():
    code = f"import sys, {explaining.__name__}; sys.exit('torch' in sys.modules or 'matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
