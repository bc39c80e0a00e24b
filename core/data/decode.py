"""The one decoding and the one resize, shared by training, the pages and inference."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

DECODER_VERSION = 1
"""Part of every cache key. Raise it when any file's pixels would change."""


def decode(file: Path | IO[bytes]) -> Image.Image:
    """Return the upright 8-bit RGB image in `file`."""
    with Image.open(file) as image:
        return ImageOps.exif_transpose(image).convert("RGB")


def resize(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """Squeeze the whole image into `[size, size, 3]` with Pillow's antialiased bicubic filter."""
    return np.asarray(image.resize((size, size), Image.Resampling.BICUBIC))


def pixel_batches(files: Sequence[Path], size: int, batch: int) -> Iterator[NDArray[np.uint8]]:
    """Yield `[batch, size, size, 3]` arrays in order, decoding in parallel, one batch ahead."""

    def pixels(file: Path) -> NDArray[np.uint8]:
        return resize(decode(file), size)

    with ThreadPoolExecutor(4) as pool:
        ahead = pool.map(pixels, files[:batch])
        for start in range(0, len(files), batch):
            ready, ahead = ahead, pool.map(pixels, files[start + batch : start + 2 * batch])
            yield np.stack(list(ready))
