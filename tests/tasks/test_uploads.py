import io
import shutil
import zipfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from acclimate.core.data.layouts.reading import Layout
from acclimate.core.data.limits import Limits
from acclimate.core.errors import AcclimateError
from acclimate.tasks.datasets import announcing, datasets, ingest, label_tables, snapshots, uploads
from acclimate.tasks.datasets.uploads import Piece
from acclimate.tasks.jobs import cleanup, jobs
from acclimate.tasks.store.records import JobRow
from tests.tasks.waiting import until


def pieces(folder, rename=str):
    files = sorted(folder.rglob("*.png"))
    return [Piece(rename(file.relative_to(folder).as_posix()), io.BytesIO(file.read_bytes())) for file in files]


def finished(workspace, dataset_id, **options):
    ingest.finish(workspace, dataset_id, **options)
    until(lambda: datasets.get(workspace, dataset_id).status != "reading")
    return datasets.get(workspace, dataset_id)


def uploaded(workspace, sent):
    dataset = uploads.begin(workspace, "photos", "source")
    uploads.receive(workspace, dataset.id, sent)
    return finished(workspace, dataset.id)


def files_kept(workspace):
    folders = workspace.uploads, workspace.scratch, workspace.home / "storage"
    return [file for folder in folders for file in folder.rglob("*") if file.is_file() and file.name != "installation"]


def code_of(action, *arguments):
    with pytest.raises(AcclimateError) as refusal:
        action(*arguments)
    return refusal.value.code


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(st.binary(min_size=1, max_size=60), st.lists(st.tuples(st.integers(0, 30), st.integers(1, 30))), st.text())
def test_chunks_sent_again_in_any_way_give_the_same_file(workspace, content, sends, path):
    dataset = uploads.begin(workspace, "photos", "target")
    received = 0
    for back, length in [*sends, (0, len(content))]:
        offset = max(0, received - back)
        chunk = Piece(path, io.BytesIO(content[offset : offset + length]), offset, len(content))
        uploads.receive(workspace, dataset.id, [chunk])
        [part] = uploads.arrived(workspace, dataset.id)
        received = part.received
    assert uploads.place(workspace, dataset.id, part.path).read_bytes() == content


def test_an_upload_with_a_gap_is_not_read(workspace, job):
    key = uploads.begin(workspace, "photos", "target").id
    uploads.receive(workspace, key, [Piece("a.zip", io.BytesIO(b"12"), 0, 6)])
    assert code_of(uploads.receive, workspace, key, [Piece("a.zip", io.BytesIO(b"56"), 4, 6)]) == "wrong_offset"
    assert code_of(uploads.receive, workspace, key, [Piece("a.zip", io.BytesIO(b"xx"), 0, 6)]) == "path_taken"
    assert code_of(uploads.receive, workspace, key, [Piece("a.zip", io.BytesIO(b"34567"), 2, 6)]) == "bad_chunk"
    assert code_of(ingest.finish, workspace, key) == "upload_incomplete"
    assert code_of(jobs.submit, workspace, job.source_id, key) == "dataset_not_ready"


def test_files_and_an_archive_make_one_data_set(workspace, source_folder, tmp_path):
    shutil.copytree(source_folder / "red", tmp_path / "more" / "crimson")
    with Path(shutil.make_archive(tmp_path / "more", "gztar", tmp_path / "more")).open("rb") as archive:
        dataset = uploaded(workspace, [*pieces(source_folder), Piece("more.tar.gz", archive)])
    assert dataset.classes == dict.fromkeys(["blue", "crimson", "green", "red"], 14)
    until(lambda: not any(workspace.uploads.iterdir()))
    assert code_of(uploads.receive, workspace, dataset.id, pieces(source_folder)) == "upload_finished"


@pytest.mark.parametrize(
    ("limits", "code"), [({"upload_bytes": 5000}, "upload_too_large"), ({"nesting": 1}, "nested_too_deep")]
)
def test_going_past_a_limit_while_sending_leaves_nothing(workspace, source_folder, limits, code):
    workspace.limits = Limits(**limits)
    key = uploads.begin(workspace, "photos", "source").id
    uploads.receive(workspace, key, [Piece("notes.txt", io.BytesIO(b"first"))])
    assert code_of(uploads.receive, workspace, key, pieces(source_folder, "a/b/{}".format)) == code
    assert (files_kept(workspace), datasets.browse(workspace).total) == ([], 0)


@pytest.mark.parametrize(("limits", "code"), [({"files": 9}, "too_many_files"), ({"classes": 2}, "too_many_classes")])
def test_going_past_a_limit_while_reading_leaves_no_file(workspace, source_folder, limits, code):
    workspace.limits = Limits(**limits)
    assert uploaded(workspace, pieces(source_folder)).error.code == code
    assert files_kept(workspace) == []


