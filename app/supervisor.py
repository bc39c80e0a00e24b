"""The worker that `acclimate serve` keeps beside it. Run as a module, this is that worker's process."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from acclimate.app.settings import load_settings
from acclimate.tasks.worker.worker import work

_GRACE_SECONDS = 20


class Supervisor:
    """A context manager that keeps one worker running, and starts it again if it dies."""

    def __enter__(self) -> None:
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._keep_running, daemon=True)
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def _keep_running(self) -> None:
        while not self._stopping.is_set():
            # -P keeps a user's own celery.py off the import path. In its own session the worker misses Ctrl-C.
            command = [sys.executable, "-P", "-m", __name__]
            with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:
                while not self._stopping.wait(2) and process.poll() is None:
                    pass
                with suppress(subprocess.TimeoutExpired):
                    process.communicate(timeout=_GRACE_SECONDS)  # closes its stdin, which asks it to stop
                process.kill()


def _stop_with_the_server() -> None:
    os.read(sys.stdin.fileno(), 1)  # returns when the pipe closes, even if the server was killed
    signal.raise_signal(signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_the_server, daemon=True).start()
    work(load_settings().workspace())
