"""DICOM pixels as a viewer shows them (PS3.3, C.11)."""

from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data.images.levels import stretch
from attnjax.data.images.limits import UnreadableError, check_pixels
from attnjax.errors import require


def read_dicom(file: Path) -> np.ndarray:
    pydicom = require("pydicom", "Reading DICOM")
    header = pydicom.dcmread(file, defer_size="1 MB")
    if "Rows" not in header:
        raise UnreadableError("it is a DICOM file without an image")
    check_pixels(header.Columns, header.Rows)
    if (frames := int(header.get("NumberOfFrames") or 1)) > 1:
        raise UnreadableError(f"it holds {frames} frames; export the ones to use as images")
    values, kind = header.pixel_array, header.PhotometricInterpretation
    if kind == "PALETTE COLOR":
        values = pydicom.pixels.apply_color_lut(values, header)[..., :3]
        return stretch(values, 0, 255 if values.max() < 256 else 65535)
    if values.ndim == 3:
        return stretch(values, 0, 2**header.BitsStored - 1)
    grey = _windowed(pydicom.pixels.apply_modality_lut(values, header), header, pydicom)
    return 255 - grey if kind == "MONOCHROME1" else grey


def _windowed(values: np.ndarray, header: Any, pydicom: Any) -> np.ndarray:
    if header.get("WindowCenter") is not None and header.get("WindowWidth"):
        # Of several windows, viewers open the first.
        centre, width = (
            float(np.ravel(header[k].value)[0]) for k in ("WindowCenter", "WindowWidth")
        )
        function = header.get("VOILUTFunction")
        if function == "SIGMOID":
            return stretch(np.tanh(2 * (values - centre) / width), -1, 1)
        top = centre + width / 2 - (function != "LINEAR_EXACT")
        return stretch(values, centre - width / 2, top)
    if header.get("VOILUTSequence"):
        bits = header.VOILUTSequence[0].LUTDescriptor[2]
        return stretch(pydicom.pixels.apply_voi(values.astype(np.int32), header), 0, 2**bits - 1)
    if values.dtype == np.uint8:
        return values
    return stretch(values, float(values.min()), float(values.max()))
