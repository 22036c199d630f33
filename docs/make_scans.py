"""Draws the tutorial's synthetic scans into a new folder. It needs nibabel.

python docs/make_scans.py scans
"""

import sys
from pathlib import Path

import nibabel
import numpy as np
import scipy

VOXEL_MM = (2.0, 2.0, 6.0)


def draw(
    seed: int, has_tumour: bool, shape: tuple[int, int, int] = (96, 96, 12)
) -> tuple[np.ndarray, np.ndarray]:
    """[x, y, z]: a mottled body in air, in Hounsfield units, and the mask of its bright tumour."""
    random = np.random.default_rng(seed)
    axes = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in shape))

    def ellipsoid(centre: np.ndarray, radii: np.ndarray) -> np.ndarray:
        return sum(((x - c) / r) ** 2 for x, c, r in zip(axes, centre, radii, strict=True)) < 1

    coarse = random.standard_normal((12, 12, 12), np.float32)
    tissue = 30 * scipy.ndimage.zoom(coarse, np.divide(shape, coarse.shape), order=1)
    tissue += 8 * random.standard_normal(shape, np.float32)
    body = ellipsoid(np.zeros(3), random.uniform((0.8, 0.8, 3), (1, 1, 4)))
    radii = random.uniform((0.15, 0.15, 0.25), (0.25, 0.25, 0.35))
    tumour = ellipsoid(random.uniform(-0.4, 0.4, 3), radii) & has_tumour
    return np.where(body, tissue + 150 * tumour, -1000).astype(np.int16), tumour.astype(np.uint8)


def save(
    values: np.ndarray, file: Path, axes: str = "RAS", voxel_mm: tuple[float, ...] = VOXEL_MM
) -> None:
    """`axes` is the order and the direction in which the file stores them."""
    image = nibabel.Nifti1Image(values, nibabel.affines.from_matvec(np.diag(voxel_mm), (-90,) * 3))
    orientations = map(nibabel.orientations.axcodes2ornt, ("RAS", axes))
    file.parent.mkdir(parents=True, exist_ok=True)
    image.as_reoriented(nibabel.orientations.ornt_transform(*orientations)).to_filename(file)


def main(folder: Path, count: int = 60) -> None:
    for number in range(count):
        has_tumour = number % 2 == 1
        scan, mask = draw(number, has_tumour)
        place = folder / "labelled" / ("cancer" if has_tumour else "normal")
        save(scan, place / f"synthetic{number}.nii.gz")
        if has_tumour:
            save(mask, place / f"synthetic{number}_mask.nii.gz")
    # As if from another scanner, which stores its axes in another order.
    scan, mask = draw(1000, has_tumour=True)
    save(scan, folder / "new.nii.gz", "PLS")
    save(mask, folder / "new_truth.nii.gz", "PLS")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
