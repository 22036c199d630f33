"""A volume's masks, read and written in the patient's coordinates."""

import io
import itertools
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from attnjax import __version__
from attnjax.data.images import formats
from attnjax.data.images.dicom import _parsed
from attnjax.data.images.limits import UnreadableError
from attnjax.data.images.masks import COPIES, Look
from attnjax.data.volumes import itk_files, series
from attnjax.data.volumes.geometry import Geometry, Planes, even_planes, placed, simple_itk
from attnjax.data.volumes.limits import MAX_VOXELS, check_voxels, decoding
from attnjax.data.volumes.reading import Volume
from attnjax.errors import InputError, require
from attnjax.runtime import cache, storage

_MOST_LABELS = 2**16 - 1
_MOST_SHADES = 32  # In a file that is taken for a mask by its content.
_FINER = 4  # Planes for the least distance between slices, where no coarser grid fits them all.
# A segmentation repeats these of its source. They may be empty, but anonymisers remove them.
_REPEATED = (
    "PatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "AccessionNumber",
    "StudyID",
    "StudyDate",
    "StudyTime",
)
_LABEL_LENGTH = 64
_SERIES_NUMBER = 9000


def read_mask(file: Path, volume: Volume | Geometry) -> np.ndarray:
    """Integer labels [slices, rows, columns]: at each voxel, that of the mask's nearest voxel."""
    geometry = _geometry(volume)
    planes = geometry.planes
    labels = np.zeros(planes.shape, np.uint16)
    marked = inside = 0
    with decoding(file):
        for values, grid in _parts(file, planes):
            _paint(values, grid, labels, planes)
            for origin, plane in zip(grid.origins, values, strict=True):
                points = origin + np.argwhere(plane) @ grid.steps[1:]
                marked += len(points)
                inside += _count_inside(points, planes)
    if 2 * inside < marked:
        raise UnreadableError(
            f"{1 - inside / marked:.0%} of what it marks lies outside its volume, so it belongs "
            "to another scan or was saved without the scan's position"
        )
    if marked and not labels.any():
        raise UnreadableError("all that it marks lies between its volume's slices")
    return geometry.shown(labels)


def look(file: Path) -> Look | None:
    """Whether a volume file holds labels, as a mask does. None if it cannot be read."""
    try:
        with decoding(file):
            values, _ = itk_files.read(file, has_layers=True)
    except InputError:
        return None
    shades = np.unique(values[:, ::2, ::2])
    return Look(len(shades) <= _MOST_SHADES and shades[0] == 0, len(shades) == 1)


def write_mask(mask: np.ndarray, volume: Volume | Geometry, file: Path) -> None:
    """Writes a boolean [slices, rows, columns] as .nii.gz, on the original's grid."""
    geometry = _geometry(volume)
    values = geometry.stored(mask.astype(bool).view(np.uint8))
    planes = geometry.planes
    if geometry.frames and (planes.is_tilted or not planes.is_even):
        values, planes = _on_even_grid(values, planes)
    itk_files.write_nifti(values, planes, file)


def write_segmentation(mask: np.ndarray, volume: Volume | Geometry, file: Path, label: str) -> None:
    """Writes a boolean [slices, rows, columns] as a DICOM SEG that refers to its series."""
    geometry = _geometry(volume)
    if not geometry.frames:
        raise InputError("Only a DICOM volume's mask can be written as DICOM SEG.")
    highdicom = require("highdicom", "Writing DICOM SEG")
    codes = require("pydicom.sr.codedict", "Writing DICOM SEG").codes
    files = dict.fromkeys(source for source, _ in geometry.frames)
    sources = [_parsed(source, stop_before_pixels=True) for source in files]
    for source in sources:
        for name in _REPEATED:
            source.setdefault(name, "")
        source.SliceThickness = source.get("SliceThickness") or f"{geometry.planes.spacing[0]:.6g}"
    segment = highdicom.seg.SegmentDescription(
        segment_number=1,
        segment_label=label.replace("\\", "/")[:_LABEL_LENGTH],
        segmented_property_category=codes.SCT.MorphologicallyAbnormalStructure,
        segmented_property_type=codes.SCT.Lesion,
        algorithm_type="AUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "attnjax", codes.DCM.ArtificialIntelligence, __version__
        ),
    )
    in_file_order = np.argsort([number for _, number in geometry.frames], kind="stable")
    segmentation = highdicom.seg.Segmentation(
        source_images=sources,
        pixel_array=geometry.stored(mask.astype(bool))[in_file_order],
        segmentation_type="BINARY",
        segment_descriptions=[segment],
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="attnjax",
        manufacturer_model_name="attnjax",
        software_versions=__version__,
        device_serial_number="none",
        omit_empty_frames=bool(mask.any()),
    )
    segmentation.SpecificCharacterSet = "ISO_IR 192"
    content = io.BytesIO()
    segmentation.save_as(content)
    storage.write_bytes(file, content.getvalue())


def read_labels(file: Path) -> np.ndarray:
    """A volume file's values, as they are stored."""
    with decoding(file):
        return itk_files.read(file)[0]


def write_copy(lesion: np.ndarray, original: Path) -> Path:
    """A file in the cache that marks these of the original mask's voxels."""
    _, planes = itk_files.read(original)
    name = cache.digest("", lesion, planes.origins, planes.steps)
    file = cache.folder(COPIES) / f"{name}.nii.gz"
    itk_files.write_nifti(lesion.view(np.uint8), planes, file)
    return file


