"""s3fs, with a limit on a server's silence and with the errors of a bulk delete."""

import asyncio
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from hashlib import md5
from io import BytesIO
from typing import Any

from botocore.exceptions import ClientError
from s3fs import S3FileSystem

SILENCE_SECONDS = 8
_OTHER_LIMITS = {
    "abort_multipart_upload": 1,  # it follows a failure, which has had its wait
    "complete_multipart_upload": None,  # it may take minutes, while the server sends blanks
}


class _Body(BytesIO):
    def __init__(self, content: bytes, on_read: Callable[[], object]) -> None:
        super().__init__(content)
        self._on_read = on_read

    def read(self, size: int | None = -1) -> bytes:
        self._on_read()
        return super().read(size)


class WatchedS3(S3FileSystem):
    """An S3 file system whose calls time out when the server falls silent.

    The libraries' timeouts miss a server that stops taking bytes, and are multiplied by two layers of retries.
    """

    retries = 1  # botocore's own remain
    read_timeout = SILENCE_SECONDS + 1

    def __init__(self, config_kwargs: dict[str, Any] | None = None, max_concurrency: int = 1, **options: Any) -> None:
        # Waiting for a free connection would count as silence, so their number has no limit.
        config = {"retries": {"mode": "standard"}, "max_pool_connections": 0}
        # A write carries its MD5, and Cloudflare R2 refuses a second checksum beside that.
        config |= {"request_checksum_calculation": "when_required"} | (config_kwargs or {})
        super().__init__(config_kwargs=config, max_concurrency=max_concurrency, **options)

    async def _call_s3(self, method: str, *others: Any, **arguments: Any) -> Any:
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(_OTHER_LIMITS.get(method, SILENCE_SECONDS)) as limit:

            def extend() -> None:
                with suppress(RuntimeError):  # the call has ended meanwhile
                    limit.reschedule(loop.time() + SILENCE_SECONDS)

            if "Body" in arguments:
                # Without it, SeaweedFS stores what it got of a write that broke off, in place of the whole file.
                arguments["ContentMD5"] = b64encode(md5(arguments["Body"], usedforsecurity=False).digest()).decode()
                arguments["Body"] = _Body(arguments["Body"], lambda: loop.call_soon_threadsafe(extend))
            answer = await super()._call_s3(method, *others, **arguments)
        if refusals := answer.get("Errors"):
            status = 503 if refusals[0].get("Code") in ("InternalError", "SlowDown") else 403
            raise ClientError({"Error": refusals[0], "ResponseMetadata": {"HTTPStatusCode": status}}, method)
        return answer
