"""Which DICOM files and frames form a stack of slices."""

import collections
import contextlib
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from attnjax.data.images import dicom_codecs, dicom_spacing, formats
from attnjax.data.images.dicom import _parsed
from attnjax.data.images.limits import UnreadableError
from attnjax.data.volumes.geometry import Planes
from attnjax.data.volumes.limits import decoding
from attnjax.errors import require

# Each may tell apart the stacks of one series that lie at the same positions.
_VARIANTS = (
    "EchoNumbers",
    "EchoTime",
    "TemporalPositionIdentifier",
    "DiffusionBValue",
    "ImageType",
    "AcquisitionNumber",
    "TriggerTime",
)
_FLAT_MODALITIES = ("CR", "DX", "MG", "XA", "RF", "RG", "IO", "PX", "US")
_LOCALIZER_TYPE = re.compile("LOCALIZER|SCOUT|SCREEN SAVE|DOSE_INFO")
_LOCALIZER_NAME = re.compile("locali[sz]er|scout|topogram", re.IGNORECASE)
_SAME_MM = 0.01
_SAME_STEP = 2e-3  # Of a pixel's size.
_CACHED_HEADERS = 20_000
_CACHED_FOLDERS = 16


class Frame(NamedTuple):
    file: Path
    number: int
    size: tuple[int, int]  # Rows and columns.
    origin: np.ndarray
    steps: np.ndarray  # [2, 3]: to the next row and the next column.


class Series(NamedTuple):
    files: tuple[Path, ...]  # In order of position.
    description: str
    patient_id: str
    fault: str = ""  # Why `read` refuses it, if it does.
    uid: str = ""


class Found(NamedTuple):
    series: list[Series]
    localizers: list[Path]  # And screens of text. Where there is no series, they stay images.
    copies: list[Path]  # Second files of slices that are in a series.


class _Header(NamedTuple):
    frame: Frame | None
    tags: dict[str, str]
    is_localizer: bool


def find_series(files: Iterable[Path]) -> Found:
    """Groups files into series. Those that it does not return are no slices of a volume."""
    found = Found([], [], [])
    groups = collections.defaultdict(list)
    for file in sorted({file for file in files if file.suffix.lower() not in (".jpg", ".png")}):
        header = _header(file)
        if header.is_localizer:
            found.localizers.append(file)
        elif header.frame and header.tags["SeriesInstanceUID"]:
            groups[file.parent, header.tags["SeriesInstanceUID"], header.tags["PatientID"]].append(
                file
            )
    for group in groups.values():
        _add_group(group, found)
    return found if found.series else Found([], [], [])


def is_spatial(file: Path) -> bool:
    """Whether it is a multi-frame DICOM image whose frames lie at different positions."""
    if formats.is_dicom(formats.head(file)) and not formats.is_dicom_segmentation(file):
        with contextlib.suppress(UnreadableError), decoding(file):
            return _count_positions(frames_of(file, _parsed(file, stop_before_pixels=True))) > 1
    return False


def stack(source: Path | Series) -> tuple[list[Frame], Planes]:
    """The frames of a series, of a file's series or of a multi-frame file, in order of position."""
    if isinstance(source, Path) and is_spatial(source):
        frames = frames_of(source, _parsed(source, stop_before_pixels=True))
    else:
        series = source if isinstance(source, Series) else series_of(source)
        frames = [_frame(file) for file in series.files]
    if fault := _fault(frames):
        raise UnreadableError(fault)
    frames = [frames[index] for index in np.argsort(_depths(frames))]
    origins = np.array([frame.origin for frame in frames])
    steps = np.array([np.diff(origins, axis=0).mean(axis=0), *frames[0].steps])
    return frames, Planes((len(frames), *frames[0].size), origins, steps)


