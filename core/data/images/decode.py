"""The one decoding and the one resize, shared by training, the pages and inference."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from acclimate.core.data.images.decoding import USUAL, Decoded, Decoding, Facts
from acclimate.core.data.images.photos import read_photo
from acclimate.core.data.images.pixel_budget import PixelBudget, Reserve
from acclimate.core.data.images.profiles import to_srgb
from acclimate.core.data.limits import MOST_PIXELS
from acclimate.core.errors import AcclimateError

DECODER_VERSION = 2
"""Part of every cache key. Raise it when any file's pixels would change."""
FORMAT_NAMES = "JPEG, PNG, TIFF, DICOM, WebP, BMP, GIF, AVIF, HEIC or PPM"
THREADS = 4

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_BUDGET = PixelBudget(64_000_000)
_Result = TypeVar("_Result")


def decode(file: Path | IO[bytes], decoding: Decoding = USUAL, max_pixels: int = MOST_PIXELS) -> Image.Image:
    """Return the upright 8-bit RGB image in `file`, on white where it is transparent."""
    # A copy is free of the file, and the metadata, such as a colour profile, may no longer fit.
    image = _decode_for(lambda decoded: decoded.image.copy(), file, decoding, max_pixels)
    image.info = {}
    return image


def verify(file: Path | IO[bytes], max_pixels: int) -> Facts:
    """Return an image's facts, or raise what `decode` would. Only a full decoding shows that an image is whole."""
    unconverted = Decoding(colour_profiles=False)
    return _decode_for(
        lambda each: Facts(max(each.image.size), each.bands, each.remarks, each.spans), file, unconverted, max_pixels
    )


def resize(image: Image.Image, size: int) -> NDArray[np.uint8]:
    """Squeeze the whole image into `[size, size, 3]` with Pillow's antialiased bicubic filter.

    Width first, as in the exported graph. Left to itself, Pillow picks the order, which changes the rounding.
    """
    narrow = image.resize((size, image.height), Image.Resampling.BICUBIC)
    return np.asarray(narrow.resize((size, size), Image.Resampling.BICUBIC))


def decode_to_size(file: Path | IO[bytes], size: int, decoding: Decoding = USUAL) -> NDArray[np.uint8]:
    return _decode_for(lambda decoded: resize(decoded.image, size), file, decoding, MOST_PIXELS)


def pixel_batches(
    files: Sequence[Path], size: int, batch: int, decoding: Decoding = USUAL
) -> Iterator[NDArray[np.uint8]]:
    """Yield `[batch, size, size, 3]` arrays in order, decoding in parallel, one batch ahead."""
    pixels = partial(decode_to_size, size=size, decoding=decoding)
    with ThreadPoolExecutor(THREADS) as pool:
        ahead = pool.map(pixels, files[:batch])
        for start in range(0, len(files), batch):
            ready, ahead = ahead, pool.map(pixels, files[start + batch : start + 2 * batch])
            yield np.stack(list(ready))


def _decode_for(
    use: Callable[[Decoded], _Result], file: Path | IO[bytes], decoding: Decoding, max_pixels: int
) -> _Result:
    """Decode, `use` and free the image within the pixel budget."""

    def reserve(pixels: int) -> None:
        if pixels > max_pixels:
            raise Image.DecompressionBombError
        held.enter_context(_BUDGET.hold(pixels))

    try:
        with ExitStack() as held:
            stream = held.enter_context(file.open("rb")) if isinstance(file, Path) else file
            return use(_as_rgb(_read(stream, reserve, decoding), decoding))
    except AcclimateError:
        raise
    except UnidentifiedImageError:
        raise AcclimateError("not_an_image", f"The file is damaged, or is not a {FORMAT_NAMES} image.") from None
    except Image.DecompressionBombError:
        raise AcclimateError(
            "too_many_pixels", f"The image has more pixels than the limit of {max_pixels:,}. Scale it down."
        ) from None
    except (FileNotFoundError, PermissionError) as error:
        raise AcclimateError("unreadable_image", f"The file cannot be opened: {error.strerror}.") from error
    except MemoryError as error:
        raise AcclimateError("unreadable_image", "The image is too large for this machine's memory.") from error
    except ImportError as error:
        raise AcclimateError("unreadable_image", f"Its format needs the package {error.name}. Install it.") from error
    except Exception as error:  # Decoders raise nearly every built-in exception on damaged input.
        raise AcclimateError("unreadable_image", "The image is cut short or damaged.") from error


def _read(stream: IO[bytes], reserve: Reserve, decoding: Decoding) -> Decoded:
    """Decode a stream with its format's reader. The DICOM and TIFF libraries are imported only when needed."""
    stream.seek(0)
    head = stream.read(132)
    stream.seek(0)
    if head[128:] == b"DICM":
        from acclimate.core.data.images.dicom import read_dicom

        return read_dicom(stream, reserve, decoding)
    if head.startswith(_TIFF):
        from acclimate.core.data.images.tiff import read_tiff

        return read_tiff(stream, reserve, decoding)
    return read_photo(stream, reserve, decoding)


def _as_rgb(decoded: Decoded, decoding: Decoding) -> Decoded:
    image = decoded.image
    profile = image.info.get("icc_profile") if decoding.colour_profiles else None
    if image.has_transparency_data:
        layer = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(layer, mask=layer)
    image = to_srgb(image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB"), profile)
    return decoded._replace(image=image if image.mode == "RGB" else image.convert("RGB"))
