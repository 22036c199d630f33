"""What the folders around the images stand for: classes, patients or nothing."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from attnjax.data.columns import diagnoses
from attnjax.data.files import tree
from attnjax.data.files.tree import Folder, casefold
from attnjax.data.readers.reading import Context
from attnjax.data.readers.series import own_folders
from attnjax.errors import InputError, flag, some

OUTER = "folders"
INNER = "subfolders"
LEVELS = (OUTER, INNER)  # As values of data.columns.label.
_CLASS_WORD = re.compile(
    r"(non?[ _-]?)?(normal|abnormal|healthy|negative|positive|benign|malignant|lesion|tumou?r"
    r"|cancer|polyp|ulcer|bleeding|melanoma)s?"
)
_PATIENT_ID = re.compile(r"(p|pt|pat|patient|case|sub|subj|subject|id)[ _-]*\d+|.*\d{3}.*")
_ID = re.compile(r"\D*\d+|.*\d{3}.*")
# Folders that are numbered, and hold no one patient.
_NO_ID = re.compile(
    r"(batch|part|fold|split|set|chunk|zip|dis[ck]|images?|imgs?|data(set)?|class|grade|type|stage"
    r"|level|birads|site|hospital|cent(er|re)|scanner|camera|v|version|year)[ _-]*\d+"
    r"|(19|20)\d\d|\d+ ?(x|px|mm)|\d+x\d+"
)
_NUMBERED_CLASS = re.compile(r"(class|label|grade|type|stage|level|birads|kl)?[ _-]*\d\d?")
_MOST_NUMBERED_CLASSES = 10
BY_OUTER = flag("data.columns.label", OUTER)
_BY_INNER = flag("data.columns.label", INNER)
_BY_LAST_FOLDER = flag("data.group_pattern", "([^/]+)/[^/]+$")

Chain = list[str]  # An image's folders, from the outermost that tells images apart.


class Place(NamedTuple):
    label: str
    group: str | None = None


def meaningful(folder: Folder, parents: tuple[str, ...]) -> Chain:
    """These folders, less those that only say what kind of file they hold, or its split."""
    return [
        name
        for depth, name in enumerate(parents, start=1)
        if not tree.is_container(name) and not folder.is_mask_folder(parents[:depth])
    ]


def chains(
    folder: Folder, images: Iterable[Path], ignored: Collection[str] = ()
) -> dict[Path, Chain]:
    found = {
        image: [name for name in meaningful(folder, folder.parents(image)) if name not in ignored]
        for image in images
    }
    filled = [chain for chain in found.values() if chain]
    levels = zip(*filled, strict=False)
    shared = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))
    if filled and shared == max(map(len, filled)):
        shared -= 1  # A single class.
    return {image: chain[shared:] for image, chain in found.items()}


def are_patients(names: Collection[str]) -> bool:
    if len(names) > _MOST_NUMBERED_CLASSES and all(name.isdigit() for name in names):
        return True
    return len(names) > 1 and all(_PATIENT_ID.fullmatch(name) for name in names)


def may_be_classes(names: Collection[str]) -> bool:
    """part_1 and part_2 are none, nor are patients."""
    unnumbered = {re.sub(r"\d+", "", name) for name in names}
    are_grades = len(names) > 1 and all(map(_NUMBERED_CLASS.fullmatch, names))
    return (len(unnumbered) > 1 or are_grades) and not are_patients(names)


def is_class_word(name: str) -> bool:
    return bool(_CLASS_WORD.fullmatch(name)) or diagnoses.is_known(name)


def is_id(name: str) -> bool:
    """Whether a folder's name could be a patient's or a video's number."""
    return bool(_ID.fullmatch(name)) and not _NO_ID.fullmatch(casefold(name))


