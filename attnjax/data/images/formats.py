"""Which files are images, by their name or by their first bytes."""

import functools
import re
from pathlib import Path

from PIL import Image

HEIF_SUFFIXES = (".heic", ".heif", ".hif")
DICOM_SUFFIXES = (".dcm", ".dicom")
# Pillow knows these, but as stubs without pixels, or by starting another program.
_NOT_DECODED = {"BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF"}
_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|BM....\0\0\0\0|RIFF....WEBP"
    rb"|....jP  |....ftyp(avif|hei[cx]|mif1)",
    re.DOTALL,
)
# Without its preamble, a DICOM file starts with an element of group 2 or 8, whose header ends in
# a value representation or a short length.
_BARE_DICOM = re.compile(rb"(DICM)?(\x02\0|\x08\0|\0\x08)(.\0|\0.)([A-Z]{2}|.\0\0\0)", re.DOTALL)
# The SOP classes (PS3.4, B.5) of waveforms, presentation states, measurements, structured reports,
# PDFs, raw data, registrations, treatment plans and doses; and those of segmentations and contours.
_STORAGE = rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\."
_DOCUMENT = re.compile(_STORAGE + rb"((9|11|78|88|104)\.|(66(\.[1-3])?|67|481\.[24-9])[^.\d])")
_SEGMENTATION = re.compile(_STORAGE + rb"(66\.[457]|481\.3)[^.\d]")
_SOP_CLASS = re.compile(_STORAGE + rb"[.\d]+.", re.DOTALL)


@functools.cache
def pillow_formats() -> tuple[str, ...]:
    Image.init()
    return tuple(name for name in Image.ID if name not in _NOT_DECODED)


@functools.cache
def suffixes() -> frozenset[str]:
    formats = (*pillow_formats(), "MPO")
    known = (suffix for suffix, name in Image.registered_extensions().items() if name in formats)
    return frozenset((*known, *HEIF_SUFFIXES, *DICOM_SUFFIXES))


def head(file: Path, length: int = 132) -> bytes:
    """The first bytes; none of a file that cannot be opened, or of a pipe, which would block."""
    try:
        if not file.is_file():
            return b""
        with file.open("rb") as stream:
            return stream.read(length)
    except OSError:
        return b""


def is_image(file: Path) -> bool:
    if file.suffix.lower() in suffixes():
        return True
    start = head(file)
    return bool(_SIGNATURE.match(start)) or (is_dicom(start) and file.name.upper() != "DICOMDIR")


def is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or bool(_BARE_DICOM.match(start))


def is_dicom_document(file: Path) -> bool:
    """Whether it says that it is no image. A damaged image still says that it is one."""
    return bool(_DOCUMENT.match(_sop_class(file)))


def is_dicom_segmentation(file: Path) -> bool:
    return bool(_SEGMENTATION.match(_sop_class(file)))


def _sop_class(file: Path) -> bytes:
    start = head(file, 1024)
    found = _SOP_CLASS.search(start) if is_dicom(start) else None
    return found[0] if found else b""


def is_heif(start: bytes) -> bool:
    return start[4:8] == b"ftyp" and start[8:10] in (b"he", b"mi") and b"avif" not in start[:40]
