"""Colour profiles, bit depths, masks and the ways in which DICOM is stored."""

import io
import struct

import cv2
import imagecodecs
import matplotlib
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageCms

from attnjax.data.files import given
from attnjax.data.images import decode, limits, masks
from tests import samples
from tests.samples import noise, write

GREY = noise(0)[..., 0]
DISC = np.hypot(*np.mgrid[-20:20, -24:24]) <= 7


def pixels(file, version=decode.VERSION):
    return np.asarray(decode.decode(file, 512, version)[0]).astype(int)


def profile(**primaries):
    """sRGB's own, with other primaries."""
    content = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    for tag, values in primaries.items():
        (start,) = struct.unpack_from(">I", content, content.index(tag.encode()) + 4)
        struct.pack_into(">3i", content, start + 8, *(round(v * 2**16) for v in values))
    return bytes(content)


DISPLAY_P3 = profile(
    rXYZ=(0.5151, 0.2412, -0.0011), gXYZ=(0.2920, 0.6922, 0.0419), bXYZ=(0.1571, 0.0666, 0.7841)
)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
def test_a_colour_profile_is_applied(tmp_path, name, version):
    Image.new("RGB", (16, 16), (185, 70, 73)).save(tmp_path / name, icc_profile=DISPLAY_P3)
    assert np.abs(pixels(tmp_path / name, version) - (200, 60, 70)).max() <= 3


@pytest.mark.parametrize("content", [profile(), b"broken"])
def test_srgb_and_a_broken_profile_change_nothing(tmp_path, content):
    assert (pixels(samples.image(tmp_path / "a.png", 0, icc_profile=content)) == noise(0)).all()


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("top", [4095, 65535])
def test_deep_colour_is_scaled_like_deep_grey(tmp_path, name, top):
    cv2.imwrite(tmp_path / name, (noise(0)[..., ::-1] / 255 * top).round().astype(np.uint16))
    assert np.abs(pixels(tmp_path / name) - noise(0)).max() <= 1


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("hot", [4096, 65535])
def test_one_pixel_does_not_flip_the_scale(tmp_path, hot, version):
    values = GREY.astype(np.uint16) * 16
    values[0, 0] = hot
    Image.fromarray(values).save(tmp_path / "a.png")
    assert np.abs(pixels(tmp_path / "a.png", version)[1:, :, 0] - GREY[1:]).max() <= 1


def test_no_further_pixel_flips_it_either():
    values, means = noise(0, (200, 200))[..., 0].astype(np.uint16) * 16, []
    for count in range(0, 900, 3):
        values.flat[:count] = 5000
        means.append(np.asarray(decode.from_array(values))[10:].mean())
    assert (means[0] > 10 * means[-1], np.abs(np.diff(means)).max() < 2) == (True, True)


