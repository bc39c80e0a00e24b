"""The calls that a model server makes to the app."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import IO, Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel, TypeAdapter, ValidationError

from acclimate.app.access.listening import is_loopback
from acclimate.app.serving.keeping import Entry, Kept
from acclimate.core.data.names import NO_CLASS
from acclimate.core.errors import AcclimateError

_TIMEOUT = httpx.Timeout(120, connect=10)  # The app decodes a whole batch before it answers.


class AppFailure(Exception):
    """The app could not be reached, or did not answer as agreed. The same call may work later."""


class Version(BaseModel, frozen=True):
    version_id: str
    number: int
    sha256: str
    size: int


class _Receipt(BaseModel):
    received: int


class Upstream:
    def __init__(self, address: str, token: str | None) -> None:
        url, token = _checked(address), (token or "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise AcclimateError("no_app_token", "--app needs the app's token, in --app-token or ACCLIMATE_APP_TOKEN.")
        base = f"{str(url).rstrip('/')}/api/v1/serving/"
        self.identity = hashlib.sha256(f"{base} {token}".encode()).hexdigest()
        """It differs for another app or token, and reveals neither."""
        self.model_id = found[1] if (found := re.search(r"\.([0-9a-f]{32})$", token)) else None
        """The model that the token is for. It is None for a text that is no model's token, which the app refuses."""
        self.is_exposed = url.scheme == "http" and not is_loopback(url.host)
        self._client = httpx.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {token}"},
            timeout=_TIMEOUT,
            follow_redirects=False,
            trust_env=not is_loopback(url.host),
        )

    def live(self) -> Version | None:
        with self._call("GET", "live") as response:
            return TypeAdapter[Version | None](Version | None).validate_json(response.read())

    def download(self, version: Version, file: IO[bytes]) -> bool:
        """Download the model, stopping if it is longer than announced. Return False if it is no longer live."""
        with self._call("GET", f"live/{quote(version.version_id, safe='')}", HTTPStatus.NOT_FOUND) as response:
            if response.is_error:
                return False
            for chunk in response.iter_bytes():
                file.write(chunk)
                if file.tell() > version.size:
                    break
        return True

    def send(self, images: Sequence[Kept]) -> bool:
        """Send images to the app. Return True if it acknowledged them, or False if it refuses them for good."""
        files = [("files", (image.key, image.file())) for image in images]
        data = {"images": json.dumps([_described(image.entry) for image in images])}
        refusals = HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY
        with self._call("POST", "images", *refusals, files=files, data=data) as response:
            if response.is_success:
                _Receipt.model_validate_json(response.read())  # A proxy's sign-in page is a 200 too.
            return response.is_success

    @contextmanager
    def _call(self, method: str, route: str, *expected: int, **request: Any) -> Iterator[httpx.Response]:
        """Yield the app's response. Raise `AppFailure` for a broken one, or a status other than 200 or `expected`."""
        try:
            with self._client.stream(method, route, **request) as response:
                if response.status_code not in (HTTPStatus.OK, *expected):
                    advice = " Check --app-token." if response.status_code == HTTPStatus.UNAUTHORIZED else ""
                    raise AppFailure(f"{response.url} answered {response.status_code}.{advice}")
                yield response
        except httpx.HTTPError as error:
            raise AppFailure(f"The app cannot be reached ({error!r}).") from error
        except ValidationError:
            raise AppFailure(f"The answer from {response.url} is not Acclimate's. Check --app.") from None


def _described(entry: Entry) -> dict[str, Any]:
    answer = None if entry.label is None else {"label": None if entry.label == NO_CLASS else entry.label}
    return {"name": entry.name, "reason": entry.reason, "answer": answer}


def _checked(address: str) -> httpx.URL:
    refusal = AcclimateError("invalid_app", "--app must be the app's plain address, such as https://example.org/app.")
    try:
        url = httpx.URL(address)
    except httpx.InvalidURL:
        raise refusal from None
    if url.scheme not in ("http", "https") or not url.host or url.userinfo or url.query or url.fragment:
        raise refusal
    return url
