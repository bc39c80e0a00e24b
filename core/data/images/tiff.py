"""TIFF as instruments write it: in planes, deep, with many bands, or as a stack of pages."""

import logging
import re
from contextlib import suppress
from functools import reduce
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile

from acclimate.core.data.images.bit_depth import to_eight_bits
from acclimate.core.data.images.decoding import Decoded, Decoding, Remark, Span
from acclimate.core.data.images.photos import read_photo, upright
from acclimate.core.data.images.pixel_budget import Reserve
from acclimate.core.data.limits import MOST_PAGES, MOST_PIXELS, MOST_SLICES
from acclimate.core.errors import AcclimateError

_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_UNNAMED_CHANNELS = 4
"""Where a file does not say what its grey pages are, up to this many are channels, and more are slices."""

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # a damaged file is listed with its reason


def read_tiff(stream: IO[bytes], reserve: Reserve, decoding: Decoding) -> Decoded:
    with TiffFile(stream, name="image", _multifile=False) as tiff:  # or OME metadata could name other files to open
        first = tiff.pages.first
        is_known = first.photometric in (*_GREY, PHOTOMETRIC.RGB) and first.bitspersample >= 8
        slices, remarks = _slices(tiff, decoding if is_known else Decoding(pages="first"))
        if not is_known or (slices == [[first]] and _is_plain(first)):
            stream.seek(0)
            return read_photo(stream, reserve, decoding)._replace(remarks=remarks)
        layers = len(slices[0]) * first.samplesperpixel * first.imagedepth
        reserve(first.imagewidth * first.imagelength * max(1, layers // 3))
        values = reduce(np.fmax, (np.dstack([_bands(page) for page in channels]) for channels in slices))
        alpha = _alpha(first, values) if len(slices[0]) == 1 and not (decoding.bands and layers > 3) else None
        values = values if alpha is None else values[..., :-1]
        # A fourth band is nearly always infrared, beside red, green and blue.
        has_colours = len(slices[0]) == 1 and (first.photometric == PHOTOMETRIC.RGB or layers == 4)
        if (bands := values.shape[2]) > 3:
            remarks += ("extra band" if has_colours else "many bands",)
        no_data, spans = _no_data(first, values), None
        values = _three_bands(values, decoding.bands, has_colours=has_colours)
        if values.dtype != np.uint8:
            values, spans = to_eight_bits(values, decoding, _declared_scale(tiff), no_data)
        return Decoded(_picture(first, values, alpha), bands, remarks, spans)


def _no_data(page: Any, values: NDArray[Any]) -> NDArray[np.bool_] | None:
    """Mark the pixels with GDAL's no-data value. A 0 in only some of the bands is a colour."""
    if "GDAL_NODATA" not in page.tags:
        return None
    return np.asarray((np.any if page.nodata else np.all)(values == values.dtype.type(page.nodata), axis=2))


def _declared_scale(tiff: Any) -> Span | None:
    """Return the scale that a TIFF's tags declare for its sensor, or None.

    Writers also put an image's own maximum, or its type's, into these tags. Those say nothing of the sensor.
    """
    page = tiff.pages.first
    significant = re.search(r'SignificantBits="(\d\d?)"', page.description) if page.is_ome else None
    largest = int(np.max(page.tags.valueof("MaxSampleValue", 0)))
    for white in (largest, 2 ** int(significant[1] if significant else page.bitspersample) - 1):
        if page.dtype.kind == "u" and 255 <= white < np.iinfo(page.dtype).max and not white & (white + 1):
            return 0, white
    return None


def _is_plain(page: Any) -> bool:
    is_colour = (page.photometric, page.samplesperpixel, page.planarconfig) == (PHOTOMETRIC.RGB, 3, PLANARCONFIG.CONTIG)
    return bool(page.dtype == np.uint8 and (is_colour or page.samplesperpixel == 1))


def _slices(tiff: Any, decoding: Decoding) -> tuple[list[list[Any]], tuple[Remark, ...]]:
    """Return the pages to read, as a list of channels for each slice, and remarks on that choice."""
    first = tiff.pages.first
    if not _has_page(tiff, 1) and not (tiff.is_imagej and tiff.imagej_metadata.get("images", 1) > 1):
        return [[first]], ()
    if decoding.pages == "first" or _has_page(tiff, MOST_PAGES):
        return [[first]], ("first page",)
    pages, shape, axes = list(tiff.series[0]), tiff.series[0].shape[: -first.ndim], tiff.series[0].axes[: -first.ndim]
    if len(pages) == 1 and all(each.shape == first.shape for each in tiff.series):  # saved one by one
        pages, shape, axes = [each[0] for each in tiff.series], (len(tiff.series),), "I"
    if not pages or len(pages) != np.prod(shape) or None in pages:
        return [[first]], ("first page",)
    if len(pages) == 1:  # The others are previews.
        return [pages], ()
    remarks: tuple[Remark, ...] = ()
    if not set(axes) & set("CZT") and first.photometric in _GREY and first.samplesperpixel == 1:
        is_few = shape[-1] <= _UNNAMED_CHANNELS
        axes = ("Z" * (len(axes) - 1) + "C") if is_few else "Z" * len(axes)
        remarks += ("pages as channels",) if is_few else ()
    numbers = np.arange(len(pages)).reshape(shape)[tuple(slice(None) if axis in "CZ" else 0 for axis in axes)]
    remarks += ("first page",) if numbers.size < len(pages) else ()
    kept = [axis for axis in axes if axis in "CZ"]
    numbers = np.moveaxis(numbers, kept.index("C"), -1) if "C" in kept else np.asarray(numbers)[..., None]
    numbers = numbers.reshape(-1, numbers.shape[-1])
    remarks += ("stack",) if len(numbers) > 1 else ()
    affordable = max(1, MOST_PIXELS // (first.size * numbers.shape[1]))
    count = 1 if decoding.pages == "middle" else min(len(numbers), MOST_SLICES, affordable)
    spread = (2 * np.arange(count) + 1) * len(numbers) // (2 * count)
    return [[pages[at] for at in channels] for channels in numbers[spread]], remarks


def _has_page(tiff: Any, number: int) -> bool:
    """Say whether the page `number` exists, without counting all pages, which would walk the whole file."""
    with suppress(IndexError):
        return tiff.pages[number] is not None
    return False


def _bands(page: Any) -> NDArray[Any]:
    """Return a page's values, of shape `[H, W, bands]`. A page with depth gives its middle slice."""
    planes = page.asarray(squeeze=False, maxworkers=1)  # [planes, depth, H, W, samples]
    return np.dstack(list(planes[:, planes.shape[1] // 2]))


def _alpha(page: Any, values: NDArray[Any]) -> NDArray[np.uint8] | None:
    """Return the last band as 8-bit alpha if it really is one, or else None.

    Writers tag any fourth band as alpha. A true one is opaque somewhere, and mostly either clear or opaque.
    """
    is_tagged = page.extrasamples and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    if values.shape[2] not in (2, 4) or not is_tagged:
        return None
    band, full = values[..., -1], 1 if values.dtype.kind == "f" else 2**page.bitspersample - 1
    if band.max() != full or np.mean((band == 0) | (band == full)) < 0.5:
        return None
    return np.asarray(np.rint(band.clip(0) * np.float32(255 / full)), np.uint8)


def _three_bands(values: NDArray[Any], chosen: tuple[int, ...] | None, *, has_colours: bool) -> NDArray[Any]:
    """Return three bands, or one for grey.

    With none chosen and no colours, bands 1, 4, 7 and so on are averaged into red, and likewise for green and blue, so
    that none is lost.
    """
    if (bands := values.shape[2]) > 3:
        if chosen and max(chosen) > bands:
            raise AcclimateError("no_such_band", f"The image has {bands} bands, and so no band {max(chosen)}.")
        if chosen or has_colours:
            values = values[..., [band - 1 for band in chosen or (1, 2, 3)]]
        else:
            values = np.dstack([values[..., colour::3].mean(2, np.float32).astype(values.dtype) for colour in range(3)])
    return np.dstack([values, np.zeros_like(values[..., 0])]) if values.shape[2] == 2 else values


def _picture(page: Any, pixels: NDArray[Any], alpha: NDArray[np.uint8] | None) -> Image.Image:
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        pixels = 255 - pixels
    if alpha is not None and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:  # already multiplied by it
        pixels, alpha = np.minimum(pixels, alpha[..., None]) + (255 - alpha[..., None]), None
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    if alpha is not None:
        image.putalpha(Image.fromarray(alpha))
    image.info["icc_profile"] = page.iccprofile
    image.getexif()[ExifTags.Base.Orientation] = int(page.tags.valueof("Orientation", 1))
    return upright(image)