def frames_of(file: Path, header: Any) -> list[Frame]:
    """None at all unless each has a place in the patient."""
    frames = []
    for number in range(int(header.get("NumberOfFrames") or 1)):
        position = in_group(header, number, "PlanePositionSequence").get("ImagePositionPatient")
        cosines = in_group(header, number, "PlaneOrientationSequence").get(
            "ImageOrientationPatient"
        )
        sides = dicom_spacing.sides(
            in_group(header, number, "PixelMeasuresSequence"), "PixelSpacing"
        )
        if not (position and cosines and sides and any(cosines)):
            return []
        steps = (np.array(cosines, float).reshape(2, 3) * np.reshape(sides, (2, 1)))[::-1]
        origin = np.array(position, float).reshape(3)
        frames.append(Frame(file, number, (header.Rows, header.Columns), origin, steps))
    return frames


def stored_frames(file: Path) -> Iterator[tuple[Any, int, np.ndarray]]:
    """The file's header, with each frame's number and its values as they are stored."""
    pydicom = require("pydicom", "Reading DICOM")
    header = _parsed(file)
    _, is_little_endian = header.original_encoding
    uid = pydicom.uid
    plain = uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    syntax = header.file_meta.setdefault("TransferSyntaxUID", plain).value
    plugin = dicom_codecs.plugin_for(pydicom.pixels.get_decoder(syntax), header)
    frames = pydicom.pixels.iter_pixels(header, decoding_plugin=plugin)
    for number in range(int(header.get("NumberOfFrames") or 1)):
        yield header, number, next(frames)


