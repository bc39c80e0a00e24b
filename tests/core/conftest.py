from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import pytest

from acclimate.core.contract import config, quality
from acclimate.core.contract.config import JobConfig
from acclimate.core.contract.job import Job
from acclimate.core.data.layouts.layout import label_source
from acclimate.core.data.scan import scan
from acclimate.core.features.rows import Rows
from acclimate.core.pipeline.job import run_job
from benchmarks.simulation import Domain, Target
from tests.core.jobs import untaught
from tests.samples import QUICK, TINY_CONVNET, TINY_SIGLIP, TINY_VIT, share_traces, write_domain, write_transformer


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
    small, siglip, large = (quality.DefaultEncoder(name, 1, 1) for name in (TINY_VIT, TINY_SIGLIP, TINY_CONVNET))
    defaults = {"quick": (small,), "standard": (small, siglip), "thorough": (small, siglip, large)}
    with patch.dict(quality.DEFAULT_ENCODERS, defaults), patch.object(config, "SMALL", small):
        yield


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    return share_traces(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def adapted(tmp_path_factory, feature_cache):
    """Run a job, and return its draft with no answers."""

    def adapted(job, listener=lambda _: None):
        out = tmp_path_factory.mktemp("evidence")
        run_job(job, out, feature_cache, listener)
        return untaught(out)

    return adapted


@pytest.fixture(scope="session")
def varied_job(hub, tmp_path_factory):
    """Its images are no near-duplicates of each other, so it has test images enough to prove a goal."""
    folder = tmp_path_factory.mktemp("varied")
    source = scan([write_domain(folder / "source", 14, seed=1, noise=1.5)], folder)
    target = scan([write_domain(folder / "target", 70, seed=2, haze=25, noise=1.5)], folder)
    return Job(label_source(source)[0], target, JobConfig(**QUICK | {"steps": 10}))


@pytest.fixture(scope="session")
def varied(adapted, varied_job):
    with patch("matplotlib.figure.Figure.savefig"):
        return adapted(varied_job)


@pytest.fixture(scope="session")
def simulated(tmp_path_factory):
    """Return a new person for a made-up target. Each such target is written once."""

    @cache
    def target(scenes, named, frames, copies, seed, domain):
        folder = tmp_path_factory.mktemp("simulated")
        return Target.write(folder, domain, scenes, seed=seed, frames=frames, copies=copies, named=named)

    def simulated(scenes=350, *, named=(), frames=1, copies=False, seed=0, **domain):
        return target(scenes, named, frames, copies, seed, Domain(**domain)).person()

    return simulated


@pytest.fixture(scope="session")
def rows(quick_job):
    return Rows.of(quick_job)


@pytest.fixture(scope="session")
def mae(tmp_path_factory):
    """A tiny MAE checkpoint's folder, and the model as transformers runs it."""
    folder = tmp_path_factory.mktemp("mae")
    return str(folder), write_transformer(folder, "mae")
