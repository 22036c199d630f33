"""The files below a folder, and what their names say."""

import functools
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from attnjax.data import volumes
from attnjax.data.files import kinds, mask_names
from attnjax.data.files.accounting import Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.mask_search import MaskSearch
from attnjax.data.images import formats, masks
from attnjax.runtime.storage import OUTPUT_MARKER

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "imagestr", "labelstr"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "imagests", "labelsts"), "test"),
}
_CONTAINERS = {"image", "images", "img", "imgs", "jpegimages", "frames", "photos", "data"}
_IMAGES_AND_MASKS = re.compile(r"(.*[^a-z])?(images|imgs|and|with)[ _-]masks?|.*[&+][ _-]masks?")
_PHASE = re.compile(r"([ _-])((frame|phase)[ _-]?\d+|ed|es)$")
# What operating systems, network drives and editors leave in folders.
_LITTER = re.compile(
    r"\._.*|~\$.*|\.ds_store|__macosx|\.appledouble|(eh)?thumbs\.db|desktop\.ini|\.?_*thumbnails"
    r"|@eadir|\.?@__thumb|@recycle|@recently-snapshot|[#.~]snapshot|#recycle|\$recycle\.bin"
    r"|system volume information|\.wdmc|\.trash.*|\.git|\.ipynb_checkpoints|lost\+found",
    re.IGNORECASE,
)


