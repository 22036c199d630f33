"""Whether a data set draws its lesions white on black, or black on white."""

from collections.abc import Callable, Mapping
from pathlib import Path

from attnjax.data.images.masks import Marks, is_copy, marked_pixels, write_copy
from attnjax.data.records import Notice

_FULL = 0.9  # Of its image.
_EXCEPTIONS = 0.1  # A lesion along the border looks as if it were drawn the other way.


def settle(
    marks: Mapping[Path, Marks], name: Callable[[Path], str]
) -> tuple[dict[Path, Path], list[Notice]]:
    """For each mask that marks a lesion, the file from which `decode_mask` gives that lesion.

    One mask may not tell: a lesion can touch the border, fill the frame or be absent.
    """
    filled = {file: each for file, each in marks.items() if each.area}
    users = {file: each for file, each in filled.items() if not is_copy(file)}
    drawn = {file: each for file, each in users.items() if each.area < 1}
    inverted = [file for file, each in drawn.items() if each.is_inverted]
    light = [file for file, each in drawn.items() if each.border > max(each.area, 0.5)]
    dark = [file for file, each in drawn.items() if each.border < min(each.area, 0.5)]
    if inverted and len(dark) <= _EXCEPTIONS * len(inverted) and 2 * len(light) >= len(drawn):
        lesions = {file: file for file in filled if file not in users}
        for file, each in drawn.items():
            lesions[file] = file if each.is_inverted else write_copy(~marked_pixels(file))
        message = f"The masks are black on white, so black is the lesion: {len(drawn)} masks."
        return lesions, [Notice("inverted_masks", "info", message)]
    doubtful = (light if 2 * len(light) > len(drawn) else inverted) if drawn else list(users)
    lesions = {file: file for file in filled.keys() - doubtful}
    full = sorted(file for file in lesions if filled[file].area > _FULL)
    unread = (
        f"Masks in which either white or black could be the lesion: {len(doubtful)}. "
        "Save every mask white on black."
    )
    filling = f"Lesions that fill nearly their whole image: {len(full)}."
    notices = [
        Notice("unread_masks", "warning", unread, tuple(map(name, doubtful))),
        Notice("full_masks", "info", filling, tuple(map(name, full))),
    ]
    return lesions, [notice for notice in notices if notice.images]
