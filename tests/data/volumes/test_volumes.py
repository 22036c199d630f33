import gzip
import shutil

import highdicom
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk

from attnjax.data import volumes
from attnjax.data.images.limits import UnreadableError
from tests.volume_samples import MARKER, ORIGIN, marked_points, nifti, scan, series

SCAN = scan()
LESION = SCAN == 1000
GREY = np.rint((SCAN + 100) * np.float32(255 / 1100))
TILT = [1, 0, 0, 0, 0.93969262, -0.34202014]
TILTED_MARKER = (6, 7.3717, 99.7655)


def at(*depths):
    return [(*ORIGIN[:2], depth) for depth in depths]


def enhanced(folder, values, positions):
    file = series(folder, values[:1])[0]
    header = pydicom.dcmread(file)
    header.set_pixel_data(values, "MONOCHROME2", 16)
    header.SOPClassUID = header.file_meta.MediaStorageSOPClassUID = (
        pydicom.uid.EnhancedCTImageStorage
    )
    shared = pydicom.Dataset()
    shared.PlaneOrientationSequence = highdicom.PlaneOrientationSequence(
        "PATIENT", [1, 0, 0, 0, 1, 0]
    )
    shared.PixelMeasuresSequence = highdicom.PixelMeasuresSequence((1.5, 1.5), 3)
    header.SharedFunctionalGroupsSequence = [shared]
    header.PerFrameFunctionalGroupsSequence = [pydicom.Dataset() for _ in positions]
    for groups, position in zip(header.PerFrameFunctionalGroupsSequence, positions, strict=True):
        groups.PlanePositionSequence = highdicom.PlanePositionSequence("PATIENT", position)
    del header.ImagePositionPatient, header.ImageOrientationPatient, header.PixelSpacing
    header.save_as(file)
    return file


def test_names(tmp_path):
    assert volumes.stem(tmp_path / "a.1.Nii.GZ") == "a.1"
    assert volumes.is_volume_file(tmp_path / "a.MHD")
    assert not volumes.is_volume_file(tmp_path / "a.csv.gz")
    assert volumes.is_header_data(tmp_path / "a.zraw")


@pytest.mark.parametrize("axes", ["LPS", "RAS", "SLP", "AIR", "IAL", "PRI"])
def test_any_axis_order_gives_the_same_slices_and_gets_its_own_grid_back(axes, tmp_path):
    file = nifti(tmp_path / "a.nii.gz", SCAN, axes)
    volume = volumes.read(file)
    np.testing.assert_array_equal(volume.slices, GREY)
    assert volume.pixel_mm == (1.5, 1.5)
    np.testing.assert_allclose(volume.slice_mm, 3)
    volumes.write_mask(LESION, volume, tmp_path / "mask.nii.gz")
    written, original = nibabel.load(tmp_path / "mask.nii.gz"), nibabel.load(file)
    np.testing.assert_allclose(written.affine, original.affine)
    np.testing.assert_array_equal(written.dataobj, original.get_fdata() == 1000)
    mask = nifti(tmp_path / "drawn.nii", LESION.astype(np.float32) * 2, "RAI")
    np.testing.assert_array_equal(volumes.read_mask(mask, volume.geometry), LESION * 2)


@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.Nii.Gz"])
def test_other_formats(name, tmp_path):
    file = nifti(tmp_path / "a.nii.gz", SCAN, "SRA")
    sitk.WriteImage(sitk.ReadImage(file), tmp_path / name.lower(), useCompression=True)
    file = (tmp_path / name.lower()).rename(tmp_path / name)
    np.testing.assert_array_equal(volumes.read(file).slices, GREY)


def test_a_zipped_file_is_not_confused_with_a_plain_one_of_its_name(tmp_path):
    nifti(tmp_path / "a.nii", scan(1))
    np.testing.assert_array_equal(volumes.read(nifti(tmp_path / "a.nii.gz", SCAN)).slices, GREY)


