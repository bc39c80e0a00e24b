"""On the shared server, so each test undoes its damage."""

import errno
import json
import os
import resource
import sqlite3
import subprocess
from contextlib import closing, contextmanager

import psutil
import pytest

from acclimate.tasks.errors import explain
from tests.app.running import ACCLIMATE, environment
from tests.tasks.waiting import until

LARGE = bytes(range(256)) * 2**17


@contextmanager
def files_limited(server, size):
    """The system then refuses to write past `size` in any file, even for root."""
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)


def test_a_cut_model_is_named_and_never_sent(server, finished_job, model_file, target_folder):
    with closing(sqlite3.connect(server.home / "records.db")) as records:
        [files] = records.execute("SELECT files FROM versions WHERE id = ?", [finished_job]).fetchone()
    sha256, image = json.loads(files)["model.onnx/1"], next(target_folder.rglob("*.png")).read_bytes()
    whole = (stored := server.home / "storage" / sha256[:2] / sha256).read_bytes()
    stored.write_bytes(whole[:1000])
    try:
        answers = [server.api.get(f"/jobs/{finished_job}/{name}") for name in ("files/model.onnx", "bundle.zip")]
        answers.append(server.api.post(f"/jobs/{finished_job}/try", files={"file": image}))
        check = subprocess.run([ACCLIMATE, "check-storage"], env=environment(server.home), capture_output=True)
    finally:
        stored.write_bytes(whole)
    for answer in answers:
        assert (answer.status_code, answer.json()["code"]) == (500, "damaged_file")
        assert answer.json()["message"].startswith("model.onnx is damaged") and str(server.home) not in answer.text
    assert check.returncode == 1 and f"({finished_job}): model.onnx is damaged".encode() in check.stdout
    assert server.api.get(f"/jobs/{finished_job}/files/model.onnx").content == model_file.read_bytes()


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="Only Linux limits another process's files")
def test_an_upload_that_cannot_be_written_says_why_and_goes_on(server):
    upload, half = server.post("/uploads", json={"name": "large", "kind": "target"})["id"], len(LARGE) // 2

    def send(offset):
        form = {"path": "a.zip", "size": len(LARGE), "offset": offset}
        return server.api.post(f"/uploads/{upload}/chunks", data=form, files={"file": LARGE[offset : offset + half]})

    send(0).raise_for_status()
    for size in (half - 1000, half + 1000):  # the spooled request does not fit; the file does not
        with files_limited(server, size):
            refusal = send(half)
        assert refusal.status_code == 507 and "File too large" in refusal.json()["message"]
        assert server.get(f"/uploads/{upload}/files")[0]["received"] == half
    with files_limited(server, half):
        refusal = server.api.post(f"{server.url}/gradio_api/upload", files={"files": LARGE})
    assert refusal.status_code == 507 and "File too large" in refusal.text
    send(half).raise_for_status()
    assert [file.read_bytes() == LARGE for file in (server.home / "uploads" / upload).iterdir()] == [True]
    server.api.delete(f"/uploads/{upload}").raise_for_status()


@pytest.mark.skipif(not psutil.LINUX, reason="It reads /proc")
def test_uploads_are_spooled_in_the_home(server):
    def body():
        yield b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n' + LARGE[: 2**22]
        descriptors = f"/proc/{server.process.pid}/fd"
        until(lambda: any(f"{server.home}/tmp/" in os.path.realpath(each) for each in os.scandir(descriptors)), 30)
        yield b"\r\n--b--\r\n"

    server.api.post("/datasets", content=body(), headers={"Content-Type": "multipart/form-data; boundary=b"})
    [file] = server.post(f"{server.url}/gradio_api/upload", files={"files": b"path,label"})
    assert file.startswith(f"{server.home}/tmp/")


@pytest.mark.parametrize(
    ("number", "words"),
    [(errno.EDQUOT, "quota"), (errno.ENOSPC, "full"), (errno.EROFS, "Read-only"), (errno.EACCES, "Permission denied")],
)
def test_only_the_command_line_is_told_the_path(number, words):
    error = OSError(number, os.strerror(number), "/home/a")
    assert words in explain(error).message and "/home/a" not in explain(error).message
    assert "/home/a" in explain(error, with_path=True).message
    assert words in explain(RuntimeError(f"I/O error: {os.strerror(number)} (os error {number})")).message