def are_classes(
    context: Context, found: dict[Path, Chain], drawn_on: Iterable[Path], labels: set[str]
) -> bool:
    """Beside shapes with these labels, folders may as well be patients."""
    config = context.config
    if config.columns.get("label") in LEVELS:
        return True
    names = {casefold(chain[0]) for chain in found.values() if chain}
    if len(names) < 2 or not all(found[image] for image in drawn_on):
        return False
    if names & labels:
        return True
    uninformative = len(labels) < 2 or all(label.isdigit() for label in labels)
    if not uninformative or config.unboxed_class or config.label_map:
        return False
    return not are_patients(names) or all(len(chain) > 1 for chain in found.values() if chain)


def places(context: Context, found: dict[Path, Chain]) -> dict[Path, Place]:
    """The class of each image that lies in a class folder, and its patient if that is known."""
    filled = {image: chain for image, chain in found.items() if chain}
    if not _class_is_inner(context, list(filled.values())):
        # A folder of one series is an exam, whatever its name.
        of_series = own_folders(context.folder)
        doubtful = [
            chain[:1] if image.parent in of_series and chain[1:] == [image.parent.name] else chain
            for image, chain in filled.items()
        ]
        _refuse_doubtful_folders(context, doubtful)
        return {image: Place(chain[0]) for image, chain in filled.items()}
    message = (
        "The layout is read as PATIENT/CLASS: the inner folders are the classes, and the outer "
        f"ones the groups. If the outer ones are the classes, add {BY_OUTER}"
    )
    context.inform("patient_folders", message)
    is_grouped = context.columns.get("group") != ""
    return {
        image: Place(chain[-1], chain[0] if is_grouped else None)
        for image, chain in filled.items()
        if len(chain) > 1
    }


def _class_is_inner(context: Context, found: list[Chain]) -> bool:
    named = context.columns.get("label")
    if named in LEVELS:
        return named == INNER
    pairs = {(casefold(chain[0]), casefold(chain[-1])) for chain in found if len(chain) > 1}
    outer = {casefold(chain[0]) for chain in found}
    inner = Counter(name for _, name in pairs)
    if len(inner) < 2 or 2 * len({name for name, _ in pairs}) <= len(outer):
        return False
    known = set(map(casefold, context.known_labels))
    for is_class in (known.__contains__, _CLASS_WORD.fullmatch):
        if any(map(is_class, outer)):
            return False
        if any(map(is_class, inner)):
            return True
    # Classes are few and recur in many patients. So do views, such as left, in many classes.
    if len(inner) >= len(pairs) or are_patients(inner):
        return False
    if are_patients(outer):
        return True
    if len(outer) <= len(inner):
        return False
    raise InputError(
        f"{context.folder.root}: the layout may be CLASS/PART, with the classes "
        f"{some(sorted(outer))}, or PATIENT/CLASS, with {some(sorted(inner))}. For the first add "
        f"{BY_OUTER} and for the second {_BY_INNER}"
    )


def _refuse_doubtful_folders(context: Context, found: list[Chain]) -> None:
    config = context.config
    names = {casefold(chain[0]) for chain in found}
    if are_patients(names) and config.columns.get("label") != OUTER and not context.classes:
        message = (
            "The class folders are named like patients. If they are patients, give the labels in "
            f"a table. If they are the classes, add {BY_OUTER}"
        )
        context.refuse("patient_folders", message)
    # Numbered subfolders become groups. Those that recur in the classes, as views do, are none.
    worded = {
        (casefold(c[0]), casefold(c[1])) for c in found if c[1:] and not any(map(is_id, c[1:]))
    }
    inner = {name for _, name in worded if not _NO_ID.fullmatch(name)}
    is_settled = config.group_pattern or "group" in config.columns
    if len(inner) > len(names) and 3 * len(inner) > 2 * len(worded) and not is_settled:
        message = (
            "The class folders have subfolders. If each is a patient or a video, add "
            f"{_BY_LAST_FOLDER} and if not, add {flag('data.columns.group', '')}"
        )
        context.refuse("subfolders", message, some(sorted(inner)))


def by_image(folder: Folder) -> dict[Path, str]:
    """The class that each image's folders would give it."""
    return {
        image: casefold(chain[0])
        for image, chain in chains(folder, folder.images).items()
        if chain and not tree.split_within(chain[0])
    }
