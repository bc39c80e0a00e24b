import hashlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from core.errors import AcclimateError
from tasks.datasets import datasets, ingest
from tasks.datasets.thumbnails import thumbnail
from tasks.errors import Damaged
from tasks.store import hashes
from tasks.store.storage import Storage
from tasks.store.workspace import Workspace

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
    hashed, digest = [], hashes.digest
    monkeypatch.setattr(hashes, "digest", lambda file: hashed.append(file) or digest(file))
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
