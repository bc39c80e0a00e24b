"""Running the installed `acclimate` command as a user would."""

import os
import re
import shutil
import sqlite3
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path

import httpx

from tests.samples import share_traces
from tests.tasks.waiting import until

ACCLIMATE = Path(sysconfig.get_path("scripts"), "acclimate")


def environment(home, **settings):
    share_traces(home / "cache")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("ACCLIMATE_")}
    return inherited | {"ACCLIMATE_HOME": str(home)} | settings


def copy_home(original, home):
    """The records and files of a server that may be running."""
    shutil.copytree(original / "storage", home / "storage")
    with closing(sqlite3.connect(original / "records.db")) as records:
        records.execute("VACUUM INTO ?", [str(home / "records.db")])


class Server:
    """`acclimate serve` on a free port. `url` is its address, and `api` an HTTP client below /api/v1."""

    def __init__(self, home, folder, *flags, **settings):
        self.home, self._command = home, [ACCLIMATE, "serve", "--port", "0", *flags]
        self._options = {"cwd": folder, "env": environment(home, **settings)}

    def __enter__(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.PIPE, **self._options)
        self.url = re.search(r"http://\S+", self.process.stdout.readline().decode())[0]
        self.api = httpx.Client(base_url=f"{self.url}/api/v1", timeout=120, trust_env=False)
        return self

    def __exit__(self, *_):
        self.api.close()
        self.process.terminate()
        # The worker and its training process hold the same pipe, so this also waits for them to end.
        self.process.communicate(timeout=120)

    def get(self, route, **params):
        return self._json(self.api.get(route, params=params))

    def post(self, route, **request):
        return self._json(self.api.post(route, **request))

    def add_domains(self, archives):
        return {
            f"{kind}_id": self.post("/datasets", data={"name": kind, "kind": kind}, files={"file": file.read_bytes()})[
                "id"
            ]
            for kind, file in archives.items()
        }

    def outcome(self, job_id):
        """Wait for the job to end, and return it."""
        until(lambda: self.get(f"/jobs/{job_id}")["finished_at"])
        return self.get(f"/jobs/{job_id}")

    @staticmethod
    def _json(response):
        assert response.is_success, response.text
        return response.json() if response.content else None
