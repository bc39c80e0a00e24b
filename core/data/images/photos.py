"""The formats that Pillow reads."""

import re
import sys
import warnings
from contextlib import suppress
from typing import IO

import numpy as np
import pi_heif
from PIL import Image, ImageFile, ImageOps

from acclimate.core.data.images.bit_depth import to_eight_bits
from acclimate.core.data.images.decoding import Decoded, Decoding
from acclimate.core.data.images.pixel_budget import Reserve
from acclimate.core.data.limits import MOST_PIXELS

# Pillow knows more, such as EPS, which it hands to another program.
_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "AVIF", "HEIF", "PPM")
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")

pi_heif.register_heif_opener()
# Pillow's own limit is below a 200-megapixel phone's photos.
Image.MAX_IMAGE_PIXELS = MOST_PIXELS
warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # such an image is refused, with its reason
# malloc keeps freed blocks of up to 32 MB for each thread, which would multiply the pixel budget.
Image.core.set_block_size(2**26)  # type: ignore[attr-defined]


def read_photo(stream: IO[bytes], reserve: Reserve, decoding: Decoding) -> Decoded:
    """Decode an image with Pillow. If it has several frames, take the first."""
    opened = Image.open(stream, formats=_FORMATS)
    reserve(opened.width * opened.height)
    low_bytes = _low_bytes(opened, stream)
    image, spans = upright(opened), None
    if low_bytes or image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        if low_bytes:
            values = values[..., :3].astype(np.uint16) << 8 | np.asarray(upright(low_bytes))[..., :3]
        clear = None
        if "transparency" in image.info:
            clear = np.asarray(np.atleast_3d(values == image.info["transparency"]).all(axis=2))
        pixels, spans = to_eight_bits(values, decoding, no_data=clear)
        if clear is not None:
            pixels[clear] = 255
        alpha = image.getchannel("A") if image.mode == "RGBA" else None
        image = Image.fromarray(pixels)
        image.info["icc_profile"] = opened.info.get("icc_profile")
        if alpha:
            image.putalpha(alpha)
    return Decoded(image, spans=spans)


def upright(image: Image.Image) -> Image.Image:
    image.load()
    # Editors often leave broken metadata on sound pixels.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)
    return image


def _low_bytes(opened: ImageFile.ImageFile, stream: IO[bytes]) -> Image.Image | None:
    """Open a 16-bit colour image again in the opposite byte order. Return None for any other image.

    Pillow keeps only each value's high byte, which leaves a 12-bit camera's picture nearly black.
    """
    tiles = []
    for tile in opened.tile:
        rawmode, *rest = tile.args if isinstance(tile.args, tuple) else (tile.args,)
        if not (deep := _DEEP_COLOUR.fullmatch(str(rawmode))):
            return None
        order = sys.byteorder[0].upper() if deep[2] == "N" else deep[2]
        tiles.append(tile._replace(args=(deep[1] + ("B" if order == "L" else "L"), *rest)))
    if not tiles:
        return None
    swapped = Image.open(stream, formats=_FORMATS)
    swapped.tile = tiles
    return swapped
