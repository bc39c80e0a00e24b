"""The quickest arithmetic that a device has for an encoder's layers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch.nn import functional
from torch.overrides import TorchFunctionMode


def has_bfloat16(device: torch.device) -> bool:
    """Say whether bfloat16 is faster than float32. It is not when emulated, nor on an Intel CPU that lacks AMX."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    has = torch.cpu.get_capabilities().get
    return bool(has("amx_bf16") or (_is_amd() and has("avx512_bf16")))


def quick_float32(device: torch.device) -> AbstractContextManager[Any]:
    """Return a context for fast float32 inference. PyTorch's default, MKL, leaves AVX-512 unused on AMD's CPUs."""
    is_wide = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return _OneDnnLinear() if is_wide and _is_amd() and torch.backends.mkldnn.is_available() else nullcontext()


@contextmanager
def quick_bfloat16(device: torch.device) -> Iterator[None]:
    """Run inference in bfloat16 within the block. On a CPU, also compute GELU in its erf form.

    The tanh form would take a quarter of SigLIP's time there. The erf form is far quicker, and differs by under 0.0005.
    """
    with torch.autocast(device.type, torch.bfloat16), _ErfGelu() if device.type == "cpu" else nullcontext():
        yield


def _is_amd() -> bool:
    return bool(torch.cpu.get_capabilities().get("sse4a"))


class _ErfGelu(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        return func(args[0]) if func is functional.gelu else func(*args, **(kwargs or {}))


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear and len(args) == 3:
            return torch.ops.mkldnn._linear_pointwise(*args, "none", [], "")
        return func(*args, **(kwargs or {}))
