"""Videos, frame by frame: upright, in sRGB, and at times that only rise."""

import collections
import heapq
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.images import formats, hdr
from attnjax.data.images.limits import UnreadableError, check_pixels
from attnjax.errors import InputError, require, some

# Files that hold their own frames: FFmpeg would follow a playlist to other files and the network.
_CONTAINERS = (
    "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,ogg,flv,mxf,gxf,nut,ivf,dv,rm,wtv,swf,dhav,nsv,"
    "yuv4mpegpipe,h261,h263,h264,hevc,vvc,m4v,vc1,mjpeg,jpeg_pipe,obu,av1,dirac,dnxhd,cine,ser"
)
_USUAL_RATE = 25
_TRANSPORT_PACKETS = (188, 192, 204)  # Bytes.
_MOST_REORDERED = 16  # Frames, the most that H.264 and HEVC allow.
_UNSPECIFIED = 2  # As H.273 numbers the colour matrices.
_HD_WIDTH = 1280
_SD_HEIGHT = 576


def holds_video(file: Path) -> bool:
    """Whether PyAV finds a video in it, whatever its name."""
    try:
        with _open(file) as container:
            return bool(_stream(container).codec_context.width)
    except InputError:
        return False


def frames(file: Path) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the first frame, and each frame.

    Raises `UnreadableError`; for a file that is damaged or cut short, after all that can be read.
    """
    with _open(file) as container:
        reader = _Reader(container)
        for time, frame in _timed(reader.decoded(), reader.step):
            yield time, reader.picture(frame)
        if faults := reader.faults():
            raise UnreadableError(", and ".join(faults))


def _av() -> Any:
    return require("av", "Reading video")


def _open(file: Path) -> Any:
    av = _av()
    options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "file"}
    try:
        return av.open(str(file.absolute()), options=options, metadata_errors="replace")
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        if formats.head(file)[4:8] == b"ftyp":
            cause = "it has no index, so it was probably cut short"
        raise UnreadableError(f"it is no readable video ({cause})") from None


def _stream(container: Any) -> Any:
    cover = _av().stream.Disposition.attached_pic
    moving = [stream for stream in container.streams.video if not stream.disposition & cover]
    if not moving or moving[0].codec_context is None:
        raise UnreadableError("it holds no video that can be decoded")
    check_pixels(moving[0].codec_context.width, moving[0].codec_context.height)
    return moving[0]


class _Reader:
    """Decodes one stream, and notes what was lost on the way."""

    def __init__(self, container: Any) -> None:
        self._container = container
        self._stream = _stream(container)
        self._converter = _av().video.reformatter.VideoReformatter()
        self.step = 1 / float(self._stream.average_rate or _USUAL_RATE)
        self._start = float((self._stream.start_time or 0) * self._stream.time_base)
        self._reached: dict[int, float] = {}  # By stream, in seconds.
        self._damaged: list[float] = []
        self._count = 0

    def decoded(self) -> Iterator[Any]:
        for packet in self._packets():
            try:
                decoded = self._stream.decode(packet)
            except _av().FFmpegError:
                decoded = None
            if decoded is None or any(frame.is_corrupt for frame in decoded):
                self._damaged.append(self._reached.get(self._stream.index, 0) - self._start)
            self._count += len(decoded or ())
            yield from decoded or ()

    def picture(self, frame: Any) -> Image.Image:
        if frame.color_trc in (hdr.PQ, hdr.HLG):
            signal = self._converter.reformat(frame, format="rgb48le").to_ndarray()
            pixels = hdr.to_srgb(signal, frame.color_trc)
        else:
            space = _assumed_colours(frame)
            rgb = self._converter.reformat(frame, format="rgb24", src_colorspace=space)
            pixels = rgb.to_ndarray()
        matrix = frame.side_data.get("DISPLAYMATRIX")
        return Image.fromarray(pixels if matrix is None else _upright(pixels, bytes(matrix)))

    def faults(self) -> list[str]:
        faults = []
        reached, declared = self._extent()
        if declared - reached > 1.5 * self.step:
            faults.append(
                f"it is cut short: it ends after {self._count} frames, "
                f"at {reached:.1f} of {declared:.1f} s"
            )
        elif self._count and self._ends_within_a_packet():
            faults.append(f"it is cut short: it ends after {self._count} frames")
        elif not self._count:
            faults.append("it is no readable video (no frame can be decoded)")
        if self._damaged and self._count:
            times = some(dict.fromkeys(f"{time:.1f} s" for time in self._damaged))
            faults.append(f"it has damaged frames ({len(self._damaged)}, near {times})")
        return faults

    def _packets(self) -> Iterator[Any]:
        """The stream's packets, and then an empty one, which draws out the last frames."""
        try:
            for packet in self._container.demux():
                if not packet.size:
                    continue
                index = packet.stream.index
                stamp = packet.dts if packet.pts is None else packet.pts
                if stamp is not None:
                    length = float((packet.duration or 0) * packet.time_base)
                    end = float(stamp * packet.time_base) + (length or self.step)
                    self._reached[index] = max(end, self._reached.get(index, end))
                if index == self._stream.index:
                    yield packet
        except (_av().FFmpegError, IndexError):  # The latter: damage that poses as a stream.
            self._damaged.append(self._reached.get(self._stream.index, 0) - self._start)
        last = _av().Packet()
        last.time_base = self._stream.time_base
        yield last

    def _ends_within_a_packet(self) -> bool:
        """A transport stream declares no length, but its packets are all of one size."""
        is_whole = any(self._container.size % size == 0 for size in _TRANSPORT_PACKETS)
        return self._container.format.name == "mpegts" and not is_whole

    def _extent(self) -> tuple[float, float]:
        """The seconds read, and those that the header declares.

        Frames are not counted: an edit list hides some, and an AVI counts those that were dropped.
        """
        stream = self._stream
        kind = self._container.format.name
        reached = self._reached.get(stream.index, self._start) - self._start
        if kind == "avi":
            return reached + self._start, float(stream.frames * stream.time_base)
        if kind.startswith(("mov", "mxf")):
            return reached, float((stream.duration or 0) * stream.time_base)
        if kind.startswith(("matroska", "flv")):  # They time only the whole, with its sound.
            return max(self._reached.values(), default=0), (self._container.duration or 0) / 1e6
        return reached, reached  # The others declare nothing; FFmpeg only estimates.


