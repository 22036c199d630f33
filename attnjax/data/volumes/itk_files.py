"""NIfTI, NRRD and MetaImage files, through SimpleITK."""

import contextlib
import gzip
import math
import os
import re
import shutil
import struct
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from attnjax.data.images import formats
from attnjax.data.images.limits import UnreadableError
from attnjax.data.volumes.geometry import Planes, even_planes, placed, simple_itk
from attnjax.data.volumes.limits import check_voxels
from attnjax.runtime import storage

_NIFTI, _NRRD, _META = "NiftiImageIO", "NrrdImageIO", "MetaImageIO"
_READERS = {
    ".nii": _NIFTI,
    ".nii.gz": _NIFTI,
    ".nrrd": _NRRD,
    ".nhdr": _NRRD,
    ".mha": _META,
    ".mhd": _META,
}
_RAS = np.array([[-1], [-1], [1]])  # Turns the rows of an affine between NIfTI's RAS and LPS.
_SFORM_OFFSET = 280
_SLAB_BYTES = 160 * 2**20
_HEADER_BYTES = 2**20
_DATA_FILE = re.compile(
    rb"^\s*(?:ElementDataFile|data ?file)\s*[=:](?!\s*LOCAL\s)(.*)", re.I | re.M | re.S
)
_ELSEWHERE = re.compile(rb"(^|\s)([/\\~]|\w:)|\.\.[/\\]")
_STDERR = threading.Lock()


def is_volume_file(path: Path) -> bool:
    return bool(_suffix(path))


def is_header_data(path: Path) -> bool:
    """Whether it only holds the voxels of a .mhd or .nhdr file."""
    return path.name.lower().endswith((".raw", ".zraw", ".raw.gz"))


def stem(path: Path) -> str:
    return path.name[: -len(_suffix(path))] if _suffix(path) else path.stem


def _suffix(path: Path) -> str:
    return next((suffix for suffix in _READERS if path.name.lower().endswith(suffix)), "")


def read(file: Path, has_layers: bool = False) -> tuple[np.ndarray, Planes]:
    """[slices, rows, columns] as stored, with a last axis for colours or a mask's layers."""
    reader = simple_itk().ImageFileReader()
    reader.SetImageIO(_READERS[_suffix(file)])
    is_nifti = reader.GetImageIO() == _NIFTI
    if is_nifti:
        # Without it, ITK refuses a tilted scan. `_planes` puts back the tilt that it drops.
        os.environ["ITK_NIFTI_SFORM_PERMISSIVE"] = "1"
    else:
        _check_data_file(file)
    with _plainly_named(file) as name:
        reader.SetFileName(str(name))
        with _silenced("its header is damaged, or is not that of NIfTI-1, NRRD or MetaImage"):
            reader.ReadImageInformation()
        _check_axes(reader, has_layers)
        planes = _planes(reader)
        if is_nifti:
            _check_length(file, reader)
            return _in_slabs(reader, planes.shape), planes
        with _silenced("its voxels are missing, damaged or cut short"):
            return _as_array(reader.Execute(), planes.shape), planes


def write_nifti(values: np.ndarray, planes: Planes, file: Path) -> None:
    image = placed(values, planes.origins[0], planes.steps)
    with tempfile.TemporaryDirectory() as folder:
        simple_itk().WriteImage(image, f"{folder}/mask.nii")
        content = bytearray(Path(folder, "mask.nii").read_bytes())
    # ITK writes right angles only, and a tilted original's affine has others.
    affine = _RAS * np.column_stack([*planes.steps[::-1], planes.origins[0]])
    struct.pack_into("=12f", content, _SFORM_OFFSET, *affine.ravel())
    storage.write_bytes(file, gzip.compress(content, compresslevel=1, mtime=0))


def data_files(file: Path) -> list[Path]:
    """Those that hold the voxels of a .mhd or .nhdr file."""
    if _READERS[_suffix(file)] == _NIFTI:
        return []
    _check_data_file(file)
    named = _DATA_FILE.search(formats.head(file, _HEADER_BYTES))
    names = (os.fsdecode(line.strip()) for line in (named[1] if named else b"").splitlines())
    return [file.parent / name for name in names if os.path.isfile(file.parent / name)]


