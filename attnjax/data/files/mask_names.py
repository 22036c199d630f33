"""How masks are named after their images. All names here are case-folded."""

import re

FOLDER = re.compile(
    r"(.*[ _-])?masks?|annotations?|labels?|labelst[rs]|gt|ground[ _-]?truths?"
    r"|segs?|segmentations?(class|object)?"
)
_MASK_WORD = r"(masks?|seg|segmentation|labels?|labelmap|gt|roi|annotation)"
WORD = re.compile(rf"(?<![a-z]){_MASK_WORD}(?![a-z])")
# A volume's mask that is named after nothing, and so belongs to its folder's only scan.
GENERIC = re.compile(rf"([a-z]+[ _-])?({_MASK_WORD}|lesions?|tumou?r)(\.seg)?")
SUFFIX = re.compile(r"[ _.-](masks?|seg|segmentation|gt)([ _-]?\d+)?$")
CHANNEL = re.compile(r"_\d{4}$")  # What nnU-Net adds to the name of a case and its mask.
# Pictures that tools make from an image, and that mark no lesion.
SUPERPIXELS = re.compile(r"(.*[ _.-])?super[ _-]?pixels?")
BY_PRODUCT = re.compile(r"(.*[ _.-])?(slic|flows|overlays?|heat[ _-]?maps?|viz|thumbnail|preview)")
_ENDING = re.compile(r"[ _.-]+(?=[^\W\d]|\d+$)|(?<=\d)(?=[^\W\d_])")
_OPENING = re.compile(r"[^\W\d_]+([ _.-]+|(?=\d))")
_IMAGE_WORD = r"(image|img|im|raw|orig|original|rgb|photo|input|training|test)"
_IMAGE_AFFIX = re.compile(rf"^{_IMAGE_WORD}([ _.-]+|(?=\d))|[ _.-]+({_IMAGE_WORD}|0000)$")


def cores(stem: str) -> list[str]:
    """What the stem of a mask's image may be, longest first: x for x, x_tumor_1 and roi_x."""
    opening = _OPENING.match(stem)
    starts = (stem, stem[opening.end() :]) if opening else (stem,)
    shorter = (start[: end.start()] for start in starts for end in _ENDING.finditer(start))
    return sorted(filter(None, dict.fromkeys((*starts, *shorter))), key=len, reverse=True)


def image_names(stem: str) -> set[str]:
    """What an image's masks may be named after: x_img is also x."""
    return {stem, _IMAGE_AFFIX.sub("", stem, count=1)}


def opening(stem: str) -> str:
    """All that stands before its first digit."""
    return re.split(r"\d", stem, maxsplit=1)[0]


def affix(stem: str, core: str) -> str:
    """What a stem adds to its core, whatever the numbers: *_tumor_# for x_tumor_1."""
    return unnumbered(stem.replace(core, "*", 1))


def unnumbered(name: str) -> str:
    return re.sub(r"\d+", "#", name)
