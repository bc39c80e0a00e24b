"""Images as microscopes, satellites and scanners write them."""

import io
import json
from contextlib import suppress

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageCms
from pydicom import uid

from acclimate.core.data.check import decoding_for
from acclimate.core.data.images.decode import decode, verify
from acclimate.core.data.images.decoding import FORMAT_1, USUAL, Decoding
from acclimate.core.data.imageset import Traits
from acclimate.core.data.limits import MOST_PAGES, MOST_PIXELS
from acclimate.core.data.scan import scan
from acclimate.core.errors import AcclimateError
from tests.core.data.storing import dicom, tiff

BANDS = np.random.default_rng(0).integers(0, 256, (20, 24, 6), dtype=np.uint8)
BANDS[0, 0], BANDS[0, 1] = 0, 255
RGB, GREY, PLANES = BANDS[..., :3], BANDS[..., 0], BANDS.transpose(2, 0, 1)


def is_near(file, expected, decoding=USUAL):
    return np.abs(np.asarray(decode(file, decoding), int) - np.atleast_3d(expected)).max() <= 1


@settings(max_examples=80)
@given(
    st.sampled_from([RGB, RGB.astype(np.uint16) * 257, RGB.astype(np.uint16) * 16, RGB / np.float32(255), RGB / 255]),
    st.sampled_from(["contig", "separate", "imagej", "ome", "pages"]),
    st.sampled_from([None, "lzw", "zlib", "zstd"]),
    st.sampled_from([{}, {"byteorder": ">"}, {"tile": (16, 16)}]),
)
def test_a_colour_tiff_reads_alike_however_it_is_laid_out(values, form, compression, options):
    if form == "imagej":
        values, options = values.astype(np.float32) if values.dtype == float else values, {"imagej": True}
    if form in ("contig", "separate"):
        options = options | {"photometric": "rgb", "planarconfig": form}
    else:
        options = options | {"photometric": "minisblack", "metadata": None if form == "pages" else {"axes": "CYX"}}
    values = values if form == "contig" else values.transpose(2, 0, 1)
    assert is_near(tiff(values, compression=compression, ome=form == "ome", **options), RGB)


def test_a_stack_gives_its_maximum_or_one_slice():
    stack = tiff(PLANES[:5], imagej=True, metadata={"axes": "ZYX"})
    assert is_near(stack, PLANES[:5].max(0)) and verify(stack, MOST_PIXELS).remarks == ("stack",)
    assert is_near(stack, PLANES[2], Decoding(pages="middle"))
    assert is_near(stack, PLANES[0], FORMAT_1)
    with_channels = tiff(PLANES.reshape(2, 3, 20, 24), imagej=True, metadata={"axes": "ZCYX"})
    assert is_near(with_channels, np.maximum(RGB, BANDS[..., 3:]))


def test_of_too_many_pages_only_the_first_is_read():
    pages = tiff(np.stack([GREY] + [255 - GREY] * MOST_PAGES), metadata=None, photometric="minisblack")
    assert is_near(pages, GREY) and verify(pages, MOST_PIXELS).remarks == ("first page",)


def test_all_bands_count_unless_some_are_chosen():
    six = tiff(BANDS, photometric="minisblack", planarconfig="contig")
    assert is_near(six, (RGB.astype(int) + BANDS[..., 3:]) / 2) and verify(six, MOST_PIXELS).bands == 6
    assert is_near(six, BANDS[..., [5, 3, 0]], Decoding(bands="6,4,1"))
    assert is_near(six, BANDS[..., 4], Decoding(bands=5))
    with pytest.raises(AcclimateError, match="no band 7"):
        decode(six, Decoding(bands=7))


def test_infrared_is_no_transparency_but_a_cut_out_is():
    options = {"photometric": "rgb", "extrasamples": ["unassalpha"]}
    assert is_near(tiff(BANDS[..., :4], **options), RGB)
    assert is_near(tiff(BANDS[..., :4], **options), BANDS[..., [3, 0, 1]], Decoding(bands="4,1,2"))
    is_opaque = BANDS[..., 3:4] > 99
    assert is_near(tiff(np.dstack([RGB, np.uint8(255) * is_opaque]), **options), np.where(is_opaque, RGB, 255))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.ImplicitVRLittleEndian, None),
        (uid.DeflatedExplicitVRLittleEndian, None),
        (uid.JPEGLosslessSV1, lambda values: imagecodecs.jpeg8_encode(values, lossless=True, bitspersample=16)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda values: imagecodecs.jpeg2k_encode(values, codecformat="j2k", reversible=True)),
        (uid.HTJ2KLossless, lambda values: imagecodecs.htj2k_encode(values, reversible=True)),
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom_is_rescaled_windowed_and_inverted(syntax, encode, photometric):
    stored = np.select([GREY == 0, GREY == 255], [0, 60000], 2 * GREY.astype(int) + 2000).astype(np.uint16)
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -1024, "WindowCenter": [104, 0], "WindowWidth": [256, 9]}
    shown = 255 - GREY if photometric == "MONOCHROME1" else GREY
    assert is_near(dicom(stored, photometric, syntax, encode, **tags), shown)


