from contextlib import nullcontext
from unittest.mock import patch

import pytest

from acclimate.core.contract import config, quality
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.features.rows import Rows
from tests.samples import QUICK, TINY_CONVNET, TINY_SIGLIP, TINY_VIT, share_traces, write_transformer


@pytest.fixture(scope="module", autouse=True)
def _plots_are_built_but_not_rendered(request):
    """Rendering is half of a tiny job's time. It runs in `test_job.py`, and in every test of the app."""
    with nullcontext() if request.path.stem == "test_job" else patch("matplotlib.figure.Figure.savefig"):
        yield


@pytest.fixture(scope="session")
def quick_job(hub, source_folder, target_folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    source, _ = label_source(scan([source_folder], scratch))
    return Job(source, scan([target_folder], scratch), JobConfig(**QUICK))


@pytest.fixture(scope="module")
def tiny_stock(hub):
    """Tiny encoders stand in for those of each quality."""
    small, siglip, large = (quality.Stock(name, 1, 1) for name in (TINY_VIT, TINY_SIGLIP, TINY_CONVNET))
    stock = {"quick": (small,), "standard": (small, siglip), "thorough": (small, siglip, large)}
    with patch.dict(quality.STOCK, stock), patch.object(config, "SMALL", small):
        yield


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    return share_traces(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def rows(quick_job):
    return Rows.of(quick_job)


@pytest.fixture(scope="session")
def mae(tmp_path_factory):
    """A tiny MAE checkpoint's folder, and the model as transformers runs it."""
    folder = tmp_path_factory.mktemp("mae")
    return str(folder), write_transformer(folder, "mae")
