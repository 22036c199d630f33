"""CT, MRI and other volumes as stacks of slices, and their masks in the patient's coordinates."""

from attnjax.data.volumes.geometry import Geometry, Lesion, lesions
from attnjax.data.volumes.itk_files import is_header_data, is_volume_file, stem
from attnjax.data.volumes.limits import MAX_FRAMES, MAX_VOXELS
from attnjax.data.volumes.masks import read_mask, write_mask, write_segmentation
from attnjax.data.volumes.reading import Volume, read
from attnjax.data.volumes.series import (
    Found,
    Series,
    are_parts,
    find_series,
    is_spatial,
    segmented,
    series_names,
    series_of,
)
from attnjax.data.volumes.stacks import slice_name

__all__ = [
    "MAX_FRAMES",
    "MAX_VOXELS",
    "Found",
    "Geometry",
    "Lesion",
    "Series",
    "Volume",
    "are_parts",
    "find_series",
    "is_header_data",
    "is_spatial",
    "is_volume_file",
    "lesions",
    "read",
    "read_mask",
    "segmented",
    "series_names",
    "series_of",
    "slice_name",
    "stem",
    "write_mask",
    "write_segmentation",
]
