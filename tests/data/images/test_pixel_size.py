import numpy as np
import pytest

from attnjax import InputError
from attnjax.data.images import pixel_size
from tests import samples


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.08", (0.08, 0.08)),
        ("0,08 MM", (0.08, 0.08)),
        ("8E-02", (0.08, 0.08)),
        ("80 µm", (0.08, 0.08)),
        ("0.008cm", (0.08, 0.08)),
        ("0.08 x 0.1", (0.08, 0.1)),
        ("0.1\\0.08", (0.08, 0.1)),
    ],
)
def test_a_size_as_people_write_it(text, expected):
    assert pixel_size.grid(None, (9, 9), {"pixel_mm": text}).pixel_mm == pytest.approx(expected)


@pytest.mark.parametrize("text", ["0", "-0.1", "small", "80", "0.1 inch"])
def test_a_size_that_cannot_be_right_is_refused_by_name(text, tmp_path):
    samples.images(tmp_path, "a.png", "b.png")
    samples.write(tmp_path / "manifest.csv", f"image,label,Scale\na.png,x,{text}\nb.png,y,n/a\n")
    with pytest.raises(InputError, match=rf"(row 2|a\.png): .*{text}"):
        samples.read(tmp_path, columns={"pixel_mm": "scale"})


def region(across, down, unit=3):
    item = pytest.importorskip("pydicom").Dataset()
    item.PhysicalUnitsXDirection = item.PhysicalUnitsYDirection = unit
    item.PhysicalDeltaX, item.PhysicalDeltaY = across, down
    return item


@pytest.mark.parametrize(
    ("spacing", "regions", "expected"),
    [
        ([0.2, 0.1], [], (0.1, 0.2)),
        (None, [(0.01, 0.02), (0.5, 0.5, 4)], (0.1, 0.2)),  # The second is a trace over time.
        (None, [(0.01, 0.01), (0.02, 0.02)], None),
        (None, [], None),
        ([1, 1], [], None),
        ([500, 500], [], None),
    ],
)
def test_what_a_dicom_file_says(spacing, regions, expected, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    header = pydicom.Dataset()
    header.set_pixel_data(np.zeros((10, 20), np.uint8), "MONOCHROME2", 8)
    header.SOPClassUID, header.Modality = pydicom.uid.UltrasoundImageStorage, "US"
    header.PixelSpacing = spacing
    header.SequenceOfUltrasoundRegions = [region(*each) for each in regions]
    header.save_as(file := tmp_path / "scan.dcm", enforce_file_format=True)
    assert pixel_size.grid(file, (20, 20), {}) == ((20, 10), expected and pytest.approx(expected))