def test_a_legacy_zip_is_read_again_without_being_sent_again(workspace, source_folder):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writing:
        for piece in pieces(source_folder, lambda path: path.replace("red", "@@@@")):
            writing.writestr(piece.path, piece.content.read())
    legacy = io.BytesIO(archive.getvalue().replace(b"@@@@/", "赤色/".encode("cp932")))
    dataset = uploaded(workspace, [Piece("old.zip", legacy)])
    assert (dataset.status, dataset.error.code) == ("receiving", "unknown_encoding")
    assert "赤色" in finished(workspace, dataset.id, encoding="cp932").classes


def test_a_flat_source_waits_for_its_table(workspace, source_folder):
    sent = pieces(source_folder, lambda path: f"{ord(path[0])}-{path.partition('/')[2]}")
    dataset = uploaded(workspace, sent)
    assert (dataset.status, dataset.error.code) == ("ambiguous", "too_few_classes")
    rows = "".join(f"{piece.path},{('blue', 'green', 'red')[at // 14]}\n" for at, piece in enumerate(sent))
    wrong, right = (
        label_tables.add(workspace, io.BytesIO(f"path,label\n{rows}{extra}".encode()), "my labels.csv")
        for extra in (f"{sent[0].path},red\n", "")
    )
    with pytest.raises(AcclimateError, match=r"my labels\.csv.*is 'red' here"):
        datasets.correct(workspace, dataset.id, table_id=wrong.id)
    corrected = datasets.correct(workspace, dataset.id, table_id=right.id)
    assert (corrected.status, corrected.error, list(corrected.classes)) == ("ready", None, ["blue", "green", "red"])


def test_a_job_keeps_its_labels_when_the_layout_is_corrected(workspace, job, source_folder):
    sent = pieces(source_folder, lambda path: path.replace("/", "/day/" if "1" in path else "/night/"))
    table = "path,label\n" + "".join(f"{piece.path},{'xy'[at % 2]}\n" for at, piece in enumerate(sent))
    source = uploaded(workspace, [*sent, Piece("tags.csv", io.BytesIO(table.encode()))])
    datasets.correct(workspace, source.id, Layout(level=1))
    queued = jobs.submit(workspace, source.id, job.target_id, job.config)
    assert list(datasets.correct(workspace, source.id, Layout(level=2)).classes) == ["day", "night"]
    assert list(datasets.correct(workspace, source.id, Layout(table="tags.csv")).classes) == ["x", "y"]
    with workspace.transaction() as session:
        kept = session.get_one(JobRow, queued.id).source_snapshot_id
    assert snapshots.load(workspace, kept).classes == ["blue", "green", "red"]


def test_a_refused_archive_leaves_nothing(workspace):
    with pytest.raises(AcclimateError):
        ingest.add_archive(workspace, io.BytesIO(b"PK\x03\x04 cut short"), "photos.zip", "photos", "source")
    assert (files_kept(workspace), datasets.browse(workspace).total) == ([], 0)


def test_reading_that_the_server_did_not_survive_can_be_repeated(workspace, source_folder):
    key = uploads.begin(workspace, "photos", "source").id
    uploads.receive(workspace, key, pieces(source_folder))
    ingest._close(workspace, key, None, None)
    ingest.recover(workspace)
    assert datasets.get(workspace, key).error.code == "interrupted"
    assert finished(workspace, key).images == 42


def test_half_an_upload_is_never_read_and_gives_way_alone(workspace, source_folder):
    def send(name, count=None):
        sent = pieces(source_folder / name, f"{name}/{{}}".format)
        announcing.announce(workspace, dataset_id, {each.path: len(each.content.getvalue()) for each in sent})
        uploads.receive(workspace, dataset_id, sent[:count])

    dataset_id = uploads.begin(workspace, "photos", "source").id
    send("blue")
    send("green", 7)
    assert code_of(ingest.finish, workspace, dataset_id) == "upload_incomplete"
    send("red")
    assert finished(workspace, dataset_id).classes == {"blue": 14, "red": 14}


def zipped(folder):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writing:
        for piece in pieces(folder):
            writing.writestr(piece.path, piece.content.read())
    return archive


def test_a_mended_zip_under_a_new_name_replaces_only_the_damaged_one(workspace, source_folder):
    sent = [Piece("blue.zip", zipped(source_folder / "blue")), Piece("red.zip", io.BytesIO(b"PK\x03\x04 cut short"))]
    dataset, mended = uploaded(workspace, sent), Piece("pink.zip", zipped(source_folder / "red"))
    assert dataset.error.code == "damaged_archive"
    announcing.announce(workspace, dataset.id, {mended.path: len(mended.content.getvalue())})
    uploads.receive(workspace, dataset.id, [mended])
    assert finished(workspace, dataset.id).classes == {"blue": 14, "pink": 14}


def test_an_upload_extends_a_data_set_and_outlives_it(workspace, source_folder):
    first = uploaded(workspace, pieces(source_folder))
    larger = uploads.begin(workspace, first.name, "source", extends=first.id)
    assert code_of(datasets.correct, workspace, larger.id) == "no_layout"
    cleanup.delete_dataset(workspace, first.id)
    uploads.receive(workspace, larger.id, pieces(source_folder / "red", "pink/{}".format))
    assert finished(workspace, larger.id).classes == {"blue": 14, "green": 14, "pink": 14, "red": 14}
