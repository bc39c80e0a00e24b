"""The slowest answer while the database, the broker or the storage hangs, and whether the jobs then finish.

python -m benchmarks.hangs {cluster,sqlite} [--only REGEX]
"""

import argparse
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from tenacity import RetryError

from benchmarks.running import ACCLIMATE, serving
from tests import samples
from tests.services import PostgreSQL, Redis, Relay, SeaweedFS, kill_tree
from tests.tasks.waiting import until

TARGET_SECONDS = 15
CROWD = 6
"""Copies of each request at once, which makes over twice as many as the server has threads."""
PAUSE_SECONDS = 5.5
"""Before a lone request, so that the server has forgotten the last one's failure."""

Hang = Callable[[], AbstractContextManager[object]]
Request = Callable[[], httpx.Response]


class Site:
    """A server with one finished job."""

    def __init__(self, client: httpx.Client, folder: Path) -> None:
        self.client, self.folder, self.jobs = client, folder, list[str]()
        for kind, seed in (("source", 1), ("target", 2)):
            shutil.make_archive(str(folder / kind), "zip", samples.write_domain(folder / kind, 12, seed))
        samples.write_transformer(folder / "vit")
        weights = [("files", (file.name, file.read_bytes())) for file in (folder / "vit").iterdir()]
        backbone = client.post("/backbones", files=weights).json()["backbone"]
        self.domains = {f"{kind}_id": self.upload(kind).json()["id"] for kind in ("source", "target")}
        self.config = {"backbone": backbone, "image_size": 32, "method": "source-only", "quality": "quick"}
        self.done = self.submit().json()["id"]
        assert self.outcomes() == {"succeeded": 1}

    def upload(self, kind: str) -> httpx.Response:
        archive = (self.folder / f"{kind}.zip").read_bytes()
        return self.client.post("/datasets", data={"name": kind, "kind": kind}, files={"file": archive})

    def submit(self, steps: int = 20) -> httpx.Response:
        response = self.client.post("/jobs", json=self.domains | {"config": self.config | {"steps": steps}})
        self.jobs += [response.json()["id"]] if response.is_success else []
        return response

    def status(self, job_id: str) -> Any:
        return self.client.get(f"/jobs/{job_id}").json().get("status")

    def outcomes(self) -> Counter[str]:
        """Of the first two jobs since the last call. The others are cancelled, to save time."""
        jobs, others, self.jobs = self.jobs[:2], self.jobs[2:], []
        for job in others:
            self.client.post(f"/jobs/{job}/cancel")
        with suppress(RetryError):
            until(lambda: {self.status(job) for job in jobs} <= {"succeeded", "failed"}, 600)
        return Counter(map(self.status, jobs))

    def requests(self) -> dict[str, Request]:
        client, job = self.client, f"/jobs/{self.done}"
        image, site = next((self.folder / "target").rglob("*.png")).read_bytes(), client.base_url.join("/")
        sha256 = client.get(f"/datasets/{self.domains['target_id']}/images").json()["items"][0]["sha256"]
        upload = client.post("/uploads", json={"name": "open", "kind": "target"}).json()["id"]
        spares = [
            client.post("/datasets", data={"name": "spare", "kind": "target"}, files={"file": image + bytes(n)})
            for n in range(1, CROWD + 2)
        ]
        of_job = ("", "/predictions", "/files/model.onnx", "/sorted.zip", "/bundle.zip")
        reads = ("/jobs", *(job + each for each in of_job), f"/thumbnails/{sha256}", f"{site}health/ready", f"{site}")
        return {f"GET {route}": partial(client.get, route) for route in reads} | {
            "rename": partial(client.patch, job, json={"name": "renamed"}),
            "try": partial(client.post, f"{job}/try", files={"file": image}),
            "table": partial(client.post, "/tables", files={"file": b"path,label"}),
            "files": partial(client.post, f"/uploads/{upload}/files", data={"paths": '["a"]'}, files={"files": image}),
            "archive": partial(self.upload, "target"),
            "delete": lambda: client.delete(f"/datasets/{spares.pop().json()['id']}"),
            "submit": self.submit,
        }


