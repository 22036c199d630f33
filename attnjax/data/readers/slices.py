"""Opens a volume or a clip for the first time, and puts its boxes and masks on its slices."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from attnjax.data import volumes
from attnjax.data.images import decode, masks
from attnjax.data.images.limits import UnreadableError
from attnjax.data.readers import regions
from attnjax.data.records import Annotation
from attnjax.data.store import ImageStore, Inspection


class Slice(NamedTuple):
    """Or a frame."""

    image: Inspection
    name: Path
    boxes: list[Annotation]
    masks: list[Path]  # Copies in the cache.


class Slices(NamedTuple):
    images: list[Slice]
    files: tuple[Path, ...]
    pixel_mm: float | None
    notes: tuple[str, ...]


def read(store: ImageStore, file: Path, rows: Sequence[Annotation]) -> Slices:
    """Raises `UnreadableError`."""
    stack, inspections = store.inspect_stack(file)
    volume = stack.volume
    if volume and volume.slices.min() == volume.slices.max():
        raise UnreadableError("it is blank: its voxels are all alike, or all outside the window")
    own_files = volume.files if volume else ()
    images = [
        Slice(each, volumes.slice_name(file, frame, own_files), [], [])
        for frame, each in enumerate(inspections)
    ]
    in_stored_slices = defaultdict(list)
    for row in rows:
        flat = [mask for mask in row.masks if not masks.is_foreign(mask)]
        if not (row.box or flat):
            continue
        if row.frame is None and row.series:
            in_stored_slices[row.image].append(replace(row, masks=tuple(flat)))
        elif row.frame is None or row.frame >= len(images):
            raise UnreadableError(
                f"a box or a 2-D mask must name one of its {len(images)} slices or frames, counted "
                f"from 0, as in {volumes.slice_name(file, 0).name} ({row.source})"
            )
        else:
            image = images[row.frame]
            image.boxes.extend([row] if row.box else [])
            for mask in flat:
                _add_mask(image, _decoded(mask, (image.image.width, image.image.height)))
    solid = dict.fromkeys(mask for row in rows for mask in row.masks if masks.is_foreign(mask))
    if not volume:
        if solid:
            raise UnreadableError(f"a clip's masks must be pictures, and not {next(iter(solid))}")
        return Slices(images, stack.files, None, ())
    geometry = volume.geometry
    for mask in solid:
        _add_masks(images, _read_mask(mask, geometry))
    if in_stored_slices:
        _add_stored_marks(images, in_stored_slices, geometry)
    pixel_mm = geometry.pixel_mm[0] * geometry.shape[2] / geometry.square_size[0]
    return Slices(images, stack.files, pixel_mm, volume.notes)


def _read_mask(file: Path, geometry: volumes.Geometry) -> np.ndarray:
    try:
        return volumes.read_mask(file, geometry)
    except UnreadableError as error:
        raise UnreadableError(f"{error} (its mask, {file})") from None


def _decoded(file: Path, *sizes: decode.Size) -> np.ndarray:
    """A 2-D mask, which must have the proportions of one of these sizes."""
    try:
        lesion = masks.decode_mask(file)
    except UnreadableError as error:
        raise UnreadableError(f"{error} (its mask, {file})") from None
    own = lesion.shape[1], lesion.shape[0]
    if lesion.any() and own not in sizes:
        regions.rescaling(own, sizes[0], str(file))
    return lesion


def _add_masks(images: list[Slice], labels: np.ndarray) -> None:
    for image, plane in zip(images, labels, strict=True):
        _add_mask(image, plane > 0)


def _add_mask(image: Slice, lesion: np.ndarray) -> None:
    if lesion.any():
        size = image.image.width, image.image.height
        image.masks.append(masks.write_copy(_resized(lesion, size)))


def _resized(lesion: np.ndarray, size: decode.Size) -> np.ndarray:
    return cv2.resize(lesion.astype(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT) > 0


def _add_stored_marks(
    images: list[Slice], marks: dict[Path, list[Annotation]], geometry: volumes.Geometry
) -> None:
    """What was drawn on a series' own files is turned as their pixels are."""
    painted = np.zeros(geometry.planes.shape, bool)
    stored = painted.shape[2], painted.shape[1]
    for index, (file, _) in enumerate(geometry.frames):
        for row in marks.get(file, ()):
            width, height = np.multiply(stored, decode.pixel_stretch(file)).round().astype(int)
            for mask in row.masks:
                painted[index] |= _resized(_decoded(mask, (width, height), stored), stored)
            if not row.box:
                continue
            corners = regions.in_pixels(row, (width, height)) / (width, height)
            if geometry.axes[0] == 0:
                image = images[~index if 0 in geometry.flips else index]
                image.boxes.append(_turned_box(row, corners, image.image, geometry))
            else:  # The series is cut anew, so the box is a line in each slice that it crosses.
                left, top, right, bottom = (corners.clip(0, 1) * stored).ravel().round().astype(int)
                painted[index, top:bottom, left:right] = True
    _add_masks(images, geometry.shown(painted))


def _turned_box(
    row: Annotation, corners: np.ndarray, image: Inspection, geometry: volumes.Geometry
) -> Annotation:
    """`corners` are in fractions of the stored slice, as outlines are in fractions of their box."""

    def turned(points: np.ndarray) -> np.ndarray:
        points = points if geometry.axes[1] == 1 else points[:, ::-1]
        return np.where([2 in geometry.flips, 1 in geometry.flips], 1 - points, points)

    def rings(outline: Sequence[Sequence[float]]) -> Iterator[tuple[float, ...]]:
        return (tuple(turned(np.reshape(ring, (-1, 2))).ravel().tolist()) for ring in outline)

    pixels = np.sort(turned(corners), axis=0) * (image.width, image.height)
    left, top, right, bottom = pixels.ravel().tolist()
    outlines = tuple(tuple(rings(outline)) for outline in row.outlines)
    box = left, top, right, bottom
    return replace(row, box=box, outlines=outlines, in_fractions=False, declared_size=None)
