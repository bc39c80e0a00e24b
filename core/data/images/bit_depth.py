"""Brings images of more than 8 bits a channel down to 8, on a scale that is the same throughout a data set."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acclimate.core.data.images.decoding import Decoding, Span

_FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLIERS = 0.001
_LEAST_SPAN = 1 / 8
_FILL = 1e30  # Beyond it lies the largest float32, with which rasters mark no data without saying so.
_BLOCK = 2**22


def to_eight_bits(
    values: NDArray[np.number],
    decoding: Decoding,
    declared: Span | None = None,
    no_data: NDArray[np.bool_] | None = None,
) -> tuple[NDArray[np.uint8], tuple[Span, ...]]:
    """Scale `[H, W]` or `[H, W, 3]` values. NaN and the pixels marked as `no_data` become black.

    Also return the span of the values, if the file has `declared` no scale and so needs its data set's.
    """
    if decoding.scale == "image":
        declared = no_data = None
    spans = () if declared else _span(values, no_data, np.inf if decoding.scale == "image" else _FILL)
    black, white = declared or (_scale_for(spans[0], decoding) if spans else (0, 1))
    scaled = np.empty(values.shape, np.uint8)
    rows = max(1, _BLOCK // values[0].size)
    for top in range(0, len(values), rows):
        shares = (values[top : top + rows].astype(np.float64) - black) / (white - black)
        scaled[top : top + rows] = np.rint(255 * np.nan_to_num(shares.clip(0, 1)))
    if no_data is not None:
        scaled[no_data] = 0
    return scaled, spans


def joined(spans: Sequence[Span]) -> tuple[Span, ...]:
    """Merge the spans of a set's images into one, ignoring the darkest and the brightest 1% of the images."""
    lows, highs, odd = sorted(low for low, _ in spans), sorted(high for _, high in spans), len(spans) // 100
    return ((lows[odd], highs[-1 - odd]),) if spans else ()


def with_scale(decoding: Decoding, *sets: tuple[Span, ...] | None) -> Decoding:
    """Fix the scale of a job, from the `Traits.spans` of its source and its target.

    The sets share one scale, unless that would leave one of them nearly flat, as 12 bits are beside 16.
    A scale that is fixed already stays, and so does the decoding of sets with only 8-bit images.
    """
    if decoding.scale != "set" or all(each is None for each in sets):
        return decoding
    spans = [span for each in sets for span in each or ()]
    scales = sorted(set(map(_usual_scale, spans)))
    for black, white in map(_usual_scale, joined(spans)):
        if all(high - low >= _LEAST_SPAN * (white - black) for low, high in scales):
            scales = [(black, white)]
    return decoding.model_copy(update={"scale": tuple(scales)})


def _span(values: NDArray[np.number], no_data: NDArray[np.bool_] | None, bound: float) -> tuple[Span, ...]:
    """Return the span of an image's values, ignoring a few hot or dead pixels. An image with no values has none."""
    step = 1 + int((values.size / _BLOCK) ** 0.5)
    sample = values[::step, ::step] if no_data is None else values[::step, ::step][~no_data[::step, ::step]]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if not (sample := sample[np.abs(sample) < bound]).size:
        return ()
    low, high = np.quantile(sample, [_OUTLIERS, 1 - _OUTLIERS], method="nearest")
    return ((float(low), float(high)) if low < high else (float(sample.min()), float(sample.max())),)


def _scale_for(span: Span, decoding: Decoding) -> Span:
    """Of a job's scales, take the narrowest that holds most of the span, or else the nearest."""
    if isinstance(decoding.scale, str) or not decoding.scale:
        return _usual_scale(span)
    low, high = span
    beyond = {(black, white): max(0, black - low) + max(0, high - white) for black, white in decoding.scale}
    return min(beyond, key=lambda scale: (max(beyond[scale], _LEAST_SPAN * (high - low)), scale[1] - scale[0]))


def _usual_scale(span: Span) -> Span:
    """Return 0 and the smallest usual full scale that holds the span, which keeps brightness.

    Where no scale holds it, or it would come out nearly flat, return the span itself.
    """
    low, high = span
    scale = next((scale for scale in _FULL_SCALES if low >= 0 and high <= scale), None)
    if scale and (low == high or high - low >= _LEAST_SPAN * scale):
        return 0.0, float(scale)
    return (low, high) if low < high else (low - abs(low), high + abs(high))
