"""Segmentation masks, which data sets keep beside or below their images."""

import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from acclimate.core.data.names import stem, without_suffix

_WORD = re.compile(
    r"(?<![a-z])(?:masks?|seg(?:s|m|ment[a-z]*)?|gt|ground.?truths?|labels?|anno(?:t[a-z]*)?|trimaps?)(?![a-z])",
    re.IGNORECASE,
)
_LOOKED_AT = 9
_MOST_PER_IMAGE = 10


def find_masks(paths: Sequence[str], picture_of: Callable[[str], Image.Image | None]) -> set[str]:
    """Return the paths of the segmentation masks among the images.

    Both path and pixels must suggest a mask, since people in face masks may be a class, and so may silhouettes.
    """
    twins = Counter(map(without_suffix, paths))
    shared = {word.lower() for word in _WORD.findall(paths[0])} if paths else set()
    shared = {word for word in shared if all(word in path.lower() for path in paths)}
    suspects = [
        path for path in paths if set(map(str.lower, _WORD.findall(path))) - shared or twins[without_suffix(path)] > 1
    ]
    masks = {path for path in suspects if _is_flat(picture_of(path))}
    others = [path for path in paths if path not in masks]
    if not masks or len(masks) > _MOST_PER_IMAGE * len(others):
        return set()
    sample = set(sorted(others)[:: 1 + len(others) // _LOOKED_AT])
    if 2 * sum(_is_flat(picture_of(path)) for path in others if path in sample) > len(sample):
        # Pixels tell nothing here, which leaves `1.png` and `1_mask.png`.
        names = set(map(stem, others))
        return {path for path in masks if _WORD.search(stem(path)) and _WORD.sub("", stem(path)).strip("_-. ") in names}
    return masks


def _is_flat(picture: Image.Image | None) -> bool:
    """Say whether a picture has only a few flat colours or, as JPEG leaves those, is nearly all black or white."""
    if picture is None:
        return False
    if picture.getcolors(8):
        return True
    pixels = np.asarray(picture.resize((min(picture.width, 256), min(picture.height, 256)), Image.Resampling.NEAREST))
    is_extreme = (pixels.max(2) < 32) | (pixels.min(2) > 223)
    return bool(is_extreme.mean() > 0.95 or (pixels[:, 1:] == pixels[:, :-1]).all(2).mean() > 0.9)
