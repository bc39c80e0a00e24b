"""Running the installed `acclimate` command, and timing it."""

import os
import re
import subprocess
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ACCLIMATE = Path(sysconfig.get_path("scripts"), "acclimate")


def seconds_for(*command: object, home: Path | None = None) -> float:
    start = time.perf_counter()
    subprocess.run(list(map(str, command)), env=_environment(home), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


@contextmanager
def serving(*arguments: object, home: Path | None = None) -> Iterator[tuple[str, int]]:
    """Yield the server's URL and its process's id."""
    command = [str(ACCLIMATE), *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, env=_environment(home), stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield re.findall(r"http://\S+", process.stdout.readline())[0], process.pid
        finally:
            process.terminate()


def _environment(home: Path | None) -> dict[str, str]:
    return os.environ | ({"ACCLIMATE_HOME": str(home)} if home else {})
