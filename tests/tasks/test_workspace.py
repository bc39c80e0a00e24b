import hashlib
from concurrent.futures import ThreadPoolExecutor

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from tasks import jobs
from tasks.records import Base
from tasks.storage import Storage
from tasks.workspace import Workspace


def test_migrations_make_the_models_tables(workspace):
    with workspace.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"


def test_a_new_home_can_be_opened_twice_at_once(tmp_path):
    with ThreadPoolExecutor() as pool:
        assert [jobs.browse(opened).total for opened in pool.map(Workspace, [tmp_path] * 3)] == [0, 0, 0]


def test_a_home_may_have_any_name(tmp_path):
    home = tmp_path / "100%41 a?b#c::d [é]"
    workspace = Workspace(home)
    (tmp_path / "file").write_text("x")
    assert workspace.storage.fetch(workspace.storage.put(tmp_path / "file")).is_relative_to(home)
    workspace.celery.send_task("anything", ignore_result=True)
    assert {"records.db", "queue.db"} <= {file.name for file in home.iterdir()}


def test_remote_storage_serves_another_machine(tmp_path):
    (tmp_path / "file").write_bytes(b"pixels")
    here, there = (Storage(f"memory://{tmp_path.name}", tmp_path / name) for name in ("here", "there"))
    sha256 = here.put(tmp_path / "file")
    assert sha256 == hashlib.sha256(b"pixels").hexdigest()
    assert there.fetch(sha256).read_bytes() == b"pixels"
