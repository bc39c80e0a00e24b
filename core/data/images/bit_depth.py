"""The one rule that brings images of more than 8 bits a channel down to 8."""

import numpy as np
from numpy.typing import NDArray

_FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLIERS = 0.001
_LEAST_SPAN = 1 / 8
_BLOCK = 2**22


def to_eight_bits(values: NDArray[np.number]) -> NDArray[np.uint8]:
    """Scale `[H, W]` or `[H, W, 3]` values between `_black_and_white`. NaN becomes black."""
    black, white = _black_and_white(values)
    scaled = np.empty(values.shape, np.uint8)
    rows = max(1, _BLOCK // values[0].size)
    for top in range(0, len(values), rows):
        shares = (values[top : top + rows].astype(np.float64) - black) / (white - black)
        scaled[top : top + rows] = np.rint(255 * np.nan_to_num(shares.clip(0, 1)))
    return scaled


def _black_and_white(values: NDArray[np.number]) -> tuple[float, float]:
    """Return 0 and the smallest usual full scale that holds the image, which keeps its brightness.

    Files do not say how many of their bits the sensor filled. Where no scale holds the image, or it would come out
    nearly flat, return its own darkest and brightest values. A few hot or dead pixels decide nothing.
    """
    step = 1 + int((values.size / _BLOCK) ** 0.5)
    sample = values[::step, ::step]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if not sample.size:
        return 0, 1
    low, high = np.quantile(sample, [_OUTLIERS, 1 - _OUTLIERS], method="nearest")
    if low == high:
        low, high = sample.min(), sample.max()
    scale = next((scale for scale in _FULL_SCALES if low >= 0 and high <= scale), None)
    if scale and (low == high or high - low >= _LEAST_SPAN * scale):
        return 0, scale
    return (low, high) if low < high else (low - abs(low), high + abs(high))
