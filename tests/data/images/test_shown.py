"""Files that show the right picture only if their headers are followed."""

import io

import av
import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image, TiffImagePlugin

from attnjax.data.files import given
from attnjax.data.files.accounting import Reason
from attnjax.data.images import decode, limits, video
from attnjax.review import manifest
from tests.data.images.test_pixels import GREY, dicom, pixels
from tests.samples import noise, read, store, write

BANDS = np.array([[800, 984, 1064, 1144, 1400]] * 4, np.uint16)


def item(**fields):
    data = pydicom.Dataset()
    data.update(fields)
    return [data]


def window(centre, width):
    return item(FrameVOILUTSequence=item(WindowCenter=centre, WindowWidth=width))


@pytest.mark.parametrize("version", [1, decode.VERSION])
@pytest.mark.parametrize("where", ["Shared", "PerFrame"])
def test_enhanced_dicom_is_rescaled_and_windowed(tmp_path, where, version):
    groups = window(40, 400)
    groups[0].PixelValueTransformationSequence = item(RescaleSlope=1, RescaleIntercept=-1024)
    file = write(tmp_path / "a.dcm", dicom(BANDS, **{f"{where}FunctionalGroupsSequence": groups}))
    assert pixels(file, version)[0, :, 0].tolist() == [0, 77, 128, 179, 255]


def test_a_frames_own_window_comes_first_and_stays_its_own(tmp_path):
    content = dicom(
        np.stack([BANDS] * 3),
        WindowCenter=5,
        WindowWidth=10,
        SharedFunctionalGroupsSequence=window(1064, 400),
        PerFrameFunctionalGroupsSequence=item() + window(3000, 10) + item(),
    )
    frames = given.frames(write(tmp_path / "a.dcm", content), decode.VERSION)
    assert [np.asarray(frame)[0, 2, 0] for _, frame in frames] == [128, 0, 128]


@pytest.mark.parametrize(
    ("fields", "size"),
    [
        ({"PixelSpacing": [0.4, 0.2]}, (48, 80)),
        ({"ImagerPixelSpacing": [0.1, 0.15]}, (72, 40)),
        ({"PixelAspectRatio": [3, 2]}, (48, 60)),
        ({"PixelSpacing": [0.2, 0.2], "ImagerPixelSpacing": [1, 2]}, (48, 40)),
        ({"PixelSpacing": [0, 0], "PixelAspectRatio": [1, 2]}, (96, 40)),
        ({"PixelSpacing": [0.1, 0.1005]}, (48, 40)),
        ({"PixelSpacing": 0.3}, (48, 40)),
        (
            {
                "SharedFunctionalGroupsSequence": item(
                    PixelMeasuresSequence=item(PixelSpacing=[2, 1])
                )
            },
            (48, 80),
        ),
    ],
)
def test_dicom_is_shown_with_square_pixels(tmp_path, fields, size):
    picture, full = decode.decode(write(tmp_path / "a.dcm", dicom(**fields)), 512, 1)
    assert picture.size == full == size


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("xmin,ymin,xmax,ymax", "12,10,36,20"),
        ("xmin,ymin,xmax,ymax,width,height", "12,10,36,20,48,40"),
        ("xmin,ymin,xmax,ymax,width,height", "12,20,36,40,48,80"),
        ("mask", "m.png"),
    ],
)
def test_regions_stay_on_the_lesion_where_pixels_are_not_square(tmp_path, header, cells):
    values = np.zeros_like(GREY)
    values[10:20, 12:36] = 255
    write(tmp_path / "a.dcm", dicom(values, PixelSpacing=[2, 1]))
    Image.fromarray(values).save(tmp_path / "m.png")
    write(tmp_path / "manifest.csv", f"image,label,{header}\na.dcm,x,{cells}")
    (record,) = read(tmp_path).records
    assert (record.width, record.height) == (48, 80)
    assert ((store(16).image(record)[..., 0] > 127) == (store(16).mask(record) > 0)).all()
    (exported,) = manifest.rows([record], {}, {}, (), tmp_path)
    corners = [exported[name] for name in ("xmin", "ymin", "xmax", "ymax")]
    assert corners == ([None] * 4 if header == "mask" else [12, 10, 36, 20])


def padded(padding, dtype, **fields):
    """A column of padding, and then tissue from 100 to 1100."""
    header = pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.CTImageStorage
    header.set_pixel_data(np.array([[padding, 100, 500, 1100]] * 4, dtype), "MONOCHROME2", 16)
    header.update(fields)
    header.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
    header.save_as(content := io.BytesIO(), enforce_file_format=True)
    return content.getvalue()


@pytest.mark.parametrize("version", [3, decode.VERSION])
@pytest.mark.parametrize(
    ("padding", "dtype", "fields"),
    [
        (-32000, np.int16, {"PixelPaddingValue": -32000, "RescaleSlope": 2, "RescaleIntercept": 7}),
        (-31000, np.int16, {"PixelPaddingValue": -32000, "PixelPaddingRangeLimit": -30000}),
        (-32768, np.int16, {}),
        (65535, np.uint16, {"PixelPaddingValue": 65535}),
    ],
)
def test_padding_is_black_and_leaves_the_levels_to_the_tissue(
    tmp_path, padding, dtype, fields, version
):
    file = write(tmp_path / "a.dcm", padded(padding, dtype, **fields))
    assert pixels(file, version)[0, :, 0].tolist() == [0, 0, 102, 255]


def test_an_older_model_keeps_padding_that_did_little_harm(tmp_path):
    fields = {"PixelPaddingValue": -900, "PhotometricInterpretation": "MONOCHROME1"}
    file = write(tmp_path / "a.dcm", padded(-900, np.int16, **fields))
    assert pixels(file, 3)[0, :, 0].tolist() == [255, 127, 77, 0]
    assert pixels(file)[0, :, 0].tolist() == [0, 255, 153, 0]


