"""Colour profiles, bit depths, masks and the ways in which DICOM is stored."""

import io
import struct

import cv2
import gdcm
import matplotlib
import numpy as np
import pydicom
import pytest
from PIL import Image, ImageCms

from attnjax.data import inputs
from attnjax.data.images import decode, masks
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


@pytest.mark.parametrize("colours", ["viridis", "jet", "plasma", "gray"])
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
    assert samples.findings(samples.read(tmp_path))["full_masks"].images == ("x/a_mask.png",)


def dicom(values=GREY, **fields):
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(values, "MONOCHROME2", 8)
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
    assert inputs.gather([str(tmp_path)]).files == [file]
    assert (pixels(file)[..., 0] == GREY).all()


@pytest.mark.parametrize(
    "syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"]
)
def test_compressed_dicom(tmp_path, syntax):
    reader, change, writer = (
        gdcm.ImageReader(),
        gdcm.ImageChangeTransferSyntax(),
        gdcm.ImageWriter(),
    )
    reader.SetFileName(str(write(tmp_path / "plain.dcm", dicom())))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(file := tmp_path / "packed.dcm"))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()
    assert pydicom.dcmread(file).file_meta.TransferSyntaxUID.is_compressed
    assert (pixels(file)[..., 0] == GREY).all()


def test_a_cine_loop_and_an_animation_are_clips(tmp_path):
    loop = np.stack([GREY, GREY // 2, GREY // 3])
    write(tmp_path / "cine.dcm", dicom(loop, FrameTime=50))
    first, *rest = map(Image.fromarray, loop)
    first.save(tmp_path / "loop.gif", save_all=True, append_images=rest, duration=50)
    clips = inputs.gather([str(tmp_path)]).clips
    assert len(clips) == 2
    for file in clips:
        times, frames = zip(*inputs.frames(file, decode.VERSION), strict=True)
        assert times == pytest.approx([0, 0.05, 0.1])
        assert (np.stack(frames)[..., 0] == loop).all()