def test_a_series_is_ordered_by_position_and_rescaled_slice_by_slice(tmp_path):
    order = [2, 3, 0, 4, 1]
    slopes, intercepts = [1, 0.5, 0.25, 1, 0.5], [-1024, -1000, -200, 0, 0]
    stored = (SCAN[order].T - intercepts) / slopes
    each = {"RescaleSlope": slopes, "RescaleIntercept": intercepts}
    files = series(tmp_path, stored.T.astype(np.int16), at(106, 109, 100, 112, 103), each=each)
    volume = volumes.read(files[0])
    np.testing.assert_array_equal(volume.slices, GREY)
    assert [file.stem for file in volume.files] == ["IM3", "IM5", "IM1", "IM2", "IM4"]
    assert volume.digest == volumes.read(nifti(tmp_path / "a.nii", SCAN, "RAS")).digest
    assert volume.notes == ()


@pytest.mark.parametrize("spacing", [(1, 1, 1), (4, 1, 1)])
def test_a_sagittal_series_gives_what_its_nifti_gives(spacing, tmp_path):
    values = scan(shape=(18, 24, 20))
    positions = [np.add(ORIGIN, (x * spacing[0], 0, 17)) for x in range(20)]
    sagittal = values.transpose(2, 0, 1)[:, ::-1]
    files = series(
        tmp_path,
        sagittal,
        positions,
        spacing=(1, 1, 1),
        ImageOrientationPatient=[0, 1, 0, 0, 0, -1],
    )
    volume = volumes.read(files[0])
    assert volume.digest == volumes.read(nifti(tmp_path / "a.nii", values, "RAS", spacing)).digest
    expected = values if spacing[0] == 1 else sagittal[::-1]
    np.testing.assert_array_equal(volume.slices == 255, expected == 1000)
    assert volume.files == (() if spacing[0] == 1 else tuple(files[::-1]))


def test_padding_has_no_say_in_the_scale(tmp_path):
    padded = SCAN.copy()
    padded[:, :3] = -3024
    files = series(tmp_path, padded)
    for file in (files[0], nifti(tmp_path / "a.nii", padded)):
        np.testing.assert_array_equal(volumes.read(file).slices, np.where(padded < -100, 0, GREY))
    padded[:, :3] = 4000
    files = series(tmp_path / "b", padded, PhotometricInterpretation="MONOCHROME1")
    for file in files:
        header = pydicom.dcmread(file)
        header.add_new("PixelPaddingValue", "SS", 4000)
        header.save_as(file)
    expected = np.where(padded == 4000, 0, 255 - GREY)
    np.testing.assert_array_equal(volumes.read(files[0]).slices, expected)


def test_windows(tmp_path):
    ct = series(tmp_path / "ct", SCAN, WindowCenter=[28, 0], WindowWidth=[256, 9])[0]
    np.testing.assert_array_equal(volumes.read(ct).slices, (SCAN + 100).clip(0, 255))
    for file in (ct, nifti(tmp_path / "a.nii", SCAN)):
        np.testing.assert_array_equal(volumes.read(file, (128, 256)).slices, SCAN.clip(0, 255))
    mr = series(tmp_path / "mr", SCAN, Modality="MR", WindowCenter=0, WindowWidth=9)[0]
    np.testing.assert_array_equal(volumes.read(mr, (128, 256)).slices, GREY)


