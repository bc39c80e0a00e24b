"""A backup that is taken while others work, and then restored."""

import subprocess

import pytest
from typer.testing import CliRunner

from acclimate.app.commands import storage
from acclimate.app.commands.cli import cli
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import datasets, ingest
from acclimate.tasks.downloads.files import result_file
from acclimate.tasks.jobs import cleanup
from acclimate.tasks.store import backup
from acclimate.tasks.store.checking import check
from acclimate.tasks.store.workspace import Workspace
from tests.samples import write_domain


@pytest.fixture(autouse=True)
def settings(workspace, database_url, monkeypatch):
    monkeypatch.setenv("ACCLIMATE_HOME", str(workspace.home))
    monkeypatch.setenv("ACCLIMATE_DATABASE_URL", database_url or "")


def restored(folder, request):
    if not (dump := folder / "records.dump").exists():
        return Workspace(folder)
    url = request.getfixturevalue("postgresql").new_url()
    subprocess.run(["pg_restore", "--no-owner", "--dbname", url, dump], check=True)
    return Workspace(folder, database_url=url)


def test_a_backup_is_whole_although_a_data_set_is_deleted_meanwhile(workspace, done, tmp_path, monkeypatch, request):
    doomed = [ingest.add_folder(workspace, write_domain(tmp_path / "old", 2, seed=9), "old", "target").id]

    def then_delete(save):
        def saving(*arguments):
            held = save(*arguments)
            while doomed:
                cleanup.delete_dataset(workspace, doomed.pop())
            return held

        return saving

    for name in ("_save_sqlite", "_save_postgresql"):
        monkeypatch.setattr(backup, name, then_delete(getattr(backup, name)))
    assert CliRunner().invoke(cli, ["backup", str(tmp_path / "backups/today")]).exit_code == 0
    copy = restored(tmp_path / "backups/today", request)
    assert dict(check(copy)) == {file.name: [] for file in (workspace.home / "storage").glob("*/*")}
    assert {each.name for each in datasets.browse(copy).items} == {"studio", "field"}
    assert len({result_file(each, done, "predictions.csv").read_bytes() for each in (workspace, copy)}) == 1
    copy.engine.dispose()


def test_a_damaged_file_is_named_and_all_else_is_saved(workspace, job, tmp_path, capsys):
    cut, *others = sorted((workspace.home / "storage").glob("*/*"))
    cut.write_bytes(b"cut")
    with pytest.raises(AcclimateError, match=f"1 of {len(others) + 1} stored files"):
        storage.backup(tmp_path / "today")
    assert ".png is damaged or missing" in capsys.readouterr().out
    assert sorted(file.name for file in tmp_path.glob("today/storage/*/*")) == [file.name for file in others]
    with pytest.raises(AcclimateError, match="exists already"):
        storage.backup(tmp_path / "today")
