"""What a file looks like, from its name and its first bytes."""

import enum
import re
from pathlib import Path

from attnjax.data import volumes
from attnjax.data.files.accounting import Reason
from attnjax.data.files.text import MAX_TEXT_BYTES
from attnjax.data.images import formats


class Kind(enum.Enum):
    """The value of each is the reason that such a file gets if nothing reads it."""

    IMAGE = Reason.UNLISTED  # Or a volume, or a video.
    FOREIGN_IMAGE = Reason.FOREIGN_IMAGE
    DICOM_DOCUMENT = Reason.DICOM_DOCUMENT
    TABLE = Reason.TABLE
    TEXT = Reason.ANNOTATION  # It may hold annotations.
    OTHER = Reason.OTHER


FIGURES = (".svg", ".eps", ".wmf", ".emf")
_VIDEOS = (
    "mp4 m4v mov qt avi divx mkv webm mpg mpeg mpe m1v m2v vob mod tod wmv asf ts mts m2t m2ts 3gp "
    "3g2 ogv flv f4v mxf dv nut ivf y4m rm rmvb wtv mj2 mjpg mjpeg h264 264 h265 265 hevc"
)
_SUFFIXES = {
    Kind.FOREIGN_IMAGE: "svs ndpi mrxs scn czi nd2 lif npy npz mat cr2 cr3 nef "
    "arw dng orf raf rw2 raw jxl exr svg eps wmf emf",
    Kind.TABLE: "csv tsv xlsx xlsm xls xlsb ods numbers parquet sav dta",
    Kind.TEXT: "json jsonl ndjson geojson xml txt yaml yml names labels",
}
_KINDS = {f".{suffix}": kind for kind, listed in _SUFFIXES.items() for suffix in listed.split()}
_SHAPE_WORDS = re.compile(
    rb"bbox|bndbox|xmin|polygon|\"(points|shapes|regions|coordinates)\"\s*:\s*[\[{]\s*[^\s\]}]"
    rb"|\"(x|counts)\"\s*:|<(box|vertex|coordinate)\s",
    re.IGNORECASE,
)
_FOUR_NUMBERS = re.compile(rb"([-+\d.]{1,24}(e[-+]\d+)?[ ,;\t]+){3}[-+\d.]", re.IGNORECASE)
_TOOL_WORDS = re.compile(rb"<annotations?[\s>]|\"(annotations|shapes|regions|file_name)\"\s*:")
_IMAGE_SUFFIX = r"\.(?:png|jpe?g|tiff?|bmp|dcm|webp)\b"
_SNIFFED_BYTES = 2**14
_ANNOTATION_NAME = re.compile(r"annot|label|class|^(train|val|test)", re.IGNORECASE)
_PROSE_NAME = re.compile(r"read ?me|licen[cs]e|copying|citation|changelog", re.IGNORECASE)
_CHECK_SUMMARY = b'{\n "layout":'


def kind_of(file: Path) -> Kind:
    suffix = file.suffix.lower()
    if suffix in formats.DICOM_SUFFIXES or suffix not in formats.suffixes():
        if formats.is_dicom_document(file):
            return Kind.DICOM_DOCUMENT
        if formats.is_dicom_segmentation(file):
            return Kind.FOREIGN_IMAGE
    if suffix in formats.suffixes() or is_stack(file):
        return Kind.IMAGE
    kind = _KINDS.get(Path(file.stem).suffix.lower() if suffix == ".gz" else suffix)
    if kind is None:
        return Kind.IMAGE if formats.is_image(file) else Kind.OTHER
    return Kind.IMAGE if formats.is_dicom(formats.head(file)) else kind


def is_video(file: Path) -> bool:
    """Going by its name. A DICOM file's may end in any number."""
    is_named = file.suffix.lower()[1:] in _VIDEOS.split()
    return is_named and not formats.is_dicom(formats.head(file))


def is_stack(file: Path) -> bool:
    """Whether its name says that it is a volume or a video."""
    return volumes.is_volume_file(file) or is_video(file)


def looks_like_annotation(file: Path) -> bool:
    """For a file of text: whether it names images, holds coordinates, or is named like labels."""
    start = _start(file)
    if not _is_data(file, start):
        return False
    names_things = re.search(rf"{_IMAGE_SUFFIX}|^names:".encode(), start, re.I | re.M)
    return bool(_ANNOTATION_NAME.search(file.stem) or names_things or holds_shapes(file))


def holds_shapes(file: Path) -> bool:
    start = _start(file)
    return names_shapes(file) or (_is_data(file, start) and bool(_FOUR_NUMBERS.search(start)))


def names_shapes(file: Path) -> bool:
    """Whether it has the words for boxes or outlines. COCO's come after a long list of images."""
    start = _start(file)
    is_long = file.suffix.lower() in (".json", ".xml") and bool(_TOOL_WORDS.search(start))
    return _is_data(file, start) and bool(_SHAPE_WORDS.search(_whole(file) if is_long else start))


def is_from_a_tool(file: Path) -> bool:
    """Whether it starts like the JSON or XML of a labelling tool that attnjax reads."""
    return bool(_TOOL_WORDS.search(_start(file)))


def images_named_in(file: Path) -> set[str]:
    """The file names that occur in a file whose format is unknown."""
    content = _whole(file).decode(errors="replace")
    pieces = set(re.split(r"""["'<>/\\,;=\t\r\n]""", content))
    words = {word for piece in pieces for word in (piece.strip(), *piece.split())}
    return {word for word in words if re.search(f"{_IMAGE_SUFFIX}$", word, re.IGNORECASE)}


def _is_data(file: Path, start: bytes) -> bool:
    return not (_PROSE_NAME.match(file.name) or start.startswith(_CHECK_SUMMARY))


def _whole(file: Path) -> bytes:
    return formats.head(file, MAX_TEXT_BYTES).replace(b"\0", b"")


def _start(file: Path) -> bytes:
    return formats.head(file, _SNIFFED_BYTES).replace(b"\0", b"")  # UTF-16 then reads like ASCII.
