import pytest

from core.config import JobConfig
from core.data.layout import label_source
from core.data.scan import scan
from core.job import Job
from tests.samples import QUICK


@pytest.fixture(scope="session")
def quick_job(hub, source_folder, target_folder, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    source, _ = label_source(scan([source_folder], scratch))
    return Job(source, scan([target_folder], scratch), JobConfig(**QUICK))


@pytest.fixture(scope="session")
def feature_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")
