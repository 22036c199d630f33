import re

import numpy as np
import pydicom
import pytest

from attnjax import InputError
from attnjax.data.images import pixel_size
from attnjax.data.readers import listings
from tests import samples
from tests.data.images.test_pixels import GREY, dicom
from tests.data.images.test_shown import item


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.08", (0.08, 0.08)),
        ("0,08 MM", (0.08, 0.08)),
        ("8E-02", (0.08, 0.08)),
        ("80 µm", (0.08, 0.08)),
        ("0.008cm", (0.08, 0.08)),
        ("0.08 x 0.1", (0.08, 0.1)),
        ("0.08 mm x 0.1 mm", (0.08, 0.1)),
        ("0.1\\0.08", (0.08, 0.1)),
    ],
)
def test_a_size_as_people_write_it(text, expected):
    assert pixel_size.grid(None, (9, 9), {"pixel_mm": text}).pixel_mm == pytest.approx(expected)


@pytest.mark.parametrize("text", ["0", "-0.1", "small", "80", "0.1 inch", "0.8 mm x 0.1 cm"])
def test_a_size_that_cannot_be_right_is_refused_by_name(text, tmp_path):
    samples.images(tmp_path, "a.png", "b.png")
    samples.write(tmp_path / "manifest.csv", f"image,label,Scale\na.png,x,{text}\nb.png,y,n/a\n")
    with pytest.raises(InputError, match=rf"(row 2|a\.png): .*{text}"):
        samples.read(tmp_path, columns={"pixel_mm": "scale"})


def sized(folder, header, text):
    samples.images(folder, "a.png", "b.png")
    samples.write(folder / "manifest.csv", f"image,label,{header}\na.png,x,{text}\nb.png,y,\n")
    return samples.read(folder, columns={"pixel_mm": header}).records[0]


@pytest.mark.parametrize(
    ("header", "text", "expected"),
    [
        ("Pixel size (cm)", "0.05", 0.5),
        ("Pixel size (cm)", "0.5 mm", 0.5),
        ("PixelSizeCm", "0.05", 0.5),
        ("Spacing in cm/px", "0.005", 0.05),
        ("microns_per_pixel", "80", 0.08),
        ("MPP", "0.25", 0.00025),
        ("pixel_mm", "0.00025", 0.00025),
        ("pixel_mm", "0.008 mm", 0.008),
    ],
)
def test_a_unit_in_the_header_counts(header, text, expected, tmp_path):
    grid = pixel_size.of_record(sized(tmp_path, header, text))
    assert grid.pixel_mm == pytest.approx((expected, expected))


