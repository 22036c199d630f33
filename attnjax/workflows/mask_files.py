"""What `predict --masks` writes: PNGs and COCO's JSON for images, NIfTI and SEG for volumes."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image

from attnjax.data import volumes
from attnjax.data.files.tree import Folder
from attnjax.data.images import polygons
from attnjax.model import lesions
from attnjax.model.exam_masks import VolumeMask
from attnjax.model.rows import Outlined
from attnjax.report import pictures
from attnjax.runtime import outputs, storage

COCO_FILE = "lesions.json"
NIFTI = ".nii.gz"


class MaskFiles:
    """Images are named from `root`, the folder that holds them all."""

    def __init__(
        self, output: outputs.Output, root: Path, classes: Sequence[str], *, rough: bool
    ) -> None:
        self._root = root
        self._output = output
        self._classes = list(classes)
        self._rough = rough
        self._images: list[dict[str, Any]] = []
        self._annotations: list[dict[str, Any]] = []

    def add(self, name: str, file: Path | None, found: Outlined, row: dict[str, Any]) -> None:
        """`file` is None for a video's frame, which COCO could not point to."""
        picture = Image.fromarray(found.mask.view(np.uint8) * np.uint8(255))
        pictures.save(picture, self._output.claim(name))
        if file is None:
            return
        # CVAT matches no path that goes up.
        place = Folder(self._root).name(Path(os.path.abspath(file)))
        width, height = found.grid.size
        number = len(self._images) + 1
        self._images.append({"id": number, "file_name": place, "width": width, "height": height})
        for edge in lesions.each(found.mask):
            alone = cv2.fillPoly(np.zeros(found.mask.shape, np.uint8), [edge], (1,)).view(bool)
            size = lesions.diameter(alone, found.grid)
            self._annotations.append(
                {
                    "id": len(self._annotations) + 1,
                    "image_id": number,
                    "category_id": self._classes.index(str(found.label)) + 1,
                    "segmentation": list(map(polygons.simplified, polygons.traced(alone))),
                    "bbox": cv2.boundingRect(edge),
                    "area": int(np.count_nonzero(alone)),
                    "iscrowd": 0,
                    "score": row[f"p_{found.label}"],
                    "diameter_px": size.pixels,
                    "diameter_mm": size.millimetres,
                    "size_note": found.grid.note,
                }
            )

    def add_volume(self, name: str, mask: VolumeMask) -> None:
        """A DICOM series with a lesion gets a SEG file beside the NIfTI file `name`."""
        volumes.write_mask(mask.voxels, mask.geometry, self._output.claim(name))
        if mask.geometry.frames and mask.label:
            file = self._output.claim(name.removesuffix(NIFTI) + ".seg.dcm")
            volumes.write_segmentation(mask.voxels, mask.geometry, file, mask.label)

    def finish(self, negative_classes: Sequence[str]) -> None:
        kind = "Rough outlines, from an attention map" if self._rough else "Outlines"
        info = {"description": f"{kind}, predicted by attnjax and not checked by a person"}
        info["image_folder"] = self._root.as_posix()  # Where `check` finds the images.
        if negative_classes:
            info["unboxed_class"] = negative_classes[0]
        categories = [
            {"id": number, "name": name, "supercategory": ""}
            for number, name in enumerate(self._classes, start=1)
        ]
        content = {"images": self._images, "annotations": self._annotations}
        content |= {"categories": categories, "licenses": []}
        storage.write_json(self._output.claim(COCO_FILE), {"info": info, **content})
