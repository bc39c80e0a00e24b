import io
import zipfile

from acclimate.core.report import zipping
from acclimate.core.report.zipping import zipped


def contents(chunks):
    archive = zipfile.ZipFile(io.BytesIO(b"".join(chunks)))
    return {name: archive.read(name) for name in archive.namelist()}


def test_files_and_texts_come_back_under_their_names(tmp_path):
    (tmp_path / "image").write_bytes(bytes(range(256)))
    members = {"猫/größe.png": tmp_path / "image", "card.md": "a → b", "empty": ""}
    expected = {"猫/größe.png": bytes(range(256)), "card.md": "a → b".encode(), "empty": b""}
    assert contents(zipped(members.items())) == expected


def test_a_huge_file_starts_at_once_as_zip64(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(5 * 2**30)
    first = next(zipped([("huge", tmp_path / "huge"), ("never reached", tmp_path / "absent")]))
    assert (len(first), first[:6]) == (2**20, b"PK\x03\x04\x2d\x00")  # needs version 4.5 to extract


def test_the_archive_is_whole_wherever_a_chunk_ends(monkeypatch):
    monkeypatch.setattr(zipping, "_CHUNK", 128)
    for size in range(128):
        assert contents(zipped([("a", "x" * size), ("b", "y")])) == {"a": b"x" * size, "b": b"y"}
