import hashlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from acclimate.core.errors import AcclimateError
from acclimate.core.files import file_sha256
from acclimate.tasks.datasets import datasets, ingest, label_tables
from acclimate.tasks.datasets.thumbnails import thumbnail
from acclimate.tasks.errors import Damaged, Unreachable
from acclimate.tasks.store import checking, circuit_breaker, hashes, holdings, remote
from acclimate.tasks.store.records import JobRow, ShardRow, TableRow, VersionRow
from acclimate.tasks.store.storage import Storage
from acclimate.tasks.store.workspace import Workspace

CONTENT = bytes(range(256)) * 8192
SHA256 = hashlib.sha256(CONTENT).hexdigest()
DAMAGES = {"cut": CONTENT[:1000], "changed": CONTENT[::-1], "empty": b"", "missing": None}


@pytest.fixture(params=["folder", "bucket"])
def storage(request, tmp_path):
    where = tmp_path / "storage" if request.param == "folder" else request.getfixturevalue("seaweed").new_url()
    storage = Storage(where, tmp_path / "downloads")
    storage.write_mark("id")
    (tmp_path / "original").write_bytes(CONTENT)
    storage.put(tmp_path / "original", SHA256)
    return storage


def damage(storage, sha256, content):
    """In the storage itself, with no good copy left on this machine."""
    if not storage._is_local:
        storage.place(sha256).unlink(missing_ok=True)
    key = storage._key(sha256)
    storage._files.rm_file(key) if content is None else storage._files.pipe_file(key, content)


def test_a_damaged_file_is_named_and_storing_it_again_mends_it(storage, tmp_path):
    for content in DAMAGES.values():
        assert storage.fetch(SHA256).read_bytes() == CONTENT
        damage(storage, SHA256, content)
        with pytest.raises(Damaged, match=r"^model\.onnx is damaged") as refusal:
            storage.fetch(SHA256, "model.onnx")
        assert refusal.value.sha256 == SHA256
        storage.put(tmp_path / "original", SHA256)
    assert storage.fetch(SHA256).read_bytes() == CONTENT


def test_a_large_file_is_hashed_once(storage, monkeypatch):
    hashed = []
    monkeypatch.setattr(hashes, "file_sha256", lambda file: hashed.append(file) or file_sha256(file))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(storage.fetch, [SHA256] * 20))[:1] == hashed


@pytest.mark.parametrize("storage", ["bucket"], indirect=True)
def test_a_damaged_copy_is_fetched_again(storage):
    for content in DAMAGES.values():
        copy = storage.fetch(SHA256)
        copy.unlink() if content is None else copy.write_bytes(content)
        assert storage.fetch(SHA256).read_bytes() == CONTENT


def test_a_storage_that_is_gone_is_not_taken_for_damage(storage):
    storage._files.rm(storage._root, recursive=True)
    with pytest.raises(AcclimateError, match="whole storage is gone"):
        storage.fetch(SHA256)


def test_a_damaged_thumbnail_is_made_again_and_an_upload_mends_its_image(tmp_path, target_folder):
    workspace = Workspace(tmp_path)
    image = datasets.images(workspace, ingest.add_folder(workspace, target_folder, "field", "target").id).items[0]
    file = thumbnail(workspace, image.sha256)
    good = file.read_bytes()
    for content in (good[:-100], good[:-100] + bytes(98) + good[-2:], b""):
        file.write_bytes(content)
        assert thumbnail(workspace, image.sha256).read_bytes() == good

    damage(workspace.storage, image.sha256, b"cut")
    with pytest.raises(Damaged):
        thumbnail(workspace, image.sha256, "large")
    ingest.add_folder(workspace, target_folder, "again", "target")
    assert workspace.storage.fetch(image.sha256).read_bytes() == Path(target_folder, image.path).read_bytes()


