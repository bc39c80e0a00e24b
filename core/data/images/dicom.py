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
from acclimate.core.data.images.decoding import Decoded
from acclimate.core.data.images.pixel_budget import Reserve
from acclimate.core.errors import AcclimateError

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
_JPEG_LS = (uid.JPEGLSLossless, uid.JPEGLSNearLossless)

warnings.filterwarnings("ignore", module="pydicom")  # Most scanners depart from the standard somewhere.


def read_dicom(stream: IO[bytes], reserve: Reserve) -> Decoded:
    """Of several frames, the middle one."""
    scan = pydicom.dcmread(stream, stop_before_pixels=True)
    if "Rows" not in scan:
        raise AcclimateError("no_picture", "The DICOM file holds no image. It may be a report or an index.")
    syntax = scan.file_meta.TransferSyntaxUID
    if syntax in uid.MPEGTransferSyntaxes:
        raise AcclimateError("no_picture", "The DICOM file holds a video. Export its frames as images.")
    reserve(scan.Rows * scan.Columns)
    frames = int(scan.get("NumberOfFrames") or 1)
    stream.seek(0)
    values = pixels.pixel_array(pydicom.dcmread(stream) if syntax.is_deflated else stream, index=frames // 2)  # type: ignore[arg-type]
    if scan.PhotometricInterpretation == "PALETTE COLOR":
        values = pixels.apply_color_lut(values, scan)[..., :3]
    levels = _levels(values) if values.ndim == 3 else _windowed(pixels.apply_modality_lut(values, scan), scan)
    image = Image.fromarray(255 - levels if scan.PhotometricInterpretation == "MONOCHROME1" else levels)
    return Decoded(image, remarks=("frames",) if frames > 1 else ())


def _levels(values: NDArray[Any]) -> NDArray[np.uint8]:
    return values if values.dtype == np.uint8 else to_eight_bits(values)


def _windowed(values: NDArray[Any], scan: pydicom.Dataset) -> NDArray[np.uint8]:
    """By the file's first table or window, if it has a sound one."""
    if scan.get("VOILUTSequence"):
        values = np.rint(values).astype(np.int32)
    elif scan.get("WindowCenter") is None or np.ravel(scan.get("WindowWidth") or 0)[0] < 1:
        return _levels(values)
    with np.errstate(all="ignore"):
        ends = pixels.apply_voi_lut(np.array([-(2**30), 2**30], np.int32), scan).astype(float)
        shares = (pixels.apply_voi_lut(values, scan) - ends.min()) / np.ptp(ends)
        return np.asarray(np.rint(255 * shares.clip(0, 1)), np.uint8)


# pydicom's own decoders for these need packages under the GPL, or a compiler. This module is its plug-in for them.
DECODER_DEPENDENCIES = dict.fromkeys((*_JPEG, *_JPEG_LS), ("imagecodecs",))


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(frame: bytes, runner: Any) -> bytes:
    values = (imagecodecs.jpeg8_decode if runner.transfer_syntax in _JPEG else imagecodecs.jpegls_decode)(frame)
    runner.set_option("planar_configuration", 0)
    return bytes(values.astype(f"<u{runner.bits_allocated // 8}").tobytes())


for _syntax in DECODER_DEPENDENCIES:
    pixels.get_decoder(_syntax).add_plugin("imagecodecs", (__name__, "decode_frame"))
