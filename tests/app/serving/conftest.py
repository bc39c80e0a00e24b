from types import SimpleNamespace

import pytest

from acclimate.app.serving.metrics import Metrics
from acclimate.app.serving.slot import Served, Slot
from tests.app.serving.stand_ins import App, colour_model


@pytest.fixture
def app():
    with App().running() as running:
        yield running


@pytest.fixture
def parts(tmp_path):
    """A running model and its metrics, for tests that take the server's steps themselves."""
    (tmp_path / "model.onnx").write_bytes(colour_model())
    metrics = Metrics(slot := Slot(Served(tmp_path / "model.onnx")))

    def metric(name, **labels):
        return metrics.registry.get_sample_value(f"acclimate_{name}", labels)

    yield SimpleNamespace(slot=slot, metrics=metrics, metric=metric)
    slot.served.close()
