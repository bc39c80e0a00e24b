"""A job's ladder of networks, and the file `fast`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from timm.models.vision_transformer import VisionTransformer

from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.goals import Goal
from acclimate.core.encoders.encoder import AttentionEncoder
from acclimate.core.export import conversion, tracing
from acclimate.core.features.layers import FirstBlocks, WithLayers, cuts, layer_widths, own_features
from acclimate.core.inference.explaining import Explainer
from acclimate.core.learning import assessing
from acclimate.core.learning.draft import learn
from acclimate.core.learning.ladder import Tolerance, choose
from acclimate.core.learning.versions import load_version, save_version
from tests.core.jobs import answers_for, check_against_the_file, exported, outputs_of, truths
from tests.samples import TINY_SIGLIP, TINY_VIT

HALF = f"the first 1 layer of {TINY_VIT}"


@pytest.fixture(scope="module")
def taught(varied_job, tiny_stock, adapted):
    draft = adapted(replace(varied_job, config=JobConfig(image_size=32, steps=10)))
    teaching = answers_for(draft, np.flatnonzero(~draft.evidence.is_test)[::8])
    return learn(draft.evidence, draft.classes, teaching + answers_for(draft, draft.queue.rows, "check"))


def on(draft, title):
    return draft.on(next(rung for rung in draft.ladder if rung.facts.exported.title == title))


def test_each_network_is_listed_with_the_figures_of_its_own_file(taught, varied_job, tmp_path):
    listed, tests = assessing.networks(taught), taught.queue.rows
    assert [each.exported.title for each in listed] == [HALF, TINY_VIT, TINY_SIGLIP]
    assert listed[0].size < 0.7 * listed[1].size and all(each.milliseconds > 0 for each in listed)
    assert [each.exported for each in listed if each.is_chosen] == [assessing.report(taught).exported]
    for each in listed:
        draft = on(taught, each.exported.title)
        labels = check_against_the_file(draft, exported(draft, tmp_path), varied_job.target)["probabilities"].argmax(1)
        assert each.accuracy.value == np.mean((labels == truths(draft))[tests])


def test_the_first_half_has_a_heat_map_from_its_own_patches(taught, varied_job, tmp_path):
    explainer = Explainer(exported(on(taught, HALF), tmp_path))
    scores = explainer.explain(Image.open(varied_job.target.images[0].file)).scores
    assert scores.shape == (4, 4) and scores.std() > 0


def test_a_wished_time_outlasts_saving_and_another_network_has_proved_nothing(taught, tmp_path):
    save_version(learn(taught.evidence, taught.classes, [], milliseconds=1e-6), tmp_path / "version")
    hurried = load_version(tmp_path / "version", taught.evidence)
    assert (hurried.milliseconds, assessing.report(hurried).exported.title) == (1e-6, HALF)
    proved = on(taught, TINY_SIGLIP).checked(Goal(error=0.5))
    assert proved.rule.is_guaranteed and on(proved, HALF).rule.state == "unchecked"


def test_a_network_that_test_answers_may_have_picked_does_not_get_the_first_try(taught):
    usual, goal = choose(taught.ladder).head, Goal(error=0.5)
    wished = replace(taught.on(next(each for each in taught.ladder if each.head is not usual)), milliseconds=1e-6)
    assert [each.head for each in wished.checked(goal).checked(goal).tries] == [usual.key, wished.head.key]
    teaching = {key: each for key, each in wished.answers.items() if each.teaches}
    assert [each.head for each in replace(wished, answers=teaching).checked(goal).tries] == [wished.head.key]
    assert "too_slow" in [each.code for each in assessing.report(wished).warnings]


@pytest.mark.parametrize("is_int8", [False, True])
@pytest.mark.parametrize("milliseconds", [None, 1e-6])
def test_fast_is_checked_against_the_version_and_carries_its_own_figures(
    taught, varied_job, tmp_path, monkeypatch, is_int8, milliseconds
):
    monkeypatch.setattr(conversion, "FAST", Tolerance(-1, -1) if milliseconds else Tolerance(9, 1))
    monkeypatch.setattr(conversion, "LEAST_GAIN", 0 if is_int8 else 1e9)
    version, target = on(taught, TINY_SIGLIP).checked(Goal(error=0.5)), varied_job.target
    (out := tmp_path / "out").mkdir()
    original, file = exported(version, tmp_path), out / "model.fast.onnx"
    made = conversion.convert(original, "fast", target, out, lambda _: None, version, milliseconds)
    before, after = (outputs_of(each, target) for each in (original, file))
    labels, model = after["probabilities"].argmax(1), onnx.load(file)
    assert sorted(each.name for each in out.iterdir()) == ["conversion.json", file.name]
    assert (made.exported.title, made.is_int8, made.size) == (HALF, is_int8, file.stat().st_size)
    assert any(each.data_type == onnx.TensorProto.INT8 for each in model.graph.initializer) == is_int8
    is_same = (labels == before["probabilities"].argmax(1))[version.queue.rows]
    assert (made.images, made.agreement) == (len(is_same), pytest.approx(is_same.mean(), abs=0.02))
    assert made.accuracy.value == pytest.approx(np.mean((labels == truths(version))[version.queue.rows]), abs=0.02)
    assert before["accept"].any() and not after["accept"].any() and made.rule is None
    carried = {each.key: each.value for each in model.metadata_props}
    assert json.loads(carried["conversion"])["accuracy"] == made.accuracy.model_dump() and "rule" not in carried


def test_a_backbone_that_is_cut_short_has_features_that_the_whole_has_computed():
    network = VisionTransformer(32, 8, embed_dim=16, depth=12, num_heads=2, num_classes=0)
    whole, pixels = AttentionEncoder(network, 32, [0.5] * 3, [0.5] * 3), 255 * torch.rand(2, 3, 32, 32)
    assert cuts(whole) == [6, 3]
    with torch.no_grad():
        stored = WithLayers(whole)(pixels).numpy()
        for blocks, width in ((6, 7 * 16), (3, 4 * 16)):
            own = WithLayers(short := FirstBlocks(whole, blocks))(pixels).numpy()
            assert own.shape == (2, width)
            np.testing.assert_allclose(own_features(short, stored), own, atol=1e-6)


def test_each_cut_of_a_backbone_has_its_own_graph_in_the_cache(tmp_path, monkeypatch):
    network = VisionTransformer(32, 8, embed_dim=16, depth=12, num_heads=2, num_classes=0)
    whole = AttentionEncoder(network, 32, [0.5] * 3, [0.5] * 3)
    monkeypatch.setattr(tracing, "_trace", lambda encoder: str(layer_widths(encoder)).encode())
    encoders = whole, *(FirstBlocks(whole, blocks) for blocks in cuts(whole))
    assert len({tracing.backbone_piece(each, tmp_path) for each in encoders}) == 3
