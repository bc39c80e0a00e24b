"""The device that a job trains on."""

import json
import logging
import os
import re
import shutil
import subprocess
import timeit

import torch

from acclimate.core.contract.config import JobConfig
from acclimate.core.errors import AcclimateError

_NO_GPU = "PyTorch finds no GPU: check the driver."


def gpu_too_old() -> str | None:
    """Return a message for the user if there is a GPU that the installed PyTorch cannot use, or else None."""
    if not torch.cuda.is_available():
        return _unseen_gpu()
    built = re.findall(r"sm_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    if not built or (has := torch.cuda.get_device_capability()) >= (needs := min((int(a), int(b)) for a, b in built)):
        return None
    return (
        f"The GPU {torch.cuda.get_device_name()} has compute capability {has[0]}.{has[1]}, and this PyTorch needs "
        f"{needs[0]}.{needs[1]}. To use it, install a build of PyTorch for an older CUDA."
    )


def _unseen_gpu() -> str | None:
    """Return a message if the driver lists a GPU that PyTorch does not see, unless the user has hidden it."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    if (listed := subprocess.run(query, capture_output=True, text=True, check=False)).returncode or not listed.stdout:
        return None
    if not torch.version.cuda:
        return "There is a GPU, but this build of PyTorch has no CUDA. To use it, install one that has."
    return (
        f"There is a GPU, but PyTorch cannot use it. Its driver, {listed.stdout.split()[0]}, may be too old for CUDA "
        f"{torch.version.cuda}. Update the driver, or install a build of PyTorch for an older CUDA."
    )


def device_for(config: JobConfig) -> torch.device:
    """Return the device that a job trains on. For a GPU, also turn off TF32 and ask for deterministic kernels."""
    if config.device == "cuda" and (obstacle := gpu_too_old() or (None if torch.cuda.is_available() else _NO_GPU)):
        raise AcclimateError("no_gpu", f"The job asks for the device cuda. {obstacle} Or choose the device auto.")
    if config.device == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if obstacle := gpu_too_old():
        logging.getLogger(__name__).warning("Using the CPU. %s", obstacle)
        return torch.device("cpu")
    # TF32, cuDNN's default, keeps 10 bits of each number. A ConvNet would then differ from its exported file.
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # which cuBLAS needs to repeat itself
    torch.use_deterministic_algorithms(True, warn_only=True)  # a layer that has no such kernel still runs
    # That mode would also fill each new tensor, which adds a tenth to the GPU's work.
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    return torch.device("cuda")


def device_name(device: torch.device) -> str:
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def device_speed(device: torch.device) -> float:
    """Measure the device's billions of float32 operations a second, on one large matrix product."""
    side = 4096 if device.type == "cuda" else 1024
    square = torch.ones(side, side, device=device)
    return 2 * side**3 / min(timeit.repeat(lambda: (square @ square)[0, 0].item(), number=1, repeat=5)) / 1e9


if __name__ == "__main__":  # how a worker, which imports no torch, learns its device
    found = device_for(JobConfig())
    print(json.dumps([device_name(found), device_speed(found)]))