def _geometry(volume: Volume | Geometry) -> Geometry:
    return volume.geometry if isinstance(volume, Volume) else volume


def _parts(file: Path, planes: Planes) -> Iterator[tuple[np.ndarray, Planes]]:
    """The labels of a volume file, or those of each frame of a DICOM SEG, with their places."""
    if formats.is_dicom_segmentation(file):
        yield from _segmentation_frames(file, planes)
        return
    if not itk_files.is_volume_file(file):
        raise UnreadableError("a volume's mask must be NIfTI, NRRD, MetaImage or DICOM SEG")
    values, grid = itk_files.read(file, has_layers=True)
    if values.ndim == 4:
        values = values.max(axis=3)
    if not 0 <= values.min() <= values.max() <= _MOST_LABELS:
        raise UnreadableError(f"its values are no labels, which run from 0 to {_MOST_LABELS}")
    has_no_place = not grid.origins[0].any() and np.allclose(grid.spacing, 1)
    if (
        has_no_place
        and sorted(grid.shape) == sorted(planes.shape)
        and not np.allclose(planes.spacing, 1, atol=0.01)
    ):
        raise UnreadableError("it was saved without its scan's position and voxel size")
    if values.dtype.kind == "f":
        np.rint(values, out=values)
    yield values.astype(np.uint16), grid


def _segmentation_frames(file: Path, planes: Planes) -> Iterator[tuple[np.ndarray, Planes]]:
    """Frame by frame, because those of a tilted or uneven series form no regular volume."""
    header = _parsed(file, stop_before_pixels=True)
    frames = series.frames_of(file, header)
    if not frames:
        raise UnreadableError("it has no frames with positions; export it as NIfTI or DICOM SEG")
    check_voxels([len(frames), *frames[0].size])
    for _, number, values in series.stored_frames(file):
        frame = frames[number]
        if header.SegmentationType != "LABELMAP":
            segment = series.in_group(header, number, "SegmentIdentificationSequence")
            is_marked = values > header.get("MaximumFractionalValue", 1) / 2
            values = is_marked * segment.ReferencedSegmentNumber
        measures = series.in_group(header, number, "PixelMeasuresSequence")
        depth = abs(float(measures.get("SpacingBetweenSlices") or planes.distances.min()))
        normal = np.cross(*frame.steps)
        steps = np.array([normal / np.linalg.norm(normal) * depth, *frame.steps])
        yield values[None].astype(np.uint16), even_planes((1, *frame.size), frame.origin, steps)


def _paint(values: np.ndarray, grid: Planes, labels: np.ndarray, planes: Planes) -> None:
    sitk = simple_itk()
    image = placed(values, grid.origins[0], grid.steps)
    corners = np.array(list(itertools.product(*((-0.5, side - 0.5) for side in grid.shape))))
    reach = (grid.origins[0] + corners @ grid.steps) @ planes.normal
    for index in np.flatnonzero((reach.min() <= planes.depths) & (planes.depths <= reach.max())):
        plane = placed(labels[index : index + 1], planes.origins[index], planes.steps)
        resampled = sitk.Resample(image, plane, interpolator=sitk.sitkNearestNeighbor)
        np.maximum(labels[index], sitk.GetArrayFromImage(resampled)[0], out=labels[index])


def _count_inside(points: np.ndarray, planes: Planes) -> int:
    indices = (points - planes.origins[0]) @ np.linalg.inv(planes.steps)
    return int(((indices >= -0.5) & (indices <= np.subtract(planes.shape, 0.5))).all(axis=1).sum())


def _on_even_grid(values: np.ndarray, planes: Planes) -> tuple[np.ndarray, Planes]:
    """Viewers need even steps and right angles, so tilted slices shift and gaps stay empty."""
    shifts = np.rint((planes.origins - planes.origins[0]) @ np.linalg.pinv(planes.steps[1:]))
    corner = planes.origins[0] + shifts.min(axis=0) @ planes.steps[1:]
    shifts = (shifts - shifts.min(axis=0)).astype(int)
    size = (shifts.max(axis=0) + planes.shape[1:]).tolist()
    depths = planes.depths - planes.depths[0]
    distances = np.pad(planes.distances, 1, "reflect")
    thickness = np.minimum(distances[:-1], distances[1:])
    step = depths[-1] / np.rint(planes.distances / thickness.min()).sum()
    if np.abs(depths / step - np.rint(depths / step)).max() > 0.1 or thickness.max() > 1.5 * step:
        step = max(step / _FINER, depths[-1] * math.prod(size) / MAX_VOXELS)
    margins = np.floor(thickness[[0, -1]] / 2 / step - 1e-3).clip(0)
    levels = step * np.arange(-margins[0], round(depths[-1] / step) + margins[1] + 1)
    grid = np.zeros((len(levels), *size), np.uint8)
    for plane, level in zip(grid, levels, strict=True):
        nearest = np.abs(depths - level).argmin()
        if abs(depths[nearest] - level) <= thickness[nearest] / 2 + 1e-3:
            top, left = shifts[nearest]
            plane[top : top + planes.shape[1], left : left + planes.shape[2]] = values[nearest]
    steps = np.array([step * planes.normal, *planes.steps[1:]])
    return grid, even_planes(grid.shape, corner + levels[0] * planes.normal, steps)
