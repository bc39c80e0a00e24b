"""From an image's own ICC profile to sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

_UNSEEN = 2
"""A profile that moves no level by more than this is sRGB in effect, and its images keep their very pixels."""


def to_srgb(image: Image.Image, profile: object) -> Image.Image:
    transform = _transform(profile, image.mode) if isinstance(profile, bytes) else None
    return transform.apply(image) if transform else image


@lru_cache(maxsize=16)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    try:
        transform = ImageCms.buildTransform(io.BytesIO(profile), ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:  # Editors leave broken profiles, or those of another mode, on sound pixels.
        return None
    colours = np.array(list(product(range(0, 256, 51), repeat=Image.getmodebands(mode))), np.uint8)
    chart = Image.frombytes(mode, (len(colours), 1), colours.tobytes())
    change = np.asarray(transform.apply(chart), int) - np.asarray(chart.convert("RGB"))
    return transform if np.abs(change).max() > _UNSEEN else None
