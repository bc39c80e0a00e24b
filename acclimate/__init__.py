"""Adapt an image classifier to a new domain, and learn how far to trust it. docs/python.md is the manual.

The subpackages lie at the top of the repository. In a checkout, the links in this folder lead to them.
"""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from acclimate.app.local.models import monitor, predict
    from acclimate.app.local.results import Result, adapt, load
    from acclimate.core.errors import AcclimateError

__all__ = ["AcclimateError", "Result", "adapt", "load", "monitor", "predict"]

_HOMES = {"AcclimateError": "core.errors", "monitor": "app.local.models", "predict": "app.local.models"}


def __getattr__(name: str) -> object:
    """Import a public name at its first use, so that a command or a serving machine loads only what it needs."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.{_HOMES.get(name, 'app.local.results')}:{name}")


def __dir__() -> list[str]:
    return __all__