@functools.lru_cache(2**16)
def casefold(text: str) -> str:
    """What two spellings share if they differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


@functools.lru_cache(2**16)
def split_named(word: str) -> str | None:
    """The split that a whole word, such as `Valid`, `train2017` or `test_set`, stands for."""
    match = re.fullmatch(r"([a-z]+?)[ _-]?(\d{4}|set|data|images)?", casefold(word))
    return _SPLIT_WORDS.get(match[1]) if match else None


def split_within(stem: str) -> str | None:
    """The split that one word of a file's name, such as `instances_val2017`, stands for."""
    splits = {split_named(word) for word in re.split(r"[ _.-]+", stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def stem_of(file: Path) -> str:
    """Case-folded. That of scan.nii.gz is scan."""
    return casefold(volumes.stem(file))


def is_container(name: str) -> bool:
    """Whether a folder's name says only that it holds images, or which split they are."""
    return casefold(name) in _CONTAINERS or bool(split_named(name))


class Folder:
    """The files below a root, listed when first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root

    @functools.cached_property
    def files(self) -> dict[Path, Kind]:
        """Those that may be data, in a fixed order."""
        return {file: kinds.kind_of(file) for file, reason in self._listing.items() if not reason}

    @functools.cached_property
    def pictures(self) -> list[Path]:
        """Images, volumes, videos and masks."""
        return [file for file, kind in self.files.items() if kind is Kind.IMAGE]

    @functools.cached_property
    def images(self) -> list[Path]:
        return [file for file in self.pictures if not self.is_mask(file)]

    @functools.cached_property
    def series(self) -> volumes.Found:
        return volumes.find_series(self.images)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        others = (file for file, kind in self.files.items() if kind is not Kind.IMAGE)
        return [file for file in others if file.suffix.lower() in suffixes]

    def name(self, file: Path) -> str:
        return "/".join(self._below(file)) or file.as_posix()

    def parents(self, file: Path) -> tuple[str, ...]:
        """The folders between the root and a file."""
        return self._below(file)[:-1]

    def split_of(self, file: Path) -> str | None:
        return next(filter(None, map(split_named, reversed(self.parents(file)))), None)

    def is_mask(self, file: Path) -> bool:
        """Whether it is a mask or a by-product of an image, and so no image itself."""
        return file in self._masks

    def is_by_product(self, file: Path) -> bool:
        """Whether it is such as an image's superpixels or its overlay, which mark no lesion."""
        return file in self._by_products

    def is_mask_folder(self, place: tuple[str, ...]) -> bool:
        """Whether the last of these folders is for masks or annotations."""
        return self._is_named_for_masks(place) or place[-1] in self._drawn_folders

    def mask_folders(self, file: Path) -> list[str]:
        """The names of those that a file lies in."""
        return [place[-1] for place in self._places(file) if self.is_mask_folder(place)]

    def locked(self) -> list[Path]:
        return [file for file, reason in self._listing.items() if reason is Reason.LOCKED]

    def why_unused(self, used: set[Path]) -> dict[Path, Reason]:
        """For each other file, the reason that its looks give."""
        return {
            file: reason or self._reason_by_looks(file)
            for file, reason in self._listing.items()
            if file not in used
        }

    def _reason_by_looks(self, file: Path) -> Reason:
        kind = self.files[file]
        if file in self._with_all_phases:
            return Reason.ALL_PHASES
        if self.is_by_product(file):
            return Reason.BY_PRODUCT
        if self.is_mask(file):
            return Reason.MASK
        if kind is Kind.TEXT and casefold(file.stem) not in self._stems:
            return kind.value if kinds.looks_like_annotation(file) else Reason.OTHER
        return kind.value

    def _below(self, file: Path) -> tuple[str, ...]:
        depth = len(self.root.parts)
        return file.parts[depth:] if file.parts[:depth] == self.root.parts else ()

    @functools.cached_property
    def _listing(self) -> dict[Path, Reason | None]:
        return dict(_walk(self.root))

    @functools.cached_property
    def _stems(self) -> set[str]:
        return {casefold(name) for file in self.pictures for name in (stem_of(file), file.name)}

    def _places(self, file: Path) -> list[tuple[str, ...]]:
        parents = self.parents(file)
        return [parents[: depth + 1] for depth in range(len(parents))]

    def _is_named_for_masks(self, place: tuple[str, ...]) -> bool:
        is_named = mask_names.FOLDER.fullmatch(casefold(place[-1]))
        return bool(is_named) and place not in self._lookalikes

    @functools.cached_property
    def _unnamed(self) -> dict[Path, str]:
        """The pictures that lie in no folder named for masks, with their stems."""
        return {
            file: stem_of(file)
            for file in self.pictures
            if not any(map(self._is_named_for_masks, self._places(file)))
        }

    @functools.cached_property
    def _search(self) -> MaskSearch:
        return MaskSearch(self._unnamed)

    @functools.cached_property
    def _masks(self) -> set[Path]:
        # A photograph may be called face_mask.jpg, but then there is no face.jpg.
        named = {
            file
            for file, stem in self._unnamed.items()
            if mask_names.SUFFIX.search(stem)
            and (self._search.is_named_after_another(file, stem) or not masks.is_photograph(file))
        }
        others = ((file, stem) for file, stem in self._unnamed.items() if file not in named)
        named |= {file for file, stem in others if self._search.is_volume_mask(file, stem)}
        placed = filter(self.mask_folders, self.pictures)
        return {*named, *placed, *self._by_products, *self._search.by_affix(named)}

    @functools.cached_property
    def _by_products(self) -> set[Path]:
        def is_named(file: Path, pattern: re.Pattern[str]) -> bool:
            names = (stem_of(file), *self.parents(file))
            return any(pattern.fullmatch(casefold(name)) for name in names)

        return self._with_all_phases | {
            file
            for file in self.pictures
            if is_named(file, mask_names.SUPERPIXELS)
            or (
                is_named(file, mask_names.BY_PRODUCT)
                and self._search.is_named_after_another(file, stem_of(file))
            )
        }

    @functools.cached_property
    def _with_all_phases(self) -> set[Path]:
        """Such as x_4d.nii.gz, where x_frame01.nii.gz lies beside it."""
        stems = {file: stem_of(file) for file in self.pictures if volumes.is_volume_file(file)}
        phases = {
            (file.parent, _PHASE.sub(r"\g<1>4d", stem))
            for file, stem in stems.items()
            if _PHASE.search(stem)
        }
        return {file for file, stem in stems.items() if (file.parent, stem) in phases}

    @functools.cached_property
    def _drawn_folders(self) -> set[str]:
        """The names of folders, such as outlines/, that only their content shows to hold masks."""
        names = defaultdict(set)
        members = defaultdict(list)
        for file in self._unnamed:
            for name in self.parents(file):
                family = mask_names.unnumbered(casefold(name))
                names[family].add(name)
                members[family].append(file)
        drawn = (family for family, files in members.items() if self._search.are_all_masks(files))
        return {name for family in drawn for name in names[family]}

    @functools.cached_property
    def _lookalikes(self) -> set[tuple[str, ...]]:
        """Folders that are named like masks, but hold photographs.

        GT/ may be a class, and scans_images_and_masks/ holds both kinds.
        """
        named = defaultdict(list)
        beside_images = set()
        for file in self.pictures:
            parents = self.parents(file)
            beside_images.add(parents or None)
            for depth, name in enumerate(parents):
                if is_container(name):
                    beside_images.add(parents[:depth])
                elif mask_names.FOLDER.fullmatch(casefold(name)):
                    named[parents[: depth + 1]].append(file)

        def holds_photographs(place: tuple[str, ...]) -> bool:
            if _IMAGES_AND_MASKS.fullmatch(casefold(place[-1])):
                return any(map(masks.is_photograph, named[place]))
            is_apart = place[:-1] not in beside_images
            return is_apart and all(map(masks.is_photograph, named[place][:3]))

        return set(filter(holds_photographs, named))


def _walk(root: Path) -> Iterator[tuple[Path, Reason | None]]:
    """Every file, and the reason if its name or place rules it out as data."""
    errors: list[OSError] = []
    ruled_out: dict[str, Reason | None] = {}
    for parent, folders, names in os.walk(root, onerror=errors.append, followlinks=True):
        here = Path(parent)
        inherited = ruled_out.pop(parent, None)
        if here.is_symlink() and (inherited or here.resolve() in map(Path.resolve, here.parents)):
            folders.clear()
            continue
        if OUTPUT_MARKER in names and here != root:
            inherited = Reason.RESULT
        folders.sort()
        ruled_out |= {os.path.join(parent, name): _by_name(name, inherited) for name in folders}
        for name in sorted(names):
            file = here / name
            reason = _by_name(name, inherited)
            is_image = reason is Reason.HIDDEN and file.suffix.lower() in formats.suffixes()
            yield file, Reason.HIDDEN_IMAGE if is_image else reason
    for error in errors:
        yield Path(error.filename), ruled_out.get(error.filename) or Reason.LOCKED


def _by_name(name: str, inherited: Reason | None) -> Reason | None:
    if inherited in (Reason.LITTER, Reason.RESULT):
        return inherited
    if _LITTER.fullmatch(name):
        return Reason.LITTER
    return Reason.HIDDEN if name.startswith(".") else inherited
