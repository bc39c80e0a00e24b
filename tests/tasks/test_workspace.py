import hashlib
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import delete

from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs import jobs
from acclimate.tasks.models import predictions
from acclimate.tasks.store.records import Base, JobRow
from acclimate.tasks.store.storage import Storage
from acclimate.tasks.store.workspace import Workspace


def refusal(home, **urls):
    with pytest.raises(AcclimateError) as refused:
        Workspace(home, **urls)
    return refused.value.code


def test_migrations_make_the_models_tables(workspace):
    with workspace.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []


def test_processes_that_start_at_once_share_one_installation(tmp_path, database_url):
    script = (
        "import pathlib, sys; from acclimate.tasks.store.workspace import Workspace; print(flush=True); input()\n"
        f"print(Workspace(pathlib.Path(sys.argv[1]), database_url={database_url!r}, storage_url=sys.argv[2]).id)"
    )
    homes = [tmp_path / (name if database_url else "home") for name in "abc"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    processes = [subprocess.Popen([sys.executable, "-c", script, home, tmp_path / "files"], **pipes) for home in homes]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write("\n")
    assert len({process.communicate()[0] for process in processes}) == 1
    assert [process.returncode for process in processes] == [0, 0, 0]


def test_a_home_may_have_any_name(tmp_path):
    workspace = Workspace(tmp_path / "100%41 a?b#c::d [é]")
    workspace.broker.send("anything", gpu=False)
    assert {"records.db", "records.db-wal", "queue.db", "storage"} <= {file.name for file in workspace.home.iterdir()}
    assert list(tmp_path.iterdir()) == [workspace.home]


def test_parts_of_two_installations_do_not_mix(tmp_path, workspace, database_url):
    own_database = database_url or f"sqlite:///{workspace.home}/records.db"
    assert refusal(tmp_path / "a", storage_url=str(workspace.home / "storage")) == "other_installation"
    assert refusal(tmp_path / "b", database_url=own_database) == "other_installation"


def test_a_newer_releases_database_is_left_alone(workspace, database_url):
    with workspace.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    assert refusal(workspace.home, database_url=database_url) == "newer_database"


def test_a_backup_restored_elsewhere_shows_every_job_and_model(request, tmp_path, workspace, database_url, done):
    elsewhere, restored_url = tmp_path / "elsewhere", None
    elsewhere.mkdir()
    result_file(workspace, done, "model.onnx")
    if database_url:
        server = request.getfixturevalue("postgresql")
        restored_url, dump = server.new_url(), tmp_path / "records.dump"
        subprocess.run([server.tool("pg_dump"), "-Fc", "-f", dump, database_url], check=True)
        subprocess.run([server.tool("pg_restore"), "-d", restored_url, dump], check=True)
    else:
        with closing(sqlite3.connect(workspace.home / "records.db")) as records:
            records.execute("VACUUM INTO ?", [str(elsewhere / "records.db")])
    shutil.copytree(workspace.home / "storage", elsewhere / "storage")
    before = (
        jobs.browse(workspace),
        predictions.browse(predictions.of_version(workspace, done)),
        file_sha256(result_file(workspace, done, "model.onnx")),
    )
    shutil.rmtree(workspace.home)

    restored = Workspace(elsewhere, database_url=restored_url)
    model = file_sha256(result_file(restored, done, "model.onnx"))
    assert (jobs.browse(restored), predictions.browse(predictions.of_version(restored, done)), model) == before


def test_an_object_store_serves_another_machine(tmp_path, seaweed):
    (tmp_path / "file").write_bytes(b"pixels")
    url, sha256 = seaweed.new_url(), hashlib.sha256(b"pixels").hexdigest()
    here, there = (Storage(url, tmp_path / name) for name in ("here", "there"))
    here.put(tmp_path / "file", sha256)
    assert there.fetch(sha256).read_bytes() == b"pixels"

    there.delete([sha256])
    with pytest.raises(AcclimateError):
        here.fetch(sha256)
    assert refusal(tmp_path / "home", storage_url=url.replace("secret=", "secret=wrong")) == "storage_refused"


def test_these_tests_refuse_what_sqlite_3_34_lacks(tmp_path):
    with pytest.raises(AssertionError, match=r"3\.34"), Workspace(tmp_path).transaction() as session:
        session.execute(delete(JobRow).returning(JobRow.id))