def _assumed_colours(frame: Any) -> str | None:
    """Players take HD that names no colour matrix for BT.709. FFmpeg takes any for BT.601."""
    shorter, longer = sorted((frame.width, frame.height))
    is_hd = longer >= _HD_WIDTH or shorter > _SD_HEIGHT
    return "ITU709" if is_hd and frame.colorspace == _UNSPECIFIED else None


def _timed(decoded: Iterable[Any], step: float) -> Iterator[tuple[float, Any]]:
    """Frames leave a decoder in order, but may bear each other's times, the same one or none."""
    start = previous = None
    for time, frame in _in_order(_stamped(decoded, step)):
        if start is None or previous is None:
            start = time
        elif time <= previous:
            time = previous + step / 2
        previous = time
        yield time - start, frame


def _stamped(decoded: Iterable[Any], step: float) -> Iterator[tuple[float, Any]]:
    offset = 0.0
    latest = None
    for frame in decoded:
        following = 0.0 if latest is None else latest + step
        time = following if frame.time is None else frame.time + offset
        if latest is not None and time < latest - _MOST_REORDERED * step:  # Clips joined as files.
            offset = offset + following - time
            time = following
        latest = time if latest is None else max(latest, time)
        yield time, frame


def _in_order(stamped: Iterable[tuple[float, Any]]) -> Iterator[tuple[float, Any]]:
    times: list[float] = []
    waiting: collections.deque[Any] = collections.deque()
    for time, frame in stamped:
        heapq.heappush(times, time)
        waiting.append(frame)
        if len(waiting) > _MOST_REORDERED:
            yield heapq.heappop(times), waiting.popleft()
    yield from zip(sorted(times), waiting, strict=True)


def _upright(pixels: np.ndarray, display_matrix: bytes) -> np.ndarray:
    """The matrix shows the pixel (x, y) at (ax + cy, bx + dy)."""
    a, b, _, c, d = np.frombuffer(display_matrix, np.int32)[:5].tolist()
    if abs(b) > abs(a):
        return pixels.swapaxes(0, 1)[:: -1 if b < 0 else 1, :: -1 if c < 0 else 1]
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