def test_what_is_a_series(tmp_path):
    series(tmp_path, SCAN, prefix="a", SeriesDescription="plain")
    shutil.copy(tmp_path / "a1.dcm", tmp_path / "a1 (1).dcm")
    for echo in (1, 2):
        series(
            tmp_path,
            SCAN,
            prefix=f"e{echo}",
            SeriesInstanceUID="1.2",
            SeriesDescription="T2",
            EchoNumbers=echo,
        )
    scouts = series(tmp_path, SCAN[:2], prefix="s", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    singles = [
        *series(tmp_path, SCAN, prefix="x", Modality="MG"),
        *series(tmp_path, SCAN[:1], prefix="one"),
        *series(tmp_path, SCAN[:2], at(0, 0), prefix="same"),
    ]
    found = volumes.find_series(tmp_path.iterdir())
    names = ["plain", "T2, EchoNumbers 1", "T2, EchoNumbers 2"]
    assert [(each.description, len(each.files)) for each in found.series] == [(n, 5) for n in names]
    assert found.localizers == scouts
    assert found.copies == [tmp_path / "a1 (1).dcm"]
    assert volumes.find_series(singles + scouts) == ([], [], [])
    np.testing.assert_array_equal(volumes.read(found.series[2]).slices, GREY)


def test_a_multi_frame_file(tmp_path):
    file = enhanced(tmp_path / "a", SCAN[::-1], at(112, 109, 106, 103, 100))
    assert volumes.is_spatial(file)
    assert not volumes.is_spatial(enhanced(tmp_path / "cine", SCAN, at(*[100] * 5)))
    volume = volumes.read(file)
    np.testing.assert_array_equal(volume.slices, GREY)
    volumes.write_segmentation(LESION, volume.geometry, tmp_path / "seg.dcm", "lesion")
    np.testing.assert_array_equal(volumes.read_mask(tmp_path / "seg.dcm", volume.geometry), LESION)


def test_a_fourth_axis(tmp_path):
    affine = nibabel.load(nifti(tmp_path / "a.nii", SCAN)).affine
    nibabel.Nifti1Image(SCAN.T[..., None], affine).to_filename(tmp_path / "one.nii")
    np.testing.assert_array_equal(volumes.read(tmp_path / "one.nii").slices, GREY)
    nibabel.Nifti1Image(np.stack([SCAN.T] * 3, -1), affine).to_filename(tmp_path / "three.nii")
    phases = series(tmp_path / "b", SCAN[:4], at(0, 3, 0, 3))[0]
    frames = enhanced(tmp_path / "c", SCAN[:4], at(0, 3, 0, 3))
    for file in (tmp_path / "three.nii", phases, frames):
        with pytest.raises(UnreadableError, match="fourth axis"):
            volumes.read(file)


def test_the_limit_is_checked_from_the_header(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(UnreadableError, match="over the limit of 300,000,000 voxels"):
        volumes.read(tmp_path / "a.nii.gz")


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.nrrd", "a.mha", "IM2.dcm"])
@pytest.mark.parametrize("share", [0.01, 0.9])
def test_a_short_file_gets_one_error(name, share, tmp_path, capfd):
    file = tmp_path / name
    if name.endswith("dcm"):
        series(tmp_path, SCAN)
    else:
        sitk.WriteImage(sitk.GetImageFromArray(SCAN), file)
    file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    with pytest.raises(UnreadableError, match=r"damaged|cut short|no slice"):
        volumes.read(file)
    assert capfd.readouterr() == ("", "")


def test_a_header_reads_only_from_its_own_folder(tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(SCAN), tmp_path / "a.mhd")
    (tmp_path / "b").mkdir()
    (tmp_path / "b/a.mhd").write_text((tmp_path / "a.mhd").read_text().replace("a.raw", "../a.raw"))
    with pytest.raises(UnreadableError, match="outside its own folder"):
        volumes.read(tmp_path / "b/a.mhd")


@pytest.mark.parametrize(
    ("depths", "tags", "marker", "depth"),
    [
        ((100, 103, 106, 109, 112), {}, MARKER, 3),
        ((100, 103, 106, 109, 112), {"ImageOrientationPatient": TILT}, TILTED_MARKER, 2.819),
        ((97, 100, 103, 109, 112), {}, MARKER, 4.5),
        ((100, 102, 104, 109, 114), {}, MARKER, 5),
    ],
)
def test_a_series_masks_lie_at_the_marker(depths, tags, marker, depth, tmp_path):
    files = series(tmp_path / "a", SCAN, at(*depths), **tags)
    geometry = volumes.read(files[0]).geometry
    volumes.write_mask(LESION, geometry, tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(marked_points(tmp_path / "mask.nii.gz").mean(0), marker, atol=0.3)
    volumes.write_segmentation(LESION, geometry, tmp_path / "seg.dcm", "lésion")
    segmentation = highdicom.seg.segread(tmp_path / "seg.dcm")
    assert segmentation.SegmentSequence[0].SegmentLabel == "lésion"
    to_patient = highdicom.spatial.PixelToReferenceTransformer.for_image(segmentation, 1)
    points = to_patient(np.argwhere(segmentation.pixel_array)[:, ::-1])
    np.testing.assert_allclose(points.mean(0), marker, atol=0.01)
    for name in ("mask.nii.gz", "seg.dcm"):
        np.testing.assert_array_equal(volumes.read_mask(tmp_path / name, geometry), LESION)
    (lesion,) = volumes.lesions(LESION, geometry)
    assert lesion.volume_ml == pytest.approx(9 * 1.5**2 * depth / 1000, rel=1e-3)


def test_a_gap_is_named_and_an_empty_mask_is_written(tmp_path, caplog):
    volume = volumes.read(series(tmp_path, SCAN[:4], at(100, 103, 109, 112))[0])
    assert "gap of 6 mm around z = 106 mm" in volume.notes[0]
    volumes.write_segmentation(np.zeros((4, 24, 20), bool), volume.geometry, tmp_path / "s", "none")
    assert not volumes.read_mask(tmp_path / "s", volume.geometry).any()
    assert not caplog.records


def test_a_tilted_nifti_keeps_its_affine(tmp_path):
    affine = np.array(
        [[-1.5, 0, 0, 15], [0, -1.409539, 0, 18], [0, -0.51303, 3, 100], [0, 0, 0, 1]]
    )
    nibabel.Nifti1Image(SCAN.T, affine).to_filename(tmp_path / "a.nii")
    volume = volumes.read(tmp_path / "a.nii")
    np.testing.assert_array_equal(volume.slices, GREY)
    volumes.write_mask(LESION, volume.geometry, tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(nibabel.load(tmp_path / "mask.nii.gz").affine, affine, atol=1e-4)
    tilted = volumes.read(series(tmp_path, SCAN, ImageOrientationPatient=TILT)[0]).geometry
    np.testing.assert_array_equal(volumes.read_mask(tmp_path / "mask.nii.gz", tilted), LESION)


def test_a_cropped_mask_in_layers_and_masks_that_lie_elsewhere(tmp_path):
    geometry = volumes.read(nifti(tmp_path / "a.nii", SCAN, "RAS")).geometry
    layers = sitk.GetImageFromArray(np.full((1, 3, 3, 2), (0, 2), np.uint8), isVector=True)
    layers.SetSpacing((1.5, 1.5, 3))
    layers.SetOrigin((4.5, 7.5, 109))
    sitk.WriteImage(layers, tmp_path / "a.seg.nrrd")
    np.testing.assert_array_equal(volumes.read_mask(tmp_path / "a.seg.nrrd", geometry), LESION * 2)
    with pytest.raises(UnreadableError, match="outside its volume"):
        volumes.read_mask(nifti(tmp_path / "b.nii", LESION.view("u1"), origin=(0, 0, 0)), geometry)
    with pytest.raises(UnreadableError, match="without its scan's position"):
        volumes.read_mask(
            nifti(tmp_path / "c.nii", LESION.view("u1"), "LPS", (1, 1, 1), (0, 0, 0)), geometry
        )


def test_lesions_are_measured_with_oblong_pixels(tmp_path):
    geometry = volumes.read(nifti(tmp_path / "a.nii", SCAN, spacing=(1, 2, 5))).geometry
    assert geometry.square_size == (20, 48)
    mask = np.zeros(SCAN.shape, bool)
    mask[0, 2, 2:12] = mask[3, 5:15, 4] = mask[4, 5:7, 4] = True
    large, small = volumes.lesions(mask, geometry)
    assert large == (pytest.approx(20), pytest.approx(0.12), 3, range(3, 5))
    assert small == (pytest.approx(10), pytest.approx(0.1), 0, range(1))


def test_a_compressed_series_and_one_in_colour(tmp_path):
    for file in series(tmp_path / "a", SCAN):
        header = pydicom.dcmread(file)
        header.compress(pydicom.uid.RLELossless)
        header.save_as(file)
    np.testing.assert_array_equal(volumes.read(file).slices, GREY)
    colours = np.random.default_rng(0).integers(0, 256, (5, 24, 20, 3), np.uint8)
    for file, plane in zip(series(tmp_path / "b", SCAN), colours, strict=True):
        header = pydicom.dcmread(file)
        header.set_pixel_data(plane, "RGB", 8)
        header.save_as(file)
    np.testing.assert_array_equal(volumes.read(file).slices, colours)
