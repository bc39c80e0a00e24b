"""Segmentation masks, which data sets keep beside or below their images."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image

from acclimate.core.data.images.decode import decode
from acclimate.core.data.imageset import ImageRecord
from acclimate.core.data.names import stem, without_suffix

_WORD = re.compile(
    r"(?<![a-z])(?:masks?|seg(?:s|m|ment[a-z]*)?|gt|ground.?truths?|labels?|anno(?:t[a-z]*)?|trimaps?)(?![a-z])",
    re.IGNORECASE,
)
_LOOKED_AT = 9
_MOST_PER_IMAGE = 10


def find_masks(images: Sequence[ImageRecord]) -> set[str]:
    """Both its path and its pixels must say so: people in face masks are a class, and so may silhouettes be."""
    twins = Counter(without_suffix(image.path) for image in images)
    shared = {word.lower() for word in _WORD.findall(images[0].path)} if images else set()
    shared = {word for word in shared if all(word in image.path.lower() for image in images)}
    suspects = [
        image
        for image in images
        if set(map(str.lower, _WORD.findall(image.path))) - shared or twins[without_suffix(image.path)] > 1
    ]
    masks = {image.path for image in suspects if _is_flat(image)}
    others = [image for image in images if image.path not in masks]
    if not masks or len(masks) > _MOST_PER_IMAGE * len(others):
        return set()
    sample = others[:: 1 + len(others) // _LOOKED_AT]
    if 2 * sum(map(_is_flat, sample)) > len(sample):  # Pixels tell nothing here, which leaves `1.png` and `1_mask.png`.
        names = {stem(image.path) for image in others}
        return {path for path in masks if _WORD.search(stem(path)) and _WORD.sub("", stem(path)).strip("_-. ") in names}
    return masks


def _is_flat(image: ImageRecord) -> bool:
    """Whether it is a few areas of one colour each or, as JPEG leaves those, nearly all black or white."""
    picture = decode(image.file)
    if picture.getcolors(8):
        return True
    pixels = np.asarray(picture.resize((min(picture.width, 256), min(picture.height, 256)), Image.Resampling.NEAREST))
    is_extreme = (pixels.max(2) < 32) | (pixels.min(2) > 223)
    return bool(is_extreme.mean() > 0.95 or (pixels[:, 1:] == pixels[:, :-1]).all(2).mean() > 0.9)
