"""Files that can be made again end in their own SHA-256, so that a damaged one counts as absent."""

import hashlib
from pathlib import Path

from acclimate.core.features.cache_limit import mark_used
from acclimate.core.files import atomic_write

_SEAL = hashlib.sha256().digest_size


def write_sealed(file: Path, content: bytes | memoryview) -> None:
    with atomic_write(file) as scratch, scratch.open("wb") as stream:
        stream.writelines([content, hashlib.sha256(content).digest()])


def read_sealed(file: Path) -> bytes | None:
    if not mark_used(file):
        return None
    with file.open("rb") as stream:
        content = stream.read(max(0, file.stat().st_size - _SEAL))
        return content if stream.read() == hashlib.sha256(content).digest() else None
