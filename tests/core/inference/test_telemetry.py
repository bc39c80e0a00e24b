"""Each way in turns onnxruntime's telemetry off before the library loads."""

import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[3]
# The hook stops an import that would report, so that a failing test sends nothing either.
WATCHED = """
import os, runpy, sys

def watch(event, arguments):
    if event == "import" and arguments[0].startswith("onnxruntime") and os.getenv("ORT_DISABLE_TELEMETRY") != "1":
        sys.exit("onnxruntime was about to load with its telemetry on")

sys.addaudithook(watch)
{}
assert "onnxruntime" in sys.modules
"""


@pytest.mark.parametrize(
    "start",
    [
        "import acclimate.core.inference.model",
        "import acclimate.app, onnxruntime",
        "runpy.run_path('core/report/bundle/predict.py')",
    ],
)
def test_onnxruntime_loads_with_no_telemetry_and_stores_no_id(start, tmp_path):
    bare = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}  # onnxruntime is silent anyway where it sees CI's variables
    command = [sys.executable, "-c", WATCHED.format(start)]
    ended = subprocess.run(command, env=bare, cwd=PROJECT, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    assert list(tmp_path.iterdir()) == []
