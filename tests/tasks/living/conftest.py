"""A model for each test. It is on SQLite, unless the test asks for both databases."""

import pytest

from benchmarks import made_up
from tests.tasks.living.desk import SHAPE, SOURCE, TARGET, Desk


@pytest.fixture(scope="module")
def evidence(tmp_path_factory):
    made_up.write_evidence(folder := tmp_path_factory.mktemp("evidence"), SOURCE, TARGET, **SHAPE)
    return folder


@pytest.fixture
def database_url(request):
    return request.getfixturevalue("postgresql").new_url() if getattr(request, "param", None) == "postgresql" else None


@pytest.fixture
def desk(workspace, evidence):
    return Desk(workspace, evidence)
