"""Whether a data set draws its lesions white on black, or black on white."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from attnjax.data.images import masks
from attnjax.data.images.masks import Marks
from attnjax.data.records import Notice

_FULL = 0.9  # Of its image.
_EXCEPTIONS = 0.1  # A lesion along the border looks as if it were drawn the other way.


class Polarity(NamedTuple):
    # For each mask that marks a lesion, the file from which `decode_mask` gives that lesion.
    lesions: dict[Path, Path]
    notices: list[Notice]


def settle(marks: Mapping[Path, Marks], name: Callable[[Path], str]) -> Polarity:
    """One mask may not show it: a lesion can touch the border, fill the frame or be absent."""
    filled = {file: each for file, each in marks.items() if each.area}
    users = {file: each for file, each in filled.items() if not masks.is_copy(file)}
    drawn = {file: each for file, each in users.items() if each.area < 1}
    inverted = [file for file, each in drawn.items() if each.is_inverted]
    light = [file for file, each in drawn.items() if each.border > max(each.area, 0.5)]
    dark = [file for file, each in drawn.items() if each.border < min(each.area, 0.5)]
    if inverted and len(dark) <= _EXCEPTIONS * len(inverted) and 2 * len(light) >= len(drawn):
        lesions = {file: file for file in filled if file not in users}
        lesions |= {
            file: file if each.is_inverted else _turned(file) for file, each in drawn.items()
        }
        message = f"The masks are black on white, so black is the lesion: {len(drawn)} masks."
        return Polarity(lesions, [Notice("inverted_masks", "info", message)])
    doubtful = (light if 2 * len(light) > len(drawn) else inverted) if drawn else list(users)
    lesions = {file: file for file in filled.keys() - doubtful}
    full = sorted(file for file in lesions if filled[file].area > _FULL)
    notices = [
        Notice(
            "unread_masks",
            "warning",
            f"Masks in which either white or black could be the lesion: {len(doubtful)}. "
            "Save every mask white on black.",
            tuple(map(name, doubtful)),
        ),
        Notice(
            "full_masks",
            "info",
            f"Lesions that fill nearly their whole image: {len(full)}.",
            tuple(map(name, full)),
        ),
    ]
    return Polarity(lesions, [notice for notice in notices if notice.images])


def _turned(file: Path) -> Path:
    return masks.write_copy(~masks.marked_pixels(file))
