import numpy as np
import pillow_heif
import pydicom
import pytest
from PIL import Image

from attnjax.data.images import decode, formats, limits
from tests import samples

GREY = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (32, 1))
COLOUR = np.stack([GREY, GREY[:, ::-1], GREY // 2], axis=-1)


def pixels(file):
    return np.asarray(decode.decode(file, 512)[0]).astype(int)


@pytest.mark.parametrize(
    ("name", "mode"),
    [(f"a.{suffix}", "RGB") for suffix in ("jpg", "png", "tif", "bmp", "webp", "heic")]
    + [("a.png", "P"), ("a.png", "RGBA"), ("a.jpg", "CMYK"), ("a.tif", "CMYK")],
)
def test_formats_and_modes(tmp_path, name, mode):
    pillow_heif.register_heif_opener()
    picture = Image.fromarray(COLOUR).convert(mode, palette=Image.Palette.ADAPTIVE)
    picture.save(tmp_path / name, **({} if "tif" in name else {"quality": 95}))
    assert abs(pixels(tmp_path / name) - COLOUR).mean() < 3


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("top", [255, 4095, 65535])
def test_deep_grey_is_scaled_and_never_clipped(tmp_path, name, top):
    Image.fromarray((GREY / 255 * top).round().astype(np.uint16)).save(tmp_path / name)
    assert (pixels(tmp_path / name) == GREY[..., None]).all()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp"])
def test_a_box_stays_on_its_lesion_under_exif_rotation(tmp_path, name):
    upright = np.zeros((1600, 1200, 3), np.uint8)
    upright[200:600, 750:1050] = 255
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(tmp_path / name, exif=exif)
    (tmp_path / "manifest.csv").write_text(f"image,label,x,y,w,h\n{name},x,750,200,300,400")
    (record,) = samples.read(tmp_path).records
    store = samples.store()
    assert ((store.image(record)[..., 0] > 127) == (store.mask(record) > 0)).all()


@pytest.mark.parametrize("kind", ["MONOCHROME1", "MONOCHROME2"])
def test_dicom_is_rescaled_windowed_and_inverted(tmp_path, kind):
    stored, header = GREY.astype(np.uint16) * 8, pydicom.Dataset()
    header.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    header.set_pixel_data(stored, kind, 12)
    header.RescaleSlope, header.RescaleIntercept = 2, -1000
    header.WindowCenter, header.WindowWidth = [600, 0], [2000, 10]
    header.save_as(file := tmp_path / "IM0001", enforce_file_format=True)
    expected = np.clip((2.0 * stored - 1000 - 599.5) / 1999 + 0.5, 0, 1)  # PS3.3, C.11.2.1.2
    expected = 1 - expected if kind == "MONOCHROME1" else expected
    assert formats.is_image(file)
    assert abs(pixels(file)[..., 0] - 255 * expected).max() <= 0.51


def test_what_cannot_be_read_says_why(tmp_path, monkeypatch):
    whole = samples.image(tmp_path / "whole.jpg", size=(200, 200))
    (tmp_path / "cut.jpg").write_bytes(whole.read_bytes()[:3000])
    page = Image.fromarray(GREY)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    for name, cause in {"cut.jpg": "truncated", "stack.tif": "stack", "no.png": "no such"}.items():
        with pytest.raises(limits.UnreadableError, match=cause):
            pixels(tmp_path / name)
    for limit in ("MAX_PIXELS", "MAX_BYTES"):
        with monkeypatch.context() as patch, pytest.raises(limits.UnreadableError, match="limit"):
            patch.setattr(limits, limit, 1000)
            pixels(whole)


def test_photos_are_decoded_once_into_a_cache_with_a_cap(tmp_path, monkeypatch):
    monkeypatch.setenv("ATTNJAX_CACHE", str(tmp_path / "cache"))
    photos = [samples.image(tmp_path / f"{n}.jpg", size=(900, 700)) for n in range(4)]
    first = [samples.store(32, disk_mb=2).inspect(photo) for photo in photos]
    assert 0 < sum(f.stat().st_size for f in tmp_path.glob("cache/*/*")) <= 2 * 2**20
    monkeypatch.delattr(decode, "decode")
    again = samples.store(224, disk_mb=2).inspect(photos[-1])
    assert (again.width, again.height) == (900, 700)
    assert (again.thumbnail == first[-1].thumbnail).all()
