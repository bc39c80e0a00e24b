"""Small JPEGs of stored images, made when first asked for."""

import zlib
from pathlib import Path
from typing import Literal

from sqlalchemy import select

from acclimate.core.data.images.decode import DECODER_VERSION, decode
from acclimate.core.data.images.decoding import USUAL, Decoding
from acclimate.tasks.errors import NotFound
from acclimate.tasks.store import viewers
from acclimate.tasks.store.hashes import cached
from acclimate.tasks.store.records import ImageRow
from acclimate.tasks.store.workspace import Workspace

Size = Literal["small", "large", "huge"]
_PIXELS: dict[Size, int] = {"small": 256, "large": 1024, "huge": 4096}


def thumbnail(workspace: Workspace, sha256: str, size: Size = "small", decoding: Decoding = USUAL) -> Path:
    with workspace.transaction() as session:
        if session.scalar(select(ImageRow.position).where(ImageRow.sha256 == sha256).limit(1)) is None:
            raise NotFound("image")
    # A quick answer must not tell that another project has the image.
    projects = zlib.crc32(repr(viewers.current().visible).encode())
    name = f"{sha256}-{size}-{DECODER_VERSION}-{decoding.key}-{projects:x}.jpg"
    file = workspace.cache / "thumbnails" / sha256[:2] / name

    def write(aside: Path) -> None:
        image = decode(workspace.storage.fetch(sha256, "The image"), decoding)
        image.thumbnail((_PIXELS[size], _PIXELS[size]))
        image.save(aside, quality=88)

    return cached(file, write)
