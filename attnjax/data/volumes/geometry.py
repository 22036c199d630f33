"""Where a volume's slices lie in the patient, in DICOM's coordinates (LPS) and millimetres."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import scipy

from attnjax.errors import require

# Where columns, rows and slices run in the sagittal, coronal and axial views of a radiologist.
_VIEWS = {"L": "PIR", "R": "PIR", "P": "LIP", "A": "LIP", "S": "LPS", "I": "LPS"}
_COARSER = 1.4  # Times the next axis's spacing.
_SLAB = 4  # Times fewer voxels than along the next axis.
_ROUNDED = 0.1  # Of the step between slices.
_GAP = 1.5  # Usual steps.
_SQUARE = 0.01


def simple_itk() -> Any:
    sitk = require("SimpleITK", "Reading volumes")
    sitk.ProcessObject.SetGlobalWarningDisplay(False)
    return sitk


@dataclasses.dataclass(frozen=True, eq=False)
class Planes:
    """Parallel slices in the order of their file or series, at any distances."""

    shape: tuple[int, ...]  # Slices, rows and columns.
    origins: np.ndarray  # [slices, 3]: the centre of each slice's first pixel.
    steps: np.ndarray  # [3, 3]: to the next slice (on average), the next row and the next column.

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.steps, axis=1)

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(self.steps[2], self.steps[1])
        return normal / np.linalg.norm(normal) * np.sign(normal @ self.steps[0])

    @property
    def depths(self) -> np.ndarray:
        return self.origins @ self.normal

    @property
    def distances(self) -> np.ndarray:
        """Between neighbouring slices. For one slice alone, its thickness."""
        return np.diff(self.depths) if self.shape[0] > 1 else self.steps[:1] @ self.normal

    @property
    def is_even(self) -> bool:
        even = self.origins[0] + np.outer(range(self.shape[0]), self.steps[0])
        return bool(np.abs(self.origins - even).max() <= _ROUNDED * self.spacing[0])

    @property
    def is_tilted(self) -> bool:
        drift = self.steps[0] - (self.steps[0] @ self.normal) * self.normal
        return bool(np.linalg.norm(drift) * self.shape[0] > self.spacing[1:].min() / 2)

    def notes(self) -> list[str]:
        if self.is_even:
            return []
        distances = self.distances
        usual = np.quantile(distances, 0.5, method="lower")
        gaps = np.flatnonzero(distances > _GAP * usual)
        if not gaps.size:
            return ["Its slices are unevenly spaced. Each is kept at its own position."]
        axis = int(np.abs(self.normal).argmax())
        before, after = self.origins[gaps[0] : gaps[0] + 2, axis]
        others = f", and {len(gaps) - 1} more" if len(gaps) > 1 else ""
        return [
            f"Its slices are {usual:.3g} mm apart, but there is a gap of "
            f"{distances[gaps[0]]:.3g} mm around {'xyz'[axis]} = {(before + after) / 2:.5g} mm"
            f"{others}. Slices may be missing. Each is kept at its own position."
        ]


def even_planes(shape: tuple[int, ...], origin: np.ndarray, steps: np.ndarray) -> Planes:
    return Planes(shape, origin + np.outer(range(shape[0]), steps[0]), steps)


def placed(values: np.ndarray, origin: np.ndarray, steps: np.ndarray) -> Any:
    """[slices, rows, columns] as a SimpleITK image."""
    image = simple_itk().GetImageFromArray(values)
    spacing = np.linalg.norm(steps[::-1], axis=1)
    image.SetOrigin(origin.tolist())
    image.SetSpacing(spacing.tolist())
    image.SetDirection((steps[::-1].T / spacing).ravel().tolist())
    return image


@dataclasses.dataclass(frozen=True, eq=False)
class Geometry:
    """How the shown slices come from the stored ones. It is small, and holds no pixels."""

    planes: Planes
    axes: tuple[int, ...]  # The stored axis of each shown one.
    flips: tuple[int, ...]  # The shown axes that run the other way.
    frames: tuple[tuple[Path, int], ...] = ()  # The DICOM file and frame of each stored slice.

    @classmethod
    def of(cls, planes: Planes, frames: tuple[tuple[Path, int], ...] = ()) -> "Geometry":
        probe = placed(np.zeros((1, 1, 1), np.uint8), planes.origins[0], planes.steps)
        orient = simple_itk().DICOMOrientImageFilter()
        letters = orient.GetOrientationFromDirectionCosines(probe.GetDirection())[::-1]
        view = _VIEWS[letters[_slicing_axis(planes, letters)]]
        orient.SetDesiredCoordinateOrientation(view)
        orient.Execute(probe)
        # SimpleITK counts the axes from the columns, and NumPy from the slices.
        axes = tuple(2 - axis for axis in orient.GetPermuteOrder()[::-1])
        flips = tuple(axis for axis in range(3) if letters[axes[axis]] != view[2 - axis])
        return cls(planes, axes, flips, frames)

    def shown(self, stored: np.ndarray) -> np.ndarray:
        return np.flip(np.moveaxis(stored, self.axes, range(3)), self.flips)

    def stored(self, shown: np.ndarray) -> np.ndarray:
        if shown.shape[:3] != self.shape:
            raise ValueError(f"Expected the volume's shape {self.shape}, not {shown.shape}.")
        return np.moveaxis(np.flip(shown, self.flips), range(3), self.axes)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.planes.shape[axis] for axis in self.axes)

    @property
    def pixel_mm(self) -> tuple[float, float]:
        return float(self.planes.spacing[self.axes[2]]), float(self.planes.spacing[self.axes[1]])

    @property
    def slice_mm(self) -> np.ndarray:
        """Each slice's share of the depth: halfway to each of its neighbours."""
        if self.planes.is_even:
            voxel = abs(np.linalg.det(self.planes.steps))
            return np.full(self.shape[0], voxel / np.prod(self.pixel_mm))
        return np.gradient(self.planes.depths)[:: -1 if 0 in self.flips else 1]

    @property
    def square_size(self) -> tuple[int, int]:
        """The width and height at which a slice's pixels are square. One side grows."""
        scales = np.divide(self.pixel_mm, min(self.pixel_mm))
        scales[scales < 1 + _SQUARE] = 1
        return round(self.shape[2] * scales[0]), round(self.shape[1] * scales[1])


