"""DICOM, as a viewer shows it: rescaled, windowed and, where low values are white, inverted."""

import warnings
from typing import IO, Any

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image
from pydicom import pixels, uid

from acclimate.core.data.images.bit_depth import to_eight_bits
from acclimate.core.data.images.decoding import Decoded, Decoding, Span
from acclimate.core.data.images.pixel_budget import Reserve
from acclimate.core.errors import AcclimateError

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)
_HTJ2K = (uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K)
_COMPRESSED = (*uid.JPEGTransferSyntaxes, *_JPEG_LS, *uid.JPEG2000TransferSyntaxes, uid.RLELossless)
_TRANSFORMS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")

warnings.filterwarnings("ignore", module="pydicom")  # Most scanners depart from the standard somewhere.


def read_dicom(stream: IO[bytes], reserve: Reserve, decoding: Decoding) -> Decoded:
    """Decode a DICOM image. If it has several frames, take the middle one."""
    scan = pydicom.dcmread(stream, stop_before_pixels=True)
    if "Rows" not in scan:
        raise AcclimateError("no_picture", "The DICOM file holds no image. It may be a report or an index.")
    syntax = scan.file_meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        raise AcclimateError("no_picture", "The DICOM file holds a video. Export its frames as images.")
    if not syntax.is_transfer_syntax or (syntax.is_compressed and syntax not in _COMPRESSED):
        raise AcclimateError("unreadable_image", f"DICOM in {syntax.name} is not read. Save it uncompressed.")
    reserve(scan.Rows * scan.Columns)
    frames = int(scan.get("NumberOfFrames") or 1)
    stream.seek(0)
    values = pixels.pixel_array(pydicom.dcmread(stream) if syntax.is_deflated else stream, index=frames // 2)  # type: ignore[arg-type]
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)[..., :3]
    levels, spans = _levels(values, scan, frames // 2, decoding)
    image = Image.fromarray(255 - levels if scan.PhotometricInterpretation == "MONOCHROME1" else levels)
    return Decoded(image, remarks=("frames",) if frames > 1 else (), spans=spans)


def _levels(
    stored: NDArray[Any], scan: pydicom.Dataset, frame: int, decoding: Decoding
) -> tuple[NDArray[np.uint8], tuple[Span, ...]]:
    """Map values to 8 bits by the file's first lookup table or valid window, or else by its stored bits."""
    if decoding.scale != "image":
        _gather_transforms(scan, frame)
    values = stored if stored.ndim == 3 else pixels.apply_modality_lut(stored, scan)
    if stored.ndim == 2 and (scan.get("VOILUTSequence") or _has_window(scan)):
        return _windowed(values, scan, decoding), ()
    if values.dtype == np.uint8:
        return values, ()
    # Rescaled values have a unit, which the files of a set share though their stored bits differ.
    is_filled = stored.dtype.kind == "u" and (scan.BitsStored < scan.BitsAllocated or scan.BitsStored == 8)
    is_plain = "RedPaletteColorLookupTableData" not in scan and (values == stored).all()
    padding = scan.get("PixelPaddingValue") if stored.ndim == 2 else None
    no_data = stored == np.array(padding).astype(stored.dtype) if isinstance(padding, int) else None
    return to_eight_bits(values, decoding, (0, 2**scan.BitsStored - 1) if is_plain and is_filled else None, no_data)


def _gather_transforms(scan: pydicom.Dataset, frame: int) -> None:
    """Move the rescale and the window of an enhanced file's frame to where pydicom looks, and fill empty ones."""
    shared, own = scan.get("SharedFunctionalGroupsSequence") or [], scan.get("PerFrameFunctionalGroupsSequence") or []
    for group in (*shared[:1], *own[frame : frame + 1]):
        for name in _TRANSFORMS:
            for transform in (group.get(name) or [])[:1]:
                scan.update(transform)
    if "RescaleSlope" in scan or "RescaleIntercept" in scan:
        scan.RescaleSlope, scan.RescaleIntercept = scan.get("RescaleSlope") or 1, scan.get("RescaleIntercept") or 0


def _has_window(scan: pydicom.Dataset) -> bool:
    return scan.get("WindowCenter") is not None and bool(np.ravel(scan.get("WindowWidth") or 0)[0] >= 1)


def _windowed(values: NDArray[Any], scan: pydicom.Dataset, decoding: Decoding) -> NDArray[np.uint8]:
    if scan.get("VOILUTSequence"):
        values = np.rint(values).astype(np.int32)
    elif decoding.scale != "image":
        scan.pop("RescaleSlope", None)  # With a negative one, pydicom's window runs from white to black.
    with np.errstate(all="ignore"):
        ends = pixels.apply_voi_lut(np.array([-(2**30), 2**30], np.int32), scan).astype(float)
        shares = (pixels.apply_voi_lut(values, scan) - ends.min()) / np.ptp(ends)
        return np.asarray(np.rint(255 * shares.clip(0, 1)), np.uint8)


# pydicom's own decoders for these need packages under the GPL, or a compiler. This module is its plug-in for them.
_CODECS = dict.fromkeys(_JPEG, "jpeg8") | dict.fromkeys(_JPEG_LS, "jpegls") | dict.fromkeys(_HTJ2K, "jpeg2k")
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: Any) -> bytes:
    values = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(frame)
    runner.set_option("planar_configuration", 0)
    return bytes(values.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in DECODER_DEPENDENCIES:
    pixels.get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
