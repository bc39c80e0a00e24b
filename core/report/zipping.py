"""A zip that is sent while it is written."""

import stat
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from stream_zip import ZIP_AUTO, MemberFile, stream_zip

_CHUNK = 2**20


class Link(NamedTuple):
    """Describe a symbolic link, whose target is relative to its own folder."""

    target: str


Members = Iterable[tuple[str, Path | bytes | str | Iterator[str] | Link]]
"""Each is its name, and its file, bytes, text or link. A text may come in pieces, and is under 4 GB."""


def zipped(members: Members) -> Iterator[bytes]:
    """Stream a zip. The first chunk is made at once, so that a fault there is an error, not a broken download."""
    chunks = iter(stream_zip(_opened(members), chunk_size=_CHUNK))
    return chain([next(chunks)], chunks)


def _opened(members: Members) -> Iterator[MemberFile]:
    for name, content in members:
        mode = stat.S_IFREG | 0o644
        if isinstance(content, Link):
            size, pieces, mode = 0, iter([content.target.encode()]), stat.S_IFLNK | 0o777
        elif isinstance(content, Path):
            size, pieces = content.stat().st_size, _read(content)
        elif isinstance(content, bytes):
            size, pieces = len(content), iter([content])
        else:
            size, pieces = 0, (piece.encode() for piece in ([content] if isinstance(content, str) else content))
        method = ZIP_AUTO(size, level=0)  # images and weights hardly compress
        yield name, datetime.now(), mode, method, pieces


def _read(file: Path) -> Iterator[bytes]:
    with file.open("rb") as content:
        yield from iter(partial(content.read, _CHUNK), b"")
