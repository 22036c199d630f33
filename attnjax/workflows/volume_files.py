"""A volume's outlines, joined into lesions, measured, and written for a viewer."""

from typing import Any

import numpy as np

from attnjax.data import volumes
from attnjax.runtime import outputs, storage


class VolumeMask:
    """Filled slice by slice."""

    def __init__(self, geometry: volumes.Geometry) -> None:
        self._geometry = geometry
        self._mask = np.zeros(geometry.shape, bool)
        self._label = ""

    def add(self, frame: int, mask: np.ndarray, label: str | None) -> None:
        self._mask[frame] = mask
        self._label = label or self._label

    def sizes(self) -> dict[str, Any]:
        """The cells of exams.csv: the largest diameter of any lesion, and the volume of all."""
        lesions = volumes.lesions(self._mask, self._geometry)
        return {
            "lesions": len(lesions),
            "diameter_mm": max((lesion.diameter_mm for lesion in lesions), default=None),
            "volume_ml": sum(lesion.volume_ml for lesion in lesions) if lesions else None,
        }

    def write(self, output: outputs.Output, name: str) -> None:
        """`name` ends in .nii.gz. A DICOM series with a lesion gets a SEG file beside that."""
        with storage.whole(output.claim(name)) as partial:
            volumes.write_mask(self._mask, self._geometry, partial)
        if self._geometry.frames and self._label:
            with storage.whole(output.claim(name.removesuffix(".nii.gz") + ".seg.dcm")) as partial:
                volumes.write_segmentation(self._mask, self._geometry, partial, self._label)