def test_the_check_names_each_damaged_file_as_users_know_it(workspace, job, done, target_folder, tmp_path):
    def found():
        return sorted((holder, name) for _, findings in checking.check(workspace) for holder, name, _ in findings)

    table = label_tables.add(workspace, io.BytesIO(b"path,label"), "labels.csv")
    (tmp_path / "features").write_bytes(b"features")
    with workspace.transaction() as session:
        files = {"clean": file_sha256(tmp_path / "features")}
        session.add(shard := ShardRow(dataset_id=job.target_id, key="k", images=[], files=files))
        row = session.get_one(JobRow, done)
        row.checkpoints = {"state": (report := session.get_one(VersionRow, done).files["version.npz"])}
        others = report, files["clean"], session.get_one(TableRow, table.id).sha256
        holdings.hold(session, job.target_id, ["0" * 64])  # as while it is being stored
    holdings.store_named(workspace, shard.id, {"clean": tmp_path / "features"})
    assert found() == []

    image = datasets.images(workspace, job.target_id).items[3]
    for sha256, content in zip((image.sha256, *others), DAMAGES.values(), strict=True):
        damage(workspace.storage, sha256, content)
    assert found() == [
        ("An uploaded table or model", "labels.csv"),
        ("Data set 'field'", "a shard of its features"),
        ("Data set 'field'", image.path),
        (f"Job 'studio → field' ({done})", "checkpoint state"),
        (f"Version 1 of 'studio → field' ({done})", "version.npz"),
    ]


def test_the_check_reads_the_storage_and_not_a_copy(storage, tmp_path):
    storage.fetch(SHA256)
    assert storage.is_intact(SHA256, tmp_path)
    storage._files.pipe_file(storage._key(SHA256), DAMAGES["changed"])
    assert not storage.is_intact(SHA256, tmp_path)


def test_options_in_the_url_have_their_types(tmp_path):
    url = "s3://b?key=1&secret=true&endpoint_url=http://127.0.0.1:1&"
    files, _ = remote.open_url(url + 'anon=false&use_ssl=0&max_concurrency=2&client_kwargs={"region_name":"x"}')
    assert (files.key, files.secret, files.client_kwargs) == ("1", "true", {"region_name": "x"})
    assert (files.anon, files.use_ssl, files.max_concurrency) == (False, False, 2)
    with pytest.raises(AcclimateError, match="anon: Input should be a valid boolean"):
        Storage(url + "anon=flase", tmp_path)


@pytest.fixture
def refusing(tmp_path):
    """A storage whose server gives every write the same answer."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            answering.headers = [name.lower() for name in self.headers]
            self.answer(server.status, server.body)

        do_POST = do_PUT

        def do_HEAD(self):
            self.answer(200 if server.answers_reads else server.status, b"")

        def answer(self, status, body):
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

    def answering(status, body, answers_reads=True):
        server.status, server.body, server.answers_reads = status, body.encode(), answers_reads
        options = 'key=a&secret=b&config_kwargs={"retries":{"max_attempts":0}}'
        return Storage(f"s3://b/root?endpoint_url=http://127.0.0.1:{server.server_port}&{options}", tmp_path)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield answering
        server.shutdown()


def test_a_full_bucket_is_no_outage_to_sit_out(refusing, monkeypatch):
    def failure(storage):
        with pytest.raises(AcclimateError) as refusal:
            storage.put(Path(__file__), SHA256)
        assert isinstance(refusal.value, Unreachable) == (refusal.value.code == "storage_unreachable")
        return refusal.value.code

    monkeypatch.setattr(circuit_breaker, "_SLOW_SECONDS", 1000)  # so that each call reaches the server
    for status, code, expected in (
        (507, "XMinioStorageFull", "storage_full"),
        (400, "XMinioAdminBucketQuotaExceeded", "storage_full"),
        (403, "QuotaExceeded", "storage_full"),
        (400, "EntityTooLarge", "storage_refused"),
        (503, "ServiceUnavailable", "storage_unreachable"),
        (500, "InternalError", "storage_unreachable"),
    ):
        storage = refusing(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>")
        assert failure(storage) == expected
    storage._failing_since[SHA256] -= 121
    assert failure(storage) == "storage_full"
    refusing(500, "", answers_reads=False)
    assert failure(storage) == failure(storage) == "storage_unreachable"


def test_a_write_carries_one_checksum_since_r2_refuses_two(refusing):
    refusing(200, "").put(Path(__file__), SHA256)
    assert [name for name in refusing.headers if "md5" in name or "checksum" in name] == ["content-md5"]


def test_a_refusal_within_a_bulk_delete_is_raised(refusing):
    refusal = "<Error><Key>a</Key><Code>AccessDenied</Code><Message>It is locked</Message></Error>"
    with pytest.raises(AcclimateError, match=r"refused.*It is locked"):
        refusing(200, f"<DeleteResult>{refusal}</DeleteResult>").delete([SHA256])
