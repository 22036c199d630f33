"""Synthetic volumes. Arrays are [slices, rows, columns], axial, from the feet up (LPS)."""

import nibabel
import numpy as np
import pydicom
from pydicom.uid import generate_uid

ORIGIN = (-15.0, -18.0, 100.0)
SPACING = (1.5, 1.5, 3.0)  # Between columns, rows and slices.
MARKER = (6, 9, 109)  # Where `scan` has its marker, in DICOM's patient coordinates.


def scan(seed=0, shape=(5, 24, 20), marker=True):
    """Tissue from -100 to 200 HU, and 3×3 pixels of 1000 HU in the fourth slice."""
    values = np.random.default_rng(seed).integers(-100, 201, shape).astype(np.int16)
    if marker:
        values[3, 17:20, 13:16] = 1000
    return values


def nifti(file, values, axes="LPS", spacing=SPACING, origin=ORIGIN):
    """Stores the same scan with its axes in any order and direction, such as "RAS" or "SLP"."""
    affine = nibabel.affines.from_matvec(np.diag(spacing), origin)
    image = nibabel.Nifti1Image(values.T, np.diag([-1, -1, 1, 1]) @ affine)
    orientations = [nibabel.orientations.axcodes2ornt(each) for each in ("LPS", axes)]
    file.parent.mkdir(parents=True, exist_ok=True)
    image.as_reoriented(nibabel.orientations.ornt_transform(*orientations)).to_filename(file)
    return file


def series(folder, values, positions=None, prefix="IM", spacing=SPACING, each=None, **tags):
    """One CT file for each slice, in the array's order. `each` has a list of values for a tag."""
    folder.mkdir(parents=True, exist_ok=True)
    if positions is None:
        positions = [np.add(ORIGIN, (0, 0, index * spacing[2])) for index in range(len(values))]
    shared = {
        "SOPClassUID": pydicom.uid.CTImageStorage,
        "Modality": "CT",
        "PatientID": folder.name,
        "StudyInstanceUID": generate_uid(),
        "SeriesInstanceUID": generate_uid(),
        "FrameOfReferenceUID": generate_uid(),
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [spacing[1], spacing[0]],
        "SliceThickness": spacing[2],
    }
    files = []
    for index, (plane, position) in enumerate(zip(values, positions, strict=True)):
        header = pydicom.Dataset()
        header.set_pixel_data(plane, "MONOCHROME2", 8 * plane.itemsize)
        header.ImagePositionPatient = [round(float(value), 4) for value in position]
        header.update(shared | tags | {tag: own[index] for tag, own in (each or {}).items()})
        files.append(folder / f"{prefix}{index + 1}.dcm")
        header.save_as(files[-1], enforce_file_format=True)
    return files


def marked_points(file):
    """Where nibabel places a NIfTI mask's voxels, in DICOM's patient coordinates."""
    image = nibabel.load(file)
    return nibabel.affines.apply_affine(image.affine, np.argwhere(image.dataobj)) * (-1, -1, 1)