@pytest.mark.parametrize(
    ("header", "text", "cause"),
    [
        ("pixel_mm", "0.008", "likely centimetres"),
        ("pixel_mm", "80", "likely micrometres"),
        ("Pixel size (cm)", "3", "likely millimetres"),
        ("Pixel size (in)", "0.01", "0.01 in"),
        ("px/mm", "12", "counts pixels"),
    ],
)
def test_a_size_in_another_unit_is_refused(header, text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        sized(tmp_path, header, text)


def test_a_tenth_of_the_files_own_size_is_in_centimetres(tmp_path):
    file = samples.write(tmp_path / "a.dcm", dicom(PixelSpacing=[0.7, 0.7]))
    with pytest.raises(InputError, match="likely centimetres"):
        pixel_size.grid(file, (48, 40), {"pixel_mm": "0.07"})


def test_a_folders_table_gives_the_sizes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples.images(tmp_path / "data", "x/a.png", "y/b.png")
    samples.write(tmp_path / "data" / "sizes.csv", "image,Pixel size (cm)\na.png,0.05")
    found = listings.gather(["data"], samples.data_settings().source, wants_cells=False)
    grids = [pixel_size.grid(file, (48, 40), found.cells.get(file, {})) for file in found.files]
    assert [grid.pixel_mm for grid in grids] == [(0.5, 0.5), None]
    assert not found.account.passed_over
    assert list(map(pixel_size.of_record, samples.read("data").records)) == grids


def ultrasound(*regions, right=47):
    sequence = pydicom.Sequence()
    for across, down, unit in regions:
        sequence += item(
            PhysicalUnitsXDirection=unit,
            PhysicalUnitsYDirection=unit,
            PhysicalDeltaX=across,
            PhysicalDeltaY=down,
            RegionLocationMaxX1=right,
            RegionLocationMaxY1=39,
        )
    return {"Modality": "US", "SequenceOfUltrasoundRegions": sequence}


X_RAY = {"Modality": "MG", "ImagerPixelSpacing": [0.18, 0.18]}
FACTOR = {"EstimatedRadiographicMagnificationFactor": 1.8}
DISTANCES = {"DistanceSourceToDetector": 648, "DistanceSourceToPatient": 360}
SCANNED = {"NominalScannedPixelSpacing": [0.1, 0.1]}


@pytest.mark.parametrize(
    ("fields", "expected", "note"),
    [
        ({"PixelSpacing": [0.2, 0.1]}, (0.1, 0.2), ""),
        ({}, None, ""),
        ({"PixelSpacing": [1, 1]}, None, ".*for want of a size"),
        ({"PixelSpacing": [500, 500]}, None, ".*24000 mm wide"),
        (ultrasound((0.01, 0.02, 3), (0.5, 0.5, 4)), (0.1, 0.2), ""),  # The second is a trace.
        (ultrasound((0.01, 0.01, 3), (0.02, 0.02, 3)), None, ".*different scales"),
        (ultrasound((0.01, 0.01, 3), right=49), (0.1, 0.1), ""),
        (ultrasound((0.01, 0.01, 3), right=95), None, ".*96×40 does not fit.*"),
        (X_RAY, (0.18, 0.18), "at the detector"),
        (X_RAY | FACTOR, (0.1, 0.1), ""),
        (X_RAY | DISTANCES, (0.1, 0.1), ""),
        (X_RAY | DISTANCES | {"DistanceSourceToPatient": 0}, (0.18, 0.18), "at the detector"),
        (X_RAY | FACTOR | {"PixelSpacing": [0.18, 0.18]}, (0.1, 0.1), ""),
        (X_RAY | FACTOR | {"PixelSpacing": [0.11, 0.11]}, (0.11, 0.11), ""),
        ({"Modality": "DX", "PixelSpacing": [0.2, 0.2]}, (0.2, 0.2), "perhaps at the detector"),
        ({"Modality": "DX", "PixelSpacing": [0.2, 0.2]} | FACTOR, None, "it is magnified.*"),
        (SCANNED, None, ".*paper.*"),
        (SCANNED | {"PixelSpacing": [0.1, 0.1]}, None, ".*paper.*"),
    ],
)
def test_what_a_dicom_file_says(fields, expected, note, tmp_path):
    grid = pixel_size.grid(samples.write(tmp_path / "a.dcm", dicom(**fields)), (9, 9), {})
    assert (grid.size, grid.pixel_mm) == ((48, 40), expected and pytest.approx(expected))
    assert re.fullmatch(note, grid.note)
    assert len(pixel_size.notices({"a.dcm": grid})) == bool(note)


def enhanced(*sides, frame=GREY):
    groups = [item(PixelMeasuresSequence=item(PixelSpacing=[side, side]))[0] for side in sides]
    return dicom(np.stack([frame] * len(sides)), PerFrameFunctionalGroupsSequence=groups)


def test_each_frame_has_its_own_spacing(tmp_path):
    grids = pixel_size.grids(samples.write(tmp_path / "a.dcm", enhanced(0.1, 0.3)), (48, 40), {})
    assert [grid.pixel_mm for grid in grids] == [(0.1, 0.1), (0.3, 0.3)]
