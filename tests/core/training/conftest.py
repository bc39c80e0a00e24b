import pytest

from core.data.layout import label_source
from core.data.scan import scan
from core.job import Job
from core.training.rows import Rows
from tests import samples


@pytest.fixture(scope="session")
def rows(hub, source_folder, target_folder, tmp_path_factory):
    source, target = (scan([folder], tmp_path_factory.mktemp("scratch")) for folder in (source_folder, target_folder))
    return Rows.of(Job(label_source(source)[0], target))


@pytest.fixture(scope="session")
def mae(tmp_path_factory):
    """A tiny MAE checkpoint's folder, and the model as transformers runs it."""
    folder = tmp_path_factory.mktemp("mae")
    return str(folder), samples.write_transformer(folder, "mae")
