"""Pydantic's errors in plain words."""

from collections.abc import Iterable, Mapping
from typing import Any


def describe(errors: Iterable[Mapping[str, Any]]) -> str:
    """Describe validation errors, with one sentence for each wrong value that starts with its name."""
    sentences = []
    for error in errors:
        name = ".".join(str(part) for part in error["loc"] if part not in ("body", "query"))
        reason = "there is no such key" if error["type"] == "extra_forbidden" else error["msg"]
        reason = reason.removeprefix("Value error, ").removesuffix(".")
        sentences.append(f"{name}: {reason}." if name else f"{reason}.")
    return " ".join(sentences)