def _check_data_file(file: Path) -> None:
    """A header may not make us read just any file of this machine."""
    header = formats.head(file, _HEADER_BYTES)
    named = _DATA_FILE.search(header)
    if named and _ELSEWHERE.search(named[1]):
        raise UnreadableError("its header names a data file outside its own folder")


@contextlib.contextmanager
def _plainly_named(file: Path) -> Iterator[Path]:
    """ITK refuses `.Nii`, and reads the voxels of `a.nii.gz` from an `a.nii` beside it."""
    suffix = _suffix(file)
    has_twin = suffix == ".nii.gz" and file.with_suffix("").exists()
    if _READERS[suffix] != _NIFTI or (file.name.endswith(suffix) and not has_twin):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copyfile(file, Path(folder, f"volume{suffix}"))


@contextlib.contextmanager
def _silenced(cause: str) -> Iterator[None]:
    """ITK's codecs print straight to the process's stderr, and their errors mislead."""
    with _STDERR, open(os.devnull, "wb") as nowhere:
        stderr = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        except RuntimeError as error:
            raise UnreadableError(cause) from error
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def _check_axes(reader: Any, has_layers: bool) -> None:
    size = reader.GetSize()
    components = reader.GetNumberOfComponents()
    is_colour = components in (3, 4) and reader.GetPixelID() == simple_itk().sitkVectorUInt8
    length = math.prod(size[3:]) * (1 if is_colour or has_layers else components)
    if length > 1:
        raise UnreadableError(
            f"it has a fourth axis of length {length}, such as phases, echoes or channels; "
            "save the one to use as a volume by itself"
        )
    check_voxels([*size, components] if components > 1 else size)


def _planes(reader: Any) -> Planes:
    count = reader.GetDimension()
    kept = min(count, 3)
    directions = np.reshape(reader.GetDirection(), (count, count)) * reader.GetSpacing()
    affine = np.eye(3, 4)
    affine[:kept, :kept] = directions[:kept, :kept]
    affine[:kept, 3] = reader.GetOrigin()[:kept]
    if reader.HasMetaDataKey("sform_code") and int(reader.GetMetaData("sform_code")) > 0:
        sform = _RAS * np.array([reader.GetMetaData(f"srow_{x}").split() for x in "xyz"], float)
        if np.linalg.det(sform[:, :3]):
            units = sform[:, :3] / np.linalg.norm(sform[:, :3], axis=0)
            if count == 2 or not np.allclose(units.T @ units, np.eye(3), atol=1e-4):
                affine = sform
    return even_planes((*reader.GetSize(), 1)[2::-1], affine[:, 3], affine[:, 2::-1].T)


def _check_length(file: Path, reader: Any) -> None:
    """ITK would fill the rest of a short NIfTI file with zeros."""
    voxel_bytes = math.prod(reader.GetSize()) * int(reader.GetMetaData("bitpix")) // 8
    is_zipped = formats.head(file, 2) == b"\x1f\x8b"
    with (gzip.open if is_zipped else open)(file, "rb") as stream:
        if stream.seek(0, os.SEEK_END) < float(reader.GetMetaData("vox_offset")) + voxel_bytes:
            raise UnreadableError("it is cut short")


def _in_slabs(reader: Any, shape: tuple[int, ...]) -> np.ndarray:
    """ITK holds up to three copies of what it reads from a NIfTI file."""
    itemsize = simple_itk().Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    count = max(1, _SLAB_BYTES // (shape[1] * shape[2] * itemsize))
    if count >= shape[0]:
        return _as_array(reader.Execute(), shape)
    for start in range(0, shape[0], count):
        size = (min(count, shape[0] - start), *shape[1:])
        reader.SetExtractIndex([0, 0, start, 0, 0][: reader.GetDimension()])
        reader.SetExtractSize([*size[::-1], 1, 1][: reader.GetDimension()])
        slab = _as_array(reader.Execute(), size)
        if start == 0:
            dtype = np.float32 if itemsize > 4 else slab.dtype
            values = np.empty((*shape, *slab.shape[3:]), dtype)
        values[start : start + count] = slab
        del slab
    return values


def _as_array(image: Any, shape: tuple[int, ...]) -> np.ndarray:
    values = simple_itk().GetArrayFromImage(image).reshape(*shape, -1)
    if values.dtype.kind == "c":
        raise UnreadableError("it holds complex numbers; save their magnitude")
    return values[..., 0] if values.shape[3] == 1 else values
