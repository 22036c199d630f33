"""The images, volumes and videos among the files and folders that are given for prediction."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from PIL import Image

from attnjax.data import volumes
from attnjax.data.files import kinds, mask_names
from attnjax.data.files.accounting import Account, Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.tree import Folder
from attnjax.data.images import decode, video
from attnjax.data.volumes import itk_files
from attnjax.errors import InputError, some
from attnjax.runtime.paths import common_folder


class GivenFiles(NamedTuple):
    files: list[Path]
    clips: list[Path]  # Those that are videos, cine loops or animations.
    account: Account
    cells: Mapping[Path, Mapping[str, str]]  # The rows of those files that a table lists.
    volumes: Collection[Path] = ()  # Those that `volumes.read` takes. One file stands for a series.
    # The name of the exam of each volume, clip or file that shares one. Its files are neighbours.
    exams: Mapping[Path, str] = MappingProxyType({})


def gather(given: Sequence[str], tables: Iterable[Path] = ()) -> GivenFiles:
    """A file that is named is always tried. In a folder, all but images and exams is passed over.

    `tables` are those in the folders that the caller reads.
    """
    found: dict[Path, None] = {}
    passed_over: dict[Path, Reason] = {}
    for path in (Path(text).expanduser() for text in given):
        if not path.is_dir():
            found[path] = None
            continue
        folder = Folder(path)
        wanted = [file for file in folder.files if _is_wanted(folder, file)]
        unused = folder.why_unused(set(wanted))
        if not wanted:
            names = [folder.name(file) for file, reason in unused.items() if reason.warning]
            rest = f" Passed over: {some(names)}." if names else ""
            raise InputError(f"{path} holds no images or videos that attnjax reads.{rest}")
        found |= dict.fromkeys(wanted)
        passed_over |= unused
    present = [file for file in found if file.exists()]
    if not present:
        raise InputError(f"{next(iter(found))}: no such file or folder.")
    stacks = volumes.find_series(present)
    # A slice that is named without the rest of its series stays a single image.
    series = [each for each in stacks.series if _is_whole(each)]
    spare = dict.fromkeys(stacks.localizers, Reason.LOCALIZER) if series else {}
    spare |= dict.fromkeys(stacks.copies, Reason.SLICE_COPY) if series else {}
    used = [*(file for file in present if file not in spare), *tables, *data_files(present)]
    root = folder_of(given)
    slices = {file for each in series for file in each.files[1:]}
    files = [file for file in found if file not in spare and file not in slices]
    placed = [each._replace(files=(_absolute(each.files[0]),)) for each in series]
    of_series = volumes.series_names(placed, root)
    exams = {each.files[0]: of_series[_absolute(each.files[0])] for each in series}
    account = Account.of(used, passed_over | spare, str)
    return with_exams(files, account, root, exams, exams | cases(files, root))


def cases(files: Iterable[Path], root: Path) -> dict[Path, str]:
    """The exams of volumes that are the channels of one of nnU-Net's cases."""
    names = {}
    for file in filter(volumes.is_volume_file, files):
        place = _absolute(file).parent
        if place.name in ("imagesTr", "imagesTs"):
            names[file] = Folder(root).name(place / mask_names.CHANNEL.sub("", volumes.stem(file)))
    counts = Counter(names.values())
    return {file: name for file, name in names.items() if counts[name] > 1}


def with_exams(
    files: list[Path],
    account: Account,
    root: Path,
    series: Collection[Path],
    names: Mapping[Path, str],
) -> GivenFiles:
    """A volume or a clip that is not among the `names` is named by its path below the root."""
    solid = {
        file
        for file in files
        if file in series or volumes.is_volume_file(file) or volumes.is_spatial(file)
    }
    clips = [file for file in files if file not in solid and is_clip(file)]
    own = {file: Folder(root).name(_absolute(file)) for file in (*solid, *clips)}
    return GivenFiles(files, clips, account, {}, solid, {**own, **names})


def data_files(files: Iterable[Path]) -> Iterator[Path]:
    """Those that hold the voxels of these files, if they are only headers."""
    for file in filter(volumes.is_volume_file, files):
        with contextlib.suppress(InputError):  # Reading it reports that.
            yield from itk_files.data_files(file)


def _is_whole(series: volumes.Series) -> bool:
    with contextlib.suppress(InputError):
        return volumes.series_of(series.files[0]).files == series.files
    return False


def _absolute(file: Path) -> Path:
    return Path(os.path.abspath(file))


def folder_of(given: Iterable[str | Path]) -> Path:
    """The deepest that holds these files and folders."""
    places = (Path(os.path.abspath(Path(path).expanduser())) for path in given)
    return common_folder([place if place.is_dir() else place.parent for place in places])


def frames(file: Path, decoding: int) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the start of a clip, and each frame. Raises `UnreadableError`."""
    is_image = kinds.kind_of(file) is Kind.IMAGE and not kinds.is_video(file)
    return decode.frames(file, decoding) if is_image else video.frames(file)


def _is_wanted(folder: Folder, file: Path) -> bool:
    if folder.files[file] is Kind.IMAGE:
        return not folder.is_mask(file)
    return is_clip(file)


def is_clip(file: Path) -> bool:
    kind = kinds.kind_of(file)
    if kind is Kind.IMAGE:
        return kinds.is_video(file) or decode.is_clip(file)
    return kind is Kind.OTHER and file.is_file() and video.holds_video(file)