def _slicing_axis(planes: Planes, letters: str) -> int:
    if not planes.is_even:
        return 0
    _, middle, coarsest = np.sort(planes.spacing)
    if coarsest > _COARSER * middle:
        return int(planes.spacing.argmax())
    fewest, more, _ = sorted(planes.shape)
    if _SLAB * fewest <= more:  # Any other way, its slices would be strips.
        return planes.shape.index(fewest)
    return letters.replace("I", "S").index("S")


class Lesion(NamedTuple):
    diameter_mm: float  # The longest within one slice.
    volume_ml: float
    widest_slice: int
    slices: range


def lesions(mask: np.ndarray, geometry: Geometry) -> list[Lesion]:
    """The parts of a mask whose voxels touch, even at a corner, with the largest first."""
    marked = np.flatnonzero(mask.any(axis=(1, 2)))
    if not len(marked):
        return []
    first = int(marked[0])
    labels, _ = scipy.ndimage.label(mask[first : marked[-1] + 1], np.ones((3, 3, 3)))
    voxel_ml = geometry.slice_mm * np.prod(geometry.pixel_mm) / 1000
    found = []
    for number, box in enumerate(scipy.ndimage.find_objects(labels), 1):
        part = labels[box] == number
        diameters = [_diameter(outline, geometry.pixel_mm) for outline in part]
        slices = range(first + box[0].start, first + box[0].stop)
        volume = float(part.sum(axis=(1, 2)) @ voxel_ml[slices])
        found.append(Lesion(max(diameters), volume, slices[int(np.argmax(diameters))], slices))
    return sorted(found, key=lambda lesion: -lesion.volume_ml)


def _diameter(outline: np.ndarray, pixel_mm: tuple[float, float]) -> float:
    """Between the farthest pixels' centres, and half a pixel more at each end."""
    hull = cv2.convexHull(cv2.findNonZero(outline.astype(np.uint8))).reshape(-1, 2)
    if len(hull) == 1:
        return max(pixel_mm)
    pdist = scipy.spatial.distance.pdist
    return float((pdist(hull * pixel_mm) * (1 + 1 / pdist(hull))).max())