def in_group(header: Any, number: int, name: str) -> Any:
    """A frame's functional group (PS3.3, C.7.6.16), or the header of a file that has none."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[number : number + 1]
    shared = header.get("SharedFunctionalGroupsSequence") or []
    return next((groups[name][0] for groups in (*own, *shared) if groups.get(name)), header)


def _header(file: Path) -> _Header:
    if formats.is_dicom(formats.head(file)) and not formats.is_dicom_segmentation(file):
        # A damaged file is in no series, so it is reported when it is read by itself.
        with contextlib.suppress(UnreadableError), decoding(file):
            return _cached_header(file, file.stat().st_ctime_ns, file.stat().st_size)
    return _Header(None, {}, False)


@functools.lru_cache(_CACHED_HEADERS)
def _cached_header(file: Path, changed: int, size: int) -> _Header:
    header = _parsed(file, stop_before_pixels=True)
    names = (
        "SeriesInstanceUID",
        "SOPInstanceUID",
        "PatientID",
        "SeriesDescription",
        "SeriesNumber",
    )
    values = {name: header.get(name) for name in (*names, *_VARIANTS)}
    tags = {name: "" if value is None else str(value).strip() for name, value in values.items()}
    if header.get("Modality") in _FLAT_MODALITIES or int(header.get("NumberOfFrames") or 1) > 1:
        return _Header(None, tags, False)
    is_localizer = _LOCALIZER_TYPE.search(tags["ImageType"]) or _LOCALIZER_NAME.search(
        tags["SeriesDescription"]
    )
    return _Header(next(iter(frames_of(file, header)), None), tags, bool(is_localizer))


def _frame(file: Path) -> Frame:
    if frame := _header(file).frame:
        return frame
    raise UnreadableError("one of its slices is missing or damaged")


def series_of(file: Path) -> Series:
    """Among all files of its folder."""
    if series := _by_file(file.parent, file.parent.stat().st_mtime_ns).get(file):
        return series
    raise UnreadableError("it is no volume, and no slice of a DICOM series in its folder")


def segmented(file: Path) -> set[str]:
    """The UIDs of the series that a DICOM SEG was drawn on."""
    with contextlib.suppress(UnreadableError), decoding(file):
        sources = _parsed(file, stop_before_pixels=True).get("ReferencedSeriesSequence") or ()
        return {str(source.SeriesInstanceUID) for source in sources}
    return set()


def series_names(series: Sequence[Series], root: Path) -> dict[Path, str]:
    """By its first file: its folder below the root, and what tells it from others in there."""
    folders = collections.Counter(each.files[0].parent for each in series)
    described = collections.Counter((each.files[0].parent, each.description) for each in series)
    names = {}
    for each in series:
        first = each.files[0]
        place = first.parent
        if folders[place] > 1:
            is_unique = described[place, each.description] == 1
            place = place / re.sub(r"[/\\]|^\.", "_", each.description) if is_unique else first
        is_below = root in place.parents
        names[first] = (place.relative_to(root) if is_below else place).as_posix()
        if place == root:
            names[first] = root.resolve().name
    return names


def are_parts(one: Series, other: Series) -> bool:
    """Whether two series with one UID share no position, and so are no copies."""
    frames = [_frame(file) for file in (*one.files, *other.files)]
    return _count_positions(frames) == len(frames)


@functools.lru_cache(_CACHED_FOLDERS)
def _by_file(folder: Path, changed: int) -> dict[Path, Series]:
    found = find_series(each for each in folder.iterdir() if not each.name.startswith("."))
    return {file: series for series in found.series for file in series.files}


def _add_group(files: list[Path], found: Found) -> None:
    """Adds the stacks among files that share a folder and a series UID."""
    parallel: list[list[Frame]] = []
    seen = set()
    copies = []
    for file in sorted(files, key=lambda file: len(file.name)):
        frame = _frame(file)
        tags = _header(file).tags
        identity = (*tags.values(), *frame.origin, *frame.steps.ravel())
        if tags["SOPInstanceUID"] and identity in seen:
            copies.append(file)
        elif like := next((group for group in parallel if _is_parallel(group[0], frame)), None):
            like.append(frame)
        else:
            parallel.append([frame])
        seen.add(identity)
    stacks = [frames for frames in parallel if _count_positions(frames) > 1]
    if not stacks:
        return
    found.copies.extend(copies)
    # Beside a stack, a lone picture in another plane only shows where the slices lie.
    lone = [frames for frames in parallel if _count_positions(frames) == 1]
    found.localizers.extend(frame.file for frames in lone for frame in frames)
    for number, frames in enumerate(stacks, 1):
        tags = _header(frames[0].file).tags
        name = tags["SeriesDescription"] or f"series {tags['SeriesNumber']}".strip()
        name += f", stack {number}" if len(stacks) > 1 else ""
        for description, part in _variants(name, frames):
            ordered = tuple(part[index].file for index in np.argsort(_depths(part)))
            uid = tags["SeriesInstanceUID"]
            found.series.append(Series(ordered, description, tags["PatientID"], _fault(part), uid))


def _variants(name: str, frames: list[Frame]) -> Iterator[tuple[str, list[Frame]]]:
    """Splits the frames where they pass through the same positions several times."""
    positions = _count_positions(frames)
    for tag in _VARIANTS if positions < len(frames) else ():
        parts = collections.defaultdict(list)
        for frame in frames:
            parts[_header(frame.file).tags[tag]].append(frame)
        if len(parts) > 1 and all(
            2 * _count_positions(part) > positions for part in parts.values()
        ):
            for value, part in parts.items():
                yield from _variants(f"{name}, {tag} {value}", part)
            return
    yield name, frames


def _fault(frames: Sequence[Frame]) -> str:
    if not all(_is_parallel(frames[0], frame) for frame in frames):
        return "its frames lie in several orientations; export each stack as a series"
    if (positions := _count_positions(frames)) < len(frames):
        return (
            f"its {len(frames)} slices lie at {positions} positions, so it has a fourth axis such "
            "as phases or echoes; export the one to use as a series by itself"
        )
    return ""


def _is_parallel(one: Frame, other: Frame) -> bool:
    tolerance = _SAME_STEP * np.abs(one.steps).max()
    return one.size == other.size and np.abs(one.steps - other.steps).max() < tolerance


def _depths(frames: Sequence[Frame]) -> np.ndarray:
    normal = np.cross(frames[0].steps[1], frames[0].steps[0])
    return np.array([frame.origin for frame in frames]) @ normal / np.linalg.norm(normal)


def _count_positions(frames: Sequence[Frame]) -> int:
    return 1 + int((np.diff(np.sort(_depths(frames))) > _SAME_MM).sum()) if frames else 0