def test_a_padding_value_amid_the_tissue_is_tissue(tmp_path):
    file = write(tmp_path / "a.dcm", padded(100, np.int16, PixelPaddingValue=500))
    assert pixels(file)[0, :, 0].tolist() == [0, 0, 102, 255]


@pytest.mark.parametrize(("declared", "top"), [(16, 255), (16, 4095), (16, 65535), (12, 65535)])
def test_a_lut_is_as_deep_as_its_entries(tmp_path, declared, top):
    (lut,) = item()
    lut.add_new("LUTDescriptor", "US", [1024, 0, declared])
    lut.add_new("LUTData", "OW", np.linspace(0, top, 1024).round().astype("<u2").tobytes())
    content = dicom(np.array([[0, 0, 341, 1023]] * 4, np.uint16), VOILUTSequence=[lut])
    assert pixels(write(tmp_path / "a.dcm", content))[0, :, 0].tolist() == [0, 0, 85, 255]


def test_colour_that_overstates_its_bits(tmp_path):
    content = dicom(noise(0).astype(np.uint16), BitsStored=16, HighBit=15)
    assert (pixels(write(tmp_path / "a.dcm", content)) == noise(0)).all()


def no_image(sop_class):
    (header,) = item(SOPClassUID=sop_class, SOPInstanceUID="2.25.1")
    header.save_as(content := io.BytesIO(), implicit_vr=True, enforce_file_format=True)
    return content.getvalue()


@pytest.mark.parametrize(
    ("kind", "name", "reason"),
    [
        ("BasicTextSRStorage", "b.dcm", Reason.DICOM_DOCUMENT),
        ("GrayscaleSoftcopyPresentationStateStorage", "PS0001", Reason.DICOM_DOCUMENT),
        ("EncapsulatedPDFStorage", "b.dcm", Reason.DICOM_DOCUMENT),
        ("RTStructureSetStorage", "b.dcm", Reason.FOREIGN_MASK),
        ("CTImageStorage", "b.dcm", Reason.UNREADABLE),
    ],
)
def test_dicom_files_with_no_image_are_counted_as_what_they_are(tmp_path, kind, name, reason):
    write(tmp_path / "x" / "a.dcm", dicom())
    write(tmp_path / "x" / name, no_image(getattr(pydicom.uid, kind)))
    data = read(tmp_path)
    assert (len(data.records), data.account.passed_over) == (1, {reason: (f"x/{name}",)})


def tiff(file, *pages):
    with TiffImagePlugin.AppendingTiffWriter(file, new=True) as stream:
        for size, kind in pages:
            Image.fromarray(noise(kind, size)).save(stream, "TIFF", tiffinfo={254: kind})
            stream.newFrame()
    return file


@pytest.mark.parametrize(
    "pages",
    [
        [((12, 10), 1), ((48, 40), 0)],
        [((12, 10), 0), ((48, 40), 0), ((24, 20), 0)],
        [((48, 40), 0), ((12, 10), 1)],
        [((48, 40), 1), ((48, 40), 0)],
    ],
)
def test_the_full_page_of_a_tiff_is_its_picture(tmp_path, pages):
    assert (pixels(tiff(tmp_path / "a.tif", *pages), 1) == noise(0)).all()


def test_a_stack_behind_a_preview_is_still_a_stack(tmp_path):
    with pytest.raises(limits.UnreadableError, match="stack"):
        pixels(tiff(tmp_path / "a.tif", ((12, 10), 1), ((48, 40), 0), ((48, 40), 0)))


def test_deep_colour_comes_from_the_full_page_too(tmp_path):
    deep = (noise(0)[..., ::-1] / 255 * 4095).round().astype(np.uint16)
    cv2.imwritemulti(str(tmp_path / "a.tif"), [deep[:10, :12].copy(), deep])
    assert np.abs(pixels(tmp_path / "a.tif") - noise(0)).max() <= 1


BT709, BT601 = (0.2126, 0.0722), (0.299, 0.114)  # The shares of red and blue in luma.


@pytest.mark.parametrize(
    ("size", "tag", "shares"),
    [
        ((1280, 720), 2, BT709),
        ((720, 1280), 2, BT709),
        ((720, 576), 2, BT601),
        ((480, 640), 2, BT601),
        ((1280, 720), 6, BT601),
        ((64, 48), 1, BT709),
    ],
)
def test_video_gets_its_colour_matrix_or_the_usual_one_for_its_size(tmp_path, size, tag, shares):
    red, green, blue = colour = np.array([200, 60, 50])
    luma = shares[0] * red + (1 - sum(shares)) * green + shares[1] * blue
    chroma = (blue - luma) / (1 - shares[1]), (red - luma) / (1 - shares[0])
    levels = np.round([16 + luma * 219 / 255, *(128 + part * 112 / 255 for part in chroma)])
    planes = np.tile(levels.astype(np.uint8)[:, None, None], (1, size[1], size[0]))
    with av.open(str(tmp_path / "a.mkv"), "w") as container:
        stream = container.add_stream("ffv1", rate=25)
        (stream.width, stream.height), stream.pix_fmt = size, "yuv444p"
        frame = av.VideoFrame.from_ndarray(planes, format="yuv444p")
        stream.codec_context.colorspace = frame.colorspace = tag
        container.mux([*stream.encode(frame), *stream.encode()])
    ((_, picture),) = video.frames(tmp_path / "a.mkv")
    assert np.abs(np.asarray(picture)[0, 0] - colour).max() <= 2
