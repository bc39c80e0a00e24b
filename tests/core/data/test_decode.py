import io
import struct
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from acclimate.core.data.images.decode import decode, pixel_batches, resize
from acclimate.core.data.images.pixel_budget import PixelBudget
from acclimate.core.errors import AcclimateError

RAMP = np.linspace(0, 255, 48 * 64).reshape(48, 64).round().astype(np.uint8)
PICTURE = np.stack([RAMP, RAMP[::-1], np.tile(np.arange(0, 256, 4, dtype=np.uint8), (48, 1))], axis=2)


def saved(pixels, kind, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def read(content, **options):
    image = decode(io.BytesIO(content), **options)
    assert image.mode == "RGB"
    return np.asarray(image).astype(int)


def png(width, height, depth, colour_type, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")


def deep_png(values):
    return png(64, 48, 16, {3: 2, 4: 6}[values.shape[2]], [row.astype(">u2").tobytes() for row in values])


def tiff(data, bits, samples, deflate=False):
    data = zlib.compress(data) if deflate else data
    tags = {256: 64, 257: 48, 258: bits, 259: 8 if deflate else 1, 262: 2 if samples == 3 else 1}
    tags |= {273: 8, 277: samples, 278: 48, 279: len(data)}
    data += b"\0" * (len(data) % 2)
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(data)) + data + struct.pack("<H", len(tags)) + entries + bytes(4)


def second_frame():
    return {"save_all": True, "append_images": [Image.new("RGB", (64, 48))]}


ENCODINGS = {
    "jpeg": (saved(PICTURE, "JPEG"), 3),
    "progressive": (saved(PICTURE, "JPEG", progressive=True), 3),
    "cmyk": (saved(PICTURE, "JPEG", "CMYK"), 3),
    "mpo": (saved(PICTURE, "MPO", **second_frame()), 3),
    "png": (saved(PICTURE, "PNG"), 0),
    "palette": (saved(PICTURE, "PNG", "P"), 16),
    "opaque alpha": (saved(PICTURE, "PNG", "RGBA"), 0),
    "16-bit png": (deep_png(PICTURE.astype(int) * 257), 0),
    "12 bits in a 16-bit png": (deep_png(PICTURE.astype(int) * 4095 // 255), 0),
    "12 bits in a 16-bit tiff": (tiff((PICTURE * (4095 / 255)).astype("<u2").tobytes(), 16, 3), 0),
    "the same, deflated": (tiff((PICTURE * (4095 / 255)).astype("<u2").tobytes(), 16, 3, deflate=True), 0),
    "multi-page tiff": (saved(PICTURE, "TIFF", compression="tiff_lzw", **second_frame()), 0),
    "webp": (saved(PICTURE, "WEBP"), 3),
    "bmp": (saved(PICTURE, "BMP"), 0),
    "animated gif": (saved(PICTURE, "GIF", **second_frame()), 6),
    "avif": (saved(PICTURE, "AVIF"), 3),
    "ppm": (saved(PICTURE, "PPM"), 0),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_each_encoding_gives_the_picture(name):
    content, loss = ENCODINGS[name]
    assert np.abs(read(content) - PICTURE).mean() <= loss


def test_heic_is_read(request):
    """The file holds PICTURE. It is kept, since the decoder that we ship cannot write one."""
    assert np.abs(read((request.path.parent / "picture.heic").read_bytes()) - PICTURE).mean() < 3


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("pixels", [PICTURE, RAMP // 8], ids=["colour", "dark grey"])
def test_ordinary_images_keep_their_pixels(kind, pixels):
    content = saved(pixels, kind)
    assert (read(content) == np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))).all()


@pytest.mark.parametrize(
    "values",
    [
        RAMP.astype(np.uint16),
        (RAMP * (1023 / 255)).astype(np.uint16),
        (RAMP * (4095 / 255)).astype(np.uint16),
        (RAMP.astype(np.uint16) * 257).astype(">u2"),
        RAMP.astype(np.uint16) + 65000,
        RAMP.astype(np.int32) * 8 - 1000,
        RAMP.astype(np.int32) * 100_000,
        RAMP.astype(np.float32) / 255,
        RAMP.astype(np.float32) * 1e-9,
        RAMP.astype(np.float32) / 128 - 1,
    ],
    ids=lambda values: f"{values.dtype} {values.min()} to {values.max()}",
)
def test_deep_images_fill_the_range(values):
    assert np.abs(read(saved(values, "TIFF"))[..., 0] - RAMP).max() <= 1


def test_packed_12_bit_tiff():
    bits = np.unpackbits((RAMP * (4095 / 255)).astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:]
    assert (read(tiff(np.packbits(bits).tobytes(), 12, 1))[..., 0] == RAMP).all()


def test_a_deep_copy_keeps_its_brightness():
    dim = RAMP // 3 + 20
    assert (read(saved(dim.astype(np.uint16) * 257, "PNG"))[..., 0] == dim).all()


@pytest.mark.parametrize(("kind", "odd"), [(np.uint16, 65535), (np.float32, np.nan), (np.float32, np.inf)])
def test_one_odd_pixel_does_not_darken_the_rest(kind, odd):
    values = (RAMP * (4095 / 255)).astype(kind)
    values[0, 0] = odd
    assert (read(saved(values, "TIFF"))[1:, :, 0] == RAMP[1:]).all()


def test_transparency_is_white():
    alpha = np.where(RAMP < 128, 0, 255).astype(np.uint8)
    layered = np.dstack([PICTURE, alpha])
    for content in (saved(layered, "PNG"), saved(layered, "WEBP", lossless=True), deep_png(layered.astype(int) * 257)):
        assert (read(content) == np.where(alpha[..., None], PICTURE, 255)).all()
    for content in (saved(RAMP, "PNG", "P", transparency=0), saved(RAMP * np.uint16(257), "PNG", transparency=0)):
        assert (read(content)[..., 0] == np.where(RAMP == 0, 255, RAMP)).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_rotation_is_applied(kind, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert np.abs(read(saved(np.rot90(PICTURE, turns), kind, exif=exif)) - PICTURE).mean() < 3


def test_broken_metadata_does_not_lose_the_image():
    assert (read(saved(PICTURE, "PNG", exif=b"Exif\0\0not a tiff header")) == PICTURE).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_comes_before_decoding():
    for content, limit in ((png(20_000, 20_000, 8, 0, []), 10**6), (png(10**5, 10**5, 8, 0, []), 10**8)):
        with pytest.raises(AcclimateError, match=f"limit of {limit:,}"):
            read(content, max_pixels=limit)
    assert read(saved(PICTURE, "PNG"), max_pixels=48 * 64).shape == PICTURE.shape


def test_postscript_is_not_opened():
    with pytest.raises(AcclimateError) as refusal:
        read(saved(PICTURE, "EPS"))
    assert refusal.value.code == "not_an_image"


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ENCODINGS)
def test_a_truncated_image_is_refused(name):
    content, _ = ENCODINGS[name]
    with pytest.raises(AcclimateError, match="damaged"):
        read(content[: len(content) // 3])


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(list(ENCODINGS)), st.integers(0, 200), st.binary(min_size=1, max_size=8))
def test_a_damaged_image_reads_or_gives_a_reason(name, start, noise):
    content, _ = ENCODINGS[name]
    try:
        assert read(content[:start] + noise + content[start + len(noise) :], max_pixels=10**6).size
    except AcclimateError as error:
        assert error.code in ("not_an_image", "unreadable_image", "too_many_pixels")


def test_batches_keep_their_order(files):
    paths = [files.file(files.png(number)) for number in range(7)]
    batches = list(pixel_batches(paths, 8, 3))
    assert [len(batch) for batch in batches] == [3, 3, 1]
    assert (np.concatenate(batches) == [resize(decode(path), 8) for path in paths]).all()


def test_small_images_share_the_budget_and_a_large_one_waits_for_all_of_it():
    budget, entered = PixelBudget(10), threading.Event()

    def decode_large():
        with budget.hold(50):
            entered.set()

    with ThreadPoolExecutor(1) as pool, budget.hold(4), budget.hold(4):
        pool.submit(decode_large)
        assert not entered.wait(0.2)
    assert entered.is_set()


def test_image_sets_load_no_library():
    code = "import sys, acclimate.core.data.imageset; print({'numpy', 'PIL', 'pydantic', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
