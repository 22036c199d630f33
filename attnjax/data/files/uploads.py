"""Label Studio renames the files that it is given. This leads back to what they were called."""

import re
import urllib.parse

from attnjax.data.files.tree import casefold

# Eight random digits. A date is no such prefix, and belongs to the name.
_PREFIX = re.compile(r"^(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
_STORED = re.compile(r"(.*/)?upload/\d+/[^/]+")
_EXPORTED = re.compile(r"(.*/)?images/\d+/[^/]+")  # The number is the project's.


def key(name: str) -> str:
    """What `benign (1).png` shares with its upload. The slashes keep it apart from every name."""
    return "//" + re.sub(r"[^-\w.]", "", casefold(name).replace(" ", "_"))


def originals(name: str) -> list[str]:
    """The key of the file that was uploaded, if this name has an upload's prefix."""
    return [key(_PREFIX.sub("", urllib.parse.unquote(name)))] if _PREFIX.match(name) else []


def is_stored(parts: tuple[str, ...]) -> bool:
    """Whether the path is that of Label Studio's own copy, whose folders mean nothing here."""
    return bool(_STORED.fullmatch("/".join(parts)))


def endings(parts: tuple[str, ...]) -> list[tuple[str, ...]]:
    """How the file's path may end on disk, likeliest first."""
    name = parts[-1]
    if is_stored(parts):
        plain = re.sub(r"^[0-9a-f]{8}-", "", urllib.parse.unquote(name))
        return [(name,), (key(plain),)] if plain != name else [(key(name),)]
    if prefixed := originals(name):
        return [(name,), (prefixed[0],)]
    return [("images", name)] if _EXPORTED.fullmatch("/".join(parts)) else []
