"""Against a hub, a proxy and a SOCKS proxy on loopback."""

import hashlib
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants

from acclimate.core.contract.hub import hub_file
from acclimate.core.encoders.licence import licence_of
from acclimate.core.encoders.loading import load_encoder
from acclimate.core.errors import AcclimateError
from tests.samples import write_convnet, write_transformer
from tests.services import free_ports

REFUSALS = {
    "gated": (403, "GatedRepo"),
    "private": (401, "RepoNotFound"),
    "branchless": (404, "RevisionNotFound"),
    "empty": (404, "EntryNotFound"),
    "blocked": (403, ""),
    "down": (503, ""),
}


class Hub(BaseHTTPRequestHandler):
    """It is also an HTTP proxy that wants a password, and a SOCKS proxy to itself."""

    def handle(self):
        if self.connection.recv(1, socket.MSG_PEEK) == b"\5":
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            self.server.asked.append(("SOCKS", self.rfile.read(10)))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
        super().handle()

    def do_HEAD(self):
        self.server.asked.append((self.command, self.path))
        _, _, model, *_, name = self.path.split("/")
        file = self.server.folder / model / name
        status, code = (200, "") if file.is_file() else REFUSALS.get(model, REFUSALS["empty"])
        content = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        facts = {"ETag": hashlib.sha256(content).hexdigest(), "Content-Length": len(content), "X-Repo-Commit": "1" * 40}
        for header, value in (facts | {"X-Error-Code": code}).items():
            self.send_header(header, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_CONNECT(self):
        self.server.asked.append((self.command, self.path))
        self.send_error(407)

    def log_message(self, *_):
        pass


@pytest.fixture
def local_hub(tmp_path, monkeypatch):
    def use(scheme="http", proxy=""):
        endpoint = f"{scheme}://{server.address}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setenv("ALL_PROXY", proxy)
        huggingface_hub.close_session()

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.folder, server.asked, server.use, server.address = tmp_path, [], use, f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        use()
        yield server
        server.shutdown()
    huggingface_hub.close_session()


@pytest.mark.parametrize(
    ("name", "write"),
    [("team/vit", write_transformer), ("team/convnet", write_convnet), ("test_resnet.r160_in1k", write_convnet)],
)
def test_cached_weights_load_behind_a_proxy_that_refuses(local_hub, name, write):
    write(local_hub.folder / name.removeprefix("team/"))
    local_hub.use(proxy=f"socks5://{local_hub.address}")
    downloaded = load_encoder(name, 32).fingerprint()
    assert {command for command, _ in local_hub.asked} == {"SOCKS", "HEAD", "GET"}
    local_hub.use("https", proxy=f"http://{local_hub.address}")
    local_hub.asked.clear()
    encoder = load_encoder(name, 32)
    assert (encoder.fingerprint(), local_hub.asked) == (downloaded, [])
    assert licence_of(name, encoder) in (None, "apache-2.0")


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("gated", "accept its terms at .*/team/gated, and set HF_TOKEN"),
        ("private", "no such repository.*HF_TOKEN"),
        ("branchless@v2", "no such branch"),
        ("empty", "no such file"),
        ("blocked", "refused with 403"),
        ("down", "answered 503. Try again"),
    ],
)
def test_a_refusal_says_what_to_do(local_hub, model, advice):
    with pytest.raises(AcclimateError, match=advice):
        load_encoder(f"team/{model}", 32)


@pytest.mark.parametrize(
    ("proxy", "cause"),
    [
        ("http://ada:secret@{hub}", "407"),
        ("socks5://ada:secret@{closed}", "refused"),
        ("ftp://ada:secret@{hub}", "scheme"),
    ],
)
def test_a_proxy_that_fails_is_named_without_its_password(local_hub, proxy, cause):
    local_hub.use("https", proxy.format(hub=local_hub.address, closed=f"127.0.0.1:{free_ports(1)[0]}"))
    with pytest.raises(AcclimateError, match=f"cannot be reached .*{cause}.*HTTPS_PROXY") as refusal:
        hub_file("team/vit", "config.json")
    assert "secret" not in refusal.value.message


def test_a_cache_that_cannot_be_written_is_named(local_hub):
    write_transformer(local_hub.folder / "vit")
    (local_hub.folder / "cache").touch()
    with pytest.raises(AcclimateError, match=r"cannot be written.*HF_HOME"):
        hub_file("team/vit", "config.json")


def test_gnomes_spelling_of_a_socks_proxy_is_understood():
    code = "import acclimate.core, httpx, httpx2; httpx.Client(), httpx2.Client()"
    subprocess.run([sys.executable, "-c", code], env=os.environ | {"all_proxy": "socks://127.0.0.1:9/"}, check=True)
