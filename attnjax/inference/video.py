"""Reads videos frame by frame, and merges their suspicious frames into findings."""

import array
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from attnjax.data.images.limits import UnreadableError, check_pixels
from attnjax.errors import InputError, require

SUFFIXES = (
    ".mp4",
    ".m4v",
    ".mov",
    ".avi",
    ".mkv",
    ".webm",
    ".mpg",
    ".mpeg",
    ".wmv",
    ".mts",
    ".ogv",
)
# Real containers only: FFmpeg would follow a playlist to other files and to the network.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegts,mpegvideo,asf,ogg"
_LONGEST_GAP = 4  # Frames below the threshold that one finding may span.
_MOST_PICTURES = 50
_TIMELINE_POINTS = 1000


def frames(file: Path) -> Iterator[tuple[float, Image.Image]]:
    """Seconds from the first frame, and each upright frame. Raises `UnreadableError`."""
    av = require("av", "Reading video")
    try:
        with av.open(str(file.absolute()), options={"format_whitelist": _CONTAINERS}) as container:
            if not container.streams.video:
                raise UnreadableError("it holds no video")
            stream = container.streams.video[0]
            check_pixels(stream.codec_context.width, stream.codec_context.height)
            rate, start, count = float(stream.average_rate or 25), None, 0
            converter = av.video.reformatter.VideoReformatter()
            for count, frame in enumerate(container.decode(stream), start=1):
                time = (count - 1) / rate if frame.time is None else frame.time
                start = time if start is None else start
                pixels = converter.reformat(frame, format="rgb24").to_ndarray()
                yield time - start, Image.fromarray(np.rot90(pixels, round(frame.rotation / 90)))
            # Cutting without re-encoding hides a few frames, so only a clear shortfall counts.
            if not count or count < 0.9 * stream.frames:
                raise UnreadableError(f"it ends after {count} of {stream.frames} frames")
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UnreadableError(
            f"it is no readable video ({getattr(error, 'strerror', error)})"
        ) from None


@dataclass(slots=True, kw_only=True)
class Finding:
    """A stretch of suspicious frames. The first four fields are those of its best frame."""

    score: float
    predicted: str
    frame: int
    time: float
    start_frame: int
    end_frame: int
    start_time: float
    end_time: float


class Review:
    """One video's findings, gathered as it streams by. Only the best ones keep a picture."""

    def __init__(self, name: str, threshold: float) -> None:
        self.name, self.error, self.duration = name, "", 0.0
        self.scores = array.array("d")
        self.pictures: dict[int, Any] = {}  # By the best frame of a finding.
        self._threshold = threshold
        self._findings: list[Finding] = []

    @property
    def findings(self) -> list[Finding]:
        """The highest score first."""
        return sorted(self._findings, key=lambda finding: -finding.score)

    def add(self, time: float, score: float, predicted: str, draw: Callable[[], Any]) -> None:
        """The next frame. `draw` makes its pictures, and is called only if they may be shown."""
        frame, self.duration = len(self.scores), time
        self.scores.append(score)
        if score < self._threshold:
            return
        if not self._findings or frame - self._findings[-1].end_frame > _LONGEST_GAP + 1:
            self._findings.append(
                Finding(
                    score=-1,
                    predicted="",
                    frame=frame,
                    time=time,
                    start_frame=frame,
                    end_frame=frame,
                    start_time=time,
                    end_time=time,
                )
            )
        current = self._findings[-1]
        current.end_frame, current.end_time = frame, time
        if score > current.score:
            self.pictures.pop(current.frame, None)
            current.score, current.predicted, current.frame, current.time = (
                score,
                predicted,
                frame,
                time,
            )
            if len(self.pictures) == _MOST_PICTURES:
                weakest = min(reversed(self.pictures), key=self.scores.__getitem__)
                if score <= self.scores[weakest]:
                    return
                del self.pictures[weakest]
            self.pictures[frame] = draw()

    def timeline(self) -> list[float]:
        """The highest score of each stretch, so that one suspicious frame still shows."""
        parts = np.array_split(np.asarray(self.scores), min(len(self.scores), _TIMELINE_POINTS))
        return [float(part.max()) for part in parts]
