import json

import pytest

from benchmarks import recipes
from tests.samples import TINY_CONVNET, write_domain

pytestmark = pytest.mark.usefixtures("hub")


def trained(folder, points):
    config = {"backbone": TINY_CONVNET, "image_size": 32, "steps": 16, "batch_size": 4}
    recipes.train(folder, folder / "out", "utep-paper", "sentry", json.dumps(config), points)
    return recipes.Curve.model_validate_json((folder / "out" / "utep-paper-sentry.json").read_bytes()).points


def test_a_curve_has_each_stages_last_step_and_scoring_does_not_change_the_training(tmp_path):
    for seed, domain in enumerate(("amazon", "webcam")):
        write_domain(tmp_path / "office31" / domain, per_class=4, seed=seed)
    many, few = (trained(tmp_path, points) for points in (3, 1))
    assert [point.step for point in many] == [2, 12, 18]
    assert [(point.stage, point.step) for point in few] == [("source", 2), ("adaptation", 18)]
    assert (few[-1].accuracy, few[-1].terms) == (many[-1].accuracy, many[-1].terms)

    recipes.draw(tmp_path / "out", tmp_path / "curves.svg")
    for name, point in zip(("source only", "sentry"), few, strict=True):
        assert f"{name}: {100 * point.accuracy:.1f}" in (tmp_path / "curves.svg").read_text()
