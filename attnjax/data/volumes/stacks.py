"""A volume or a clip as numbered pictures with square pixels."""

import contextlib
import functools
import hashlib
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path

from PIL import Image

from attnjax.data.images import decode, formats, video
from attnjax.data.images.limits import UnreadableError
from attnjax.data.volumes import itk_files, reading, series
from attnjax.data.volumes.limits import MAX_FRAMES, decoding
from attnjax.runtime.cache import digest

_CACHED_DIGESTS = 4096


def slice_name(file: Path, frame: int, own_files: Sequence[Path] = ()) -> Path:
    """A slice's own file if it has one (`Volume.files`), and else such as `scan.nii.gz#12`."""
    return own_files[frame] if own_files else file.with_name(f"{file.name}#{frame}")


class Stack:
    """Holds one volume's slices, or one frame of a clip. Raises `UnreadableError`."""

    def __init__(self, file: Path, window: Sequence[float], version: int) -> None:
        self.file = file
        self.files = source_files(file)
        self._digest = _digest_of(self.files)
        self._version = version
        self._frames: Iterator[Image.Image] = iter(())
        self._position = MAX_FRAMES  # Of the frame that was decoded last.
        self._frame = Image.Image()
        self.volume = None
        if itk_files.is_volume_file(file) or _is_slice(file) or series.is_spatial(file):
            self.volume = reading.read(file, (window[0], window[1]) if window else None)

    def digest(self, frame: int) -> str:
        return digest(f"{self._digest}#{frame}")

    def pictures(self) -> Generator[Image.Image, None, None]:
        if self.volume:
            yield from map(self.picture, range(len(self.volume.slices)))
            return
        is_image = formats.is_image(self.file)
        timed = decode.frames(self.file, self._version) if is_image else video.frames(self.file)
        for number, (_, picture) in enumerate(timed):
            if number == MAX_FRAMES:
                raise UnreadableError(f"it is over the limit of {MAX_FRAMES:,} frames")
            yield picture

    def picture(self, frame: int) -> Image.Image:
        """At full size. A clip is decoded onward from the last frame, or else from its start."""
        if self.volume:
            picture = Image.fromarray(self.volume.slices[frame])
            return picture.resize(self.volume.geometry.square_size, Image.Resampling.BILINEAR)
        if frame < self._position:
            self._frames = self.pictures()
            self._position = -1
        while self._position < frame:
            self._frame = next(self._frames)
            self._position += 1
        return self._frame


def source_files(file: Path) -> tuple[Path, ...]:
    """All that its pictures are read from."""
    with decoding(file):
        if itk_files.is_volume_file(file):
            return file, *itk_files.data_files(file)
        return series.series_of(file).files if _is_slice(file) else (file,)


def frame_digest(file: Path, frame: int) -> str:
    """`Stack.digest`, with no pixels read. Empty if the source is gone."""
    with contextlib.suppress(UnreadableError):
        return digest(f"{_digest_of(source_files(file))}#{frame}")
    return ""


def _is_slice(file: Path) -> bool:
    return decode.is_dicom(file) and not decode.is_clip(file)


def _digest_of(files: Sequence[Path]) -> str:
    with decoding(files[0]):
        stamps = tuple((status.st_ctime_ns, status.st_size) for status in map(Path.stat, files))
        return _hashed(tuple(files), stamps)


@functools.lru_cache(_CACHED_DIGESTS)
def _hashed(files: tuple[Path, ...], stamps: tuple[tuple[int, int], ...]) -> str:
    """Each slice of a source asks for it."""
    hashed = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashed.update(hashlib.file_digest(stream, "sha256").digest())
    return hashed.hexdigest()