def test_dicom_in_colour_or_with_frames():
    assert is_near(dicom(RGB, "RGB"), RGB)
    assert is_near(dicom(PLANES[:3]), PLANES[1])


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_colour_profile_is_applied_except_for_older_models(kind):
    usual = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = usual.replace(b"rXYZ", b"----").replace(b"bXYZ", b"rXYZ").replace(b"----", b"bXYZ")
    for profile, expected in ((swapped, RGB[..., ::-1]), (usual, RGB), (b"broken", RGB)):
        Image.fromarray(RGB).save(file := io.BytesIO(), kind, icc_profile=profile)
        assert is_near(file, expected) and is_near(file, RGB, FORMAT_1)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=200)
@given(st.booleans(), st.lists(st.tuples(st.integers(0, 700), st.integers(0, 255)), max_size=4), st.integers(0, 300))
def test_a_damaged_file_is_read_or_refused(is_dicom, changes, lost):
    whole = dicom(GREY) if is_dicom else tiff(PLANES, photometric="minisblack", planarconfig="separate")
    content = bytearray(whole.getvalue())
    for at, value in changes:
        content[at] = value
    with suppress(AcclimateError):
        assert decode(io.BytesIO(content[: len(content) - lost]), max_pixels=10**6).mode == "RGB"


def levels(file, decoding=USUAL):
    return np.asarray(decode(file, decoding))[0, :3, 0].tolist()


def deep(*values, kind=np.uint16):
    return np.tile(np.array(values, kind), (8, 2))


def item(**tags):
    (dataset := pydicom.Dataset()).update(tags)
    return [dataset]


@pytest.mark.parametrize(("values", "fill"), [(RGB / np.float32(255), -9999), (RGB.astype(np.uint16) * 16, 65535)])
def test_declared_no_data_sets_no_scale(values, fill):
    values, expected = values.copy(), RGB.copy()
    values[-3:], expected[-3:] = fill, 0
    assert is_near(tiff(values, photometric="rgb", extratags=[(42113, "s", 0, str(fill))]), expected)


@pytest.mark.parametrize("brightest", [1000, 1030])
def test_declared_bits_give_every_file_one_scale(brightest):
    values = deep(0, 500, brightest)
    files = [
        dicom(values, BitsStored=12, HighBit=11),
        tiff(values, extratags=[(281, "H", 1, 4095)]),
        tiff(values, ome=True, metadata={"SignificantBits": 12}),
    ]
    assert [levels(file)[1] for file in files] == [31] * 3


def test_a_set_that_declares_nothing_gets_one_scale_which_a_model_keeps(files):
    def traits(*images):
        contents = {f"{n}.tif": tiff(values).getvalue() for n, values in enumerate(images)}
        return scan([files.folder(contents)], files.place()).traits

    dim, bright, full = deep(0, 500, 1000), deep(0, 500, 1030), deep(0, 8000, 65535)
    decoding = decoding_for(USUAL, traits(dim, bright), traits(GREY))
    assert Decoding.of_model({"decoding": json.loads(decoding.model_dump_json())}) == decoding
    assert [levels(tiff(each), decoding)[1] for each in (dim, bright)] == [31, 31] and decoding.key != USUAL.key
    apart = decoding_for(USUAL, traits(dim, bright), traits(full))
    assert [levels(tiff(each), apart)[1] for each in (dim, bright, full)] == [31, 31, 31]
    assert decoding_for(USUAL, traits(GREY)) == USUAL and USUAL.key == "all-1"


def test_a_stored_model_still_scales_each_image_by_itself():
    stored = Decoding.of_model({"decoding": {"bands": None, "pages": "all", "colour_profiles": True}})
    assert [levels(dicom(deep(0, 500, top), BitsStored=12, HighBit=11), stored)[1] for top in (1000, 1030)] == [125, 31]
    assert decoding_for(stored, Traits(spans=((0, 9),))) == stored


def test_an_enhanced_scan_has_its_rescale_and_window_in_functional_groups():
    shared = item(PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-1024))
    own = [item(FrameVOILUTSequence=item(WindowCenter=centre, WindowWidth=80))[0] for centre in (900, 40, 900)]
    frames = np.stack([deep(1024, 1064, 1104)] * 3)
    file = dicom(frames, SharedFunctionalGroupsSequence=shared, PerFrameFunctionalGroupsSequence=own)
    assert levels(file) == [0, 129, 255]


@pytest.mark.parametrize(("slope", "intercept", "stored"), [(-1, 80, (80, 40, 0)), (None, None, (0, 40, 80))])
def test_a_negative_or_empty_slope_keeps_the_picture(slope, intercept, stored):
    tags = {"RescaleSlope": slope, "RescaleIntercept": intercept, "WindowCenter": 40, "WindowWidth": 80}
    assert levels(dicom(deep(*stored), **tags)) == [0, 129, 255]