def test_a_model_keeps_its_decoding_and_the_cache_tells_them_apart(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache"))
    values = np.full((800, 800), 2000, np.uint16)
    values[:4] = 5000
    Image.fromarray(values).save(file := tmp_path / "a.png")
    old, new = (samples.store(disk_mb=9, decoding=n).inspect(file).thumbnail for n in (1, 2))
    assert old[16, 16, 0] == round(2000 / 65535 * 255) < new[16, 16, 0]


@pytest.mark.parametrize("colours", ["viridis", "jet", "inferno", "gray"])
def test_a_colour_mapped_mask(tmp_path, colours):
    for name, drawn in {"disc.png": DISC, "empty.png": DISC & False}.items():
        coloured = matplotlib.colormaps[colours](drawn * 1.0, bytes=True)
        Image.fromarray(coloured).save(tmp_path / name)
        assert (masks.decode_mask(tmp_path / name) == drawn).all()


@pytest.mark.parametrize("quality", [30, 75, 95])
def test_a_mask_that_once_was_a_jpeg(tmp_path, quality):
    Image.fromarray(DISC).convert("L").save(tmp_path / "a.jpg", quality=quality)
    Image.open(tmp_path / "a.jpg").save(tmp_path / "a.png")
    assert (masks.decode_mask(tmp_path / "a.png") == DISC).all()


def test_low_labels_in_a_mask_are_no_noise(tmp_path):
    values = DISC * np.uint8(255)
    values[:4, :12] = np.repeat([1, 2, 3], 4)
    Image.fromarray(values).save(tmp_path / "a.png")
    assert (masks.decode_mask(tmp_path / "a.png") == (values > 0)).all()


def test_a_mask_that_covers_its_image_is_named(tmp_path):
    Image.fromarray(~DISC | True).save(samples.image(tmp_path / "x/a.png").with_stem("a_mask"))
    assert samples.notices(samples.read(tmp_path))["unread_masks"].images == ("x/a_mask.png",)


def dicom(values=GREY, **fields):
    header, kind = pydicom.Dataset(), "RGB" if values.shape[-1] == 3 else "MONOCHROME2"
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(values, kind, 8 if values.itemsize == 1 else 12)
    header.update(fields)
    header.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


@pytest.mark.parametrize("name", ["scan.dcm", "IM1", "scan.ima", "scan.jpg"])
@pytest.mark.parametrize("start", ["preamble", "prefix", "file meta", "data set"])
def test_dicom_is_known_by_its_content(tmp_path, name, start):
    content = dicom()
    meta_end = 144 + struct.unpack_from("<I", content, 140)[0]
    offset = {"preamble": 0, "prefix": 128, "file meta": 132, "data set": meta_end}[start]
    file = write(tmp_path / name, content[offset:])
    assert given.gather([str(tmp_path)]).files == [file]
    assert (pixels(file)[..., 0] == GREY).all()


ENCODERS = {
    pydicom.uid.JPEGLosslessSV1: lambda values: imagecodecs.jpeg8_encode(
        values, lossless=True, bitspersample=8 if values.itemsize == 1 else 12
    ),
    pydicom.uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    pydicom.uid.JPEG2000Lossless: lambda values: imagecodecs.jpeg2k_encode(
        values, codecformat="j2k", mct=False
    ),
}


@pytest.mark.parametrize("values", [GREY, GREY * np.uint16(16), noise(0), noise(0) * np.uint16(16)])
@pytest.mark.filterwarnings("ignore:The number of bytes of compressed")
@pytest.mark.parametrize("syntax", ENCODERS, ids=lambda syntax: syntax.keyword)
def test_compressed_dicom_equals_plain_and_damage_is_an_error(tmp_path, syntax, values):
    header = pydicom.dcmread(plain := write(tmp_path / "plain.dcm", dicom(values)))
    header.file_meta.TransferSyntaxUID = syntax
    packed = bytes(ENCODERS[syntax](np.ascontiguousarray(values)))
    for name, content in {"whole.dcm": packed, "damaged.dcm": packed[:20] + bytes(40)}.items():
        header.PixelData = pydicom.encaps.encapsulate([content])
        header.save_as(tmp_path / name)
    assert np.abs(pixels(tmp_path / "whole.dcm") - pixels(plain)).max() <= 1
    with pytest.raises(limits.UnreadableError):
        pixels(tmp_path / "damaged.dcm")


def test_a_rescaling_that_changes_nothing_leaves_8_bits_as_they_are(tmp_path):
    file = write(tmp_path / "a.dcm", dicom(RescaleSlope=1, RescaleIntercept=0))
    assert (pixels(file)[..., 0] == GREY).all()
    assert pixels(file, version=1).max() == 255


def test_a_cine_loop_and_an_animation_are_clips(tmp_path):
    loop = np.stack([GREY, GREY // 2, GREY // 3])
    write(tmp_path / "cine.dcm", dicom(loop, FrameTime=50))
    first, *rest = map(Image.fromarray, loop)
    first.save(tmp_path / "loop.gif", save_all=True, append_images=rest, duration=50)
    clips = given.gather([str(tmp_path)]).clips
    assert len(clips) == 2
    for file in clips:
        times, frames = zip(*given.frames(file, decode.VERSION), strict=True)
        assert times == pytest.approx([0, 0.05, 0.1])
        assert (np.stack(frames)[..., 0] == loop).all()
