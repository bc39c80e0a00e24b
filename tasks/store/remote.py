"""Opening a storage by its URL, and putting its failures into words."""

import inspect
import re
from typing import Any
from urllib.parse import parse_qsl

from fsspec import AbstractFileSystem, get_filesystem_class, register_implementation
from fsspec.core import split_protocol, url_to_fs
from pydantic import Json, TypeAdapter, ValidationError

from acclimate.core.errors import AcclimateError
from acclimate.tasks.errors import Unreachable

UNREACHABLE = "storage_unreachable"
_FULL = re.compile("quota|storage.?full|insufficient|no space|cap exceeded", re.IGNORECASE)
_PASSING = re.compile("RequestTimeout|SlowDown|Throttl|OperationAborted|TooManyRequests")


def open_url(where: str) -> tuple[AbstractFileSystem, str]:
    """Open a storage URL, and return its file system and root path. The query holds the file system's options."""
    url, _, query = where.partition("?")
    register_implementation("s3", "acclimate.tasks.store.s3.WatchedS3", clobber=True)
    try:
        kind = get_filesystem_class(split_protocol(url)[0] or "file")
        options = {name: _option(kind, name, text) for name, text in parse_qsl(query)}
        files, root = url_to_fs(url.rstrip("/"), use_listings_cache=False, **options)
    except (ImportError, ValueError) as error:
        raise AcclimateError("bad_setting", f"ACCLIMATE_STORAGE_URL cannot be used: {error}") from None
    return files, root


def _option(kind: type, name: str, text: str) -> Any:
    """Parse a URL's option as the type of its default, so `anon=false` is false while `secret=123` stays text."""
    signatures = (inspect.signature(vars(base)["__init__"]) for base in kind.__mro__ if "__init__" in vars(base))
    default = next((each.parameters[name].default for each in signatures if name in each.parameters), None)
    shape: Any = Json[dict[str, Any]] if name.endswith("kwargs") else int if name.endswith("_size") else str
    try:
        return TypeAdapter(type(default) if isinstance(default, int | float) else shape).validate_python(text)
    except ValidationError as error:
        raise ValueError(f"{name}: {error.errors()[0]['msg']}") from None


def status_of(error: Exception) -> int:
    """Return the HTTP status with which an object store answered, or 0 if the error has none."""
    answer = getattr(error.__cause__ or error, "response", None)
    return int(answer.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)) if isinstance(answer, dict) else 0


def explained(error: Exception) -> AcclimateError:
    """Turn a storage failure into an error for users. Only a transient one is `Unreachable`, which jobs wait out."""
    status, words = status_of(error), str(error.__cause__ if status_of(error) and error.__cause__ else error)
    if status == 507 or (status and _FULL.search(words)):
        return full(words)
    is_refusal = isinstance(error, FileNotFoundError | PermissionError | TypeError) or "credentials" in words
    if is_refusal or (300 <= status < 500 and status not in (408, 429) and not _PASSING.search(words)):
        advice = "Check that its bucket exists and is within its quota, and check the keys and the URL's options."
        return AcclimateError("storage_refused", f"The storage refused: {words.rstrip('.')}. {advice}")
    return Unreachable(UNREACHABLE, f"The storage does not answer: {words or 'it has fallen silent'}")


def full(words: str) -> AcclimateError:
    advice = "Delete old jobs or data sets, or give it more room, and then try again."
    return AcclimateError("storage_full", f"The storage takes no more, so it seems to be full. {advice} ({words})")