def timed(name: str, request: Request) -> tuple[float, str, str]:
    """Its seconds and its name; and `ok`, `clear` for a 503 that names the neighbour, or whatever else came."""
    start = time.perf_counter()
    try:
        response = request()
        is_clear = response.status_code == 503 and any(word in response.text for word in ("_unreachable", "false"))
        answer = "ok" if response.is_success else "clear" if is_clear else f"{response.status_code} {response.text}"
    except httpx.HTTPError as error:
        answer = type(error).__name__
    return time.perf_counter() - start, name, answer


def measure(site: Site, title: str, hang: Hang, copies: Path | None) -> bool:
    """A job is running when the hang begins. `copies` is emptied, so that each request needs the storage."""
    requests, running = site.requests(), site.submit(steps=1000).json()["id"]
    until(lambda: site.status(running) == "running", 600)
    if copies:
        shutil.rmtree(copies, ignore_errors=True)
    with hang(), ThreadPoolExecutor(CROWD * len(requests)) as pool:
        crowd = list(pool.map(timed, [*requests] * CROWD, [*requests.values()] * CROWD))
        alone: list[tuple[float, str, str]] = []
        for name, request in requests.items():
            if not alone or alone[-1][0] > 1:
                time.sleep(PAUSE_SECONDS)
            alone.append(timed(name, request))
    time.sleep(PAUSE_SECONDS)
    answers, outcomes = Counter(answer for _, _, answer in crowd + alone), site.outcomes()
    site.submit()  # A worker that ended the waiting jobs may still never hear of a new one.
    outcomes += site.outcomes()
    slowest = [f"{max(each)[0]:.1f} s ({max(each)[1].replace(site.done, 'ID')[:40]})" for each in (alone, crowd)]
    print(f"| {title} | {' | '.join(slowest)} | {dict(answers)} | {dict(outcomes)} |", flush=True)
    return max(crowd + alone)[0] <= TARGET_SECONDS and {*answers} <= {"ok", "clear"} and {*outcomes} == {"succeeded"}


@contextmanager
def locked(file: Path) -> Iterator[None]:
    with closing(sqlite3.connect(file, timeout=60)) as rival:
        rival.execute("BEGIN EXCLUSIVE")
        yield


def run(setup: str, only: str, folder: Path) -> list[bool]:
    home, hangs = folder / "server", dict[str, Hang]({"Nothing hangs": nullcontext})
    with ExitStack() as stack:
        for role, kind in {"database": PostgreSQL, "broker": Redis, "storage": SeaweedFS}.items():
            os.environ[f"ACCLIMATE_{role.upper()}_URL"] = ""
            if setup == "cluster":
                relay = stack.enter_context(Relay(service := stack.enter_context(kind())))
                os.environ[f"ACCLIMATE_{role.upper()}_URL"] = relay.new_url()
                hangs[f"{kind.__name__} is frozen"] = service.frozen
                hangs[f"Open connections to {kind.__name__} stall for good"] = partial(stalled, relay)
            elif role != "storage":
                file = home / ("records.db" if role == "database" else "queue.db")
                hangs[f"SQLite's {file.name} is locked"] = partial(locked, file)
        url, _ = stack.enter_context(serving("serve", "--no-worker", home=home))
        own = {"ACCLIMATE_HOME": str(folder / "worker" if setup == "cluster" else home)}
        log = stack.enter_context((folder / "worker.log").open("w"))
        stack.callback(kill_tree, subprocess.Popen([ACCLIMATE, "worker"], env=os.environ | own, stderr=log))
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        client = httpx.Client(base_url=f"{url}/api/v1", timeout=60, limits=limits, trust_env=False)
        site = Site(stack.enter_context(client), folder)
        copies = home / "cache" if setup == "cluster" else None
        return [measure(site, title, hang, copies) for title, hang in hangs.items() if re.search(only, title)]


def stalled(relay: Relay) -> AbstractContextManager[None]:
    relay.stall()
    return nullcontext()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", choices=["cluster", "sqlite"], help="cluster is PostgreSQL, Redis and SeaweedFS")
    parser.add_argument("--only", default="", help="the hangs whose titles match")
    options = parser.parse_args()
    os.environ |= {"OMP_NUM_THREADS": "1", "AWS_EC2_METADATA_DISABLED": "true"}
    print("| Hang | Slowest alone | Slowest in a crowd | Answers | Jobs afterwards |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        passed = run(options.setup, options.only, Path(folder))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
