import gc
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

import acclimate.core  # noqa: F401  # turns off onnxruntime's telemetry before a test imports it
from tests import samples, services

# huggingface_hub reads these once, on import. Child processes inherit them.
HUB = Path(tempfile.mkdtemp(prefix="acclimate-hub-"))
os.environ |= {"HF_HUB_CACHE": str(HUB), "HF_HUB_OFFLINE": "1"}
# Tiny models gain nothing from threads, and the test's own servers need the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")

gc.set_threshold(10_000)  # as the `acclimate` command does, and for the same reason


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Give one xdist worker all the tests of the shared server, so that it starts once, and keep other files whole.

    The slow ones go first, so that neither worker is left alone with one at the end.
    """
    for item in items:
        item.add_marker(pytest.mark.xdist_group("server" if "server" in item.fixturenames else item.path.stem))
    items.sort(key=lambda item: item.path.parent.name not in ("app", "pages", "rest", "serving", "releases"))


def pytest_collection_finish():
    gc.freeze()


def pytest_unconfigure():
    gc.freeze()
    shutil.rmtree(HUB)


@pytest.fixture(scope="session")
def hub():
    """Put the tiny backbones in the hub's download cache, so that they load by name with no network."""
    for name, write in (
        (samples.TINY_VIT, samples.write_transformer),
        (samples.TINY_CONVNET, samples.write_convnet),
        (samples.TINY_SIGLIP, samples.write_siglip),
    ):
        repository = HUB / f"models--{name.replace('/', '--')}"
        write(repository / "snapshots" / ("0" * 40))
        (repository / "refs").mkdir()
        (repository / "refs" / "main").write_text("0" * 40)


@pytest.fixture(scope="session")
def source_folder(tmp_path_factory):
    return samples.write_domain(tmp_path_factory.mktemp("images") / "studio", per_class=14, seed=1)


@pytest.fixture(scope="session")
def target_folder(tmp_path_factory):
    """Its folders name the true classes, which only the tests read."""
    return samples.write_domain(tmp_path_factory.mktemp("images") / "field", per_class=12, seed=2, haze=25)


def _running(kind):
    if not kind.program():
        refuse = pytest.fail if os.environ.get("ACCLIMATE_TESTS_NEED_SERVERS") else pytest.skip
        refuse(f"{kind.__name__} is not installed; .ci/run shows how to get it")
    with kind() as service:
        yield service


@pytest.fixture(scope="session")
def postgresql():
    yield from _running(services.PostgreSQL)


@pytest.fixture(scope="session")
def redis():
    yield from _running(services.Redis)


@pytest.fixture(scope="session")
def seaweed():
    yield from _running(services.SeaweedFS)
