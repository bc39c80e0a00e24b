"""A team's server, behind nginx as docs/teams.md sets it up: with TLS and under a sub-path."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import zipfile
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from acclimate.tasks.accounts import accounts
from acclimate.tasks.store.workspace import Workspace
from tests.app.pages.browsing import FITS, attach, choose, fill, follow, press, table, unfold
from tests.app.pages.conftest import PATIENCE
from tests.app.running import Server, copy_home
from tests.samples import QUICK
from tests.services import Service

DOC = Path(__file__).parents[3] / "docs" / "teams.md"
PASSWORD = "a long phrase"


class Nginx(Service):
    def __init__(self, upstream):
        self.upstream = upstream

    @staticmethod
    def program():
        return shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")

    def prepare(self):
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
        files = "-keyout", "example.org.key", "-out", "example.org.crt"
        subprocess.run([*request.split(), *files], check=True, capture_output=True, **self.options)
        site = re.search(r"```nginx\n(.*?)```", DOC.read_text("utf-8"), re.DOTALL)[1]
        local = {"443": f"127.0.0.1:{self.port}", "/etc/ssl": str(self.folder), "http://127.0.0.1:7860": self.upstream}
        site = re.sub("|".join(local), lambda found: local[found[0]], site)
        folders = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        process = "daemon off; master_process off; pid pid; error_log stderr; events {}"
        (self.folder / "nginx.conf").write_text(f"{process} http {{ access_log off; {folders} {site} }}")
        self.url = f"https://127.0.0.1:{self.port}/acclimate/"

    def command(self):
        return [self.program(), "-p", self.folder, "-c", "nginx.conf"]

    def ping(self):
        socket.create_connection(("127.0.0.1", self.port)).close()


@pytest.fixture(scope="module")
def proxy(server, finished_job, tmp_path_factory):
    if not Nginx.program():
        (pytest.fail if os.environ.get("ACCLIMATE_TESTS_NEED_SERVERS") else pytest.skip)("nginx is not installed")
    home = tmp_path_factory.mktemp("home")
    copy_home(server.home, home)
    accounts.add(Workspace(home), "ada", PASSWORD)
    with Server(home, home) as own, Nginx(own.url) as nginx:
        yield nginx


@pytest.fixture
def page(window, proxy):
    """Fails its test on a script's error, on a missing file, or on a request outside the sub-path."""
    browser = window.browser.new_context(base_url=proxy.url, ignore_https_errors=True, reduced_motion="reduce")
    page = browser.new_page()
    page.set_default_timeout(PATIENCE)
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("response", lambda response: response.status >= 400 and errors.append(response.url))
    page.on("request", lambda request: requests.append(request.url))
    yield page
    browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith((proxy.url, "data:", "blob:"))] == []


def log_in(page, name):
    page.get_by_label("Name").fill(name)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Log in")


def test_a_team_works_behind_nginx(page, proxy, finished_job, archives, target_folder, tmp_path):
    page.goto("account")
    log_in(page, "ada")
    page.get_by_role("link", name="Manage the team").click()
    [cookie] = page.context.cookies()
    assert (cookie["path"], cookie["secure"]) == ("/acclimate/", True)
    page.get_by_label("The new project's name").fill("<b>Birds")
    press(page, "Make a project")
    expect(page.get_by_role("row", name="<b>Birds")).to_contain_text("ada")
    page.get_by_label("The new account's name").fill("eve")
    page.get_by_label("Its password").fill(PASSWORD)
    press(page, "Make an account")
    page.get_by_role("row", name="<b>Birds").get_by_label("Add a member").select_option("eve")
    page.get_by_role("row", name="<b>Birds").get_by_label("Take eve out").click()
    expect(page.get_by_label("Take eve out")).to_have_count(1)
    page.set_viewport_size({"width": 375, "height": 720})
    assert page.evaluate(FITS)

    large = Path(shutil.copy(archives["source"], tmp_path))
    with zipfile.ZipFile(large, "a") as archive:
        archive.writestr("notes.bin", bytes(9 * 2**20))  # so that it goes in chunks
    page.get_by_role("link", name="New model").first.click()
    page.get_by_label("Project").select_option(label="<b>Birds")
    page.wait_for_url("**/new?project=*")
    choose(page, "source", large)
    choose(page, "target", target_folder)
    expect(page.locator("[data-ready]")).to_have_count(2)
    unfold(page, "Advanced")
    fill(page, **QUICK)
    attach(page, "Labels that teach", table(tmp_path / "known.csv", {"red/0.png": "red"}))
    press(page, "Start")
    page.wait_for_url("**/acclimate/model?id=*")
    expect(page.locator("header", has_text="by ada in <b>Birds")).to_be_visible()
    job = page.url
    press(page, "Cancel")
    expect(page.get_by_text("The job was cancelled")).to_be_visible()

    page.goto(f"job?id={finished_job}")
    page.wait_for_function("document.querySelector('button.tile img')?.naturalWidth")
    follow(page, "Use")
    page.get_by_text("More files").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="bundle.zip").click()
    assert "model.onnx" in zipfile.ZipFile(download.value.path()).namelist()

    trusted = ssl.create_default_context(cafile=proxy.folder / "example.org.crt")
    with httpx.Client(verify=trusted, trust_env=False, cookies={cookie["name"]: cookie["value"]}) as client:
        assert client.get(f"{proxy.url}api/v1/openapi.json").json()["servers"] == [{"url": "/acclimate"}]
        assert client.get(proxy.url.rstrip("/")).headers["location"] == proxy.url
    for name in ("Models", "Data sets", "Account"):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.get_by_role("heading", name=name.replace("Account", "ada"))).to_be_visible()
        expect(page.get_by_text("<b>Birds").last).to_be_visible()
        assert page.evaluate(FITS)

    press(page, "Log out")
    page.wait_for_url("**/acclimate/login")
    page.goto(job)
    log_in(page, "eve")
    expect(page.get_by_role("alert")).to_have_text("There is no such model.")


def test_a_proxys_own_limit_is_named(window, archives):
    page = window.new_page()
    page.route("**/api/v1/uploads/*/files", lambda route: route.fulfill(status=413, body="<html>"))
    page.goto("/new")
    choose(page, "source", archives["source"])
    expect(page.locator(".complaint")).to_contain_text("client_max_body_size")
    page.close()
