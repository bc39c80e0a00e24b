"""Running a real worker."""

import subprocess
from contextlib import contextmanager

from acclimate.tasks.jobs import roster
from tests.app.running import ACCLIMATE, environment
from tests.services import kill_tree
from tests.tasks.waiting import until


@contextmanager
def worker(workspace, urls, folder):
    """Yield the process of a real worker with a home of its own, and a function that reads its log."""
    variables = environment(folder / "helper", **{f"ACCLIMATE_{key.upper()}": url for key, url in urls.items()})
    with (folder / "log").open("wb") as log:
        process = subprocess.Popen([ACCLIMATE, "worker"], env=variables, stderr=log)
    try:
        until(lambda: roster.browse(workspace))
        yield process, (folder / "log").read_text
    finally:
        kill_tree(process)
