"""The device that a worker's jobs get, and its speed, found without importing torch into the worker."""

import json
import shutil
import subprocess
import sys
import timeit

import numpy as np

_SIDE = 1024
_CPU_EFFICIENCY = 0.7  # of an encoder's layers in float32, against one large product of matrices


def find_device() -> tuple[str, float]:
    """Return the device's name and its speed in GFLOPS. torch is asked only where NVIDIA's driver is installed."""
    if shutil.which("nvidia-smi"):
        told = subprocess.check_output([sys.executable, "-P", "-m", "acclimate.core.encoders.devices"], text=True)
        name, speed = json.loads(told.splitlines()[-1])
        if name != "cpu":
            return name, speed
    square = np.ones((_SIDE, _SIDE), dtype=np.float32)
    seconds = min(timeit.repeat(lambda: square @ square, number=1, repeat=5))
    return "cpu", _CPU_EFFICIENCY * 2 * _SIDE**3 / seconds / 1e9
