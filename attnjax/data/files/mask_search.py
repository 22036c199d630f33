"""Finds the masks that no usual name gives away: flat drawings that are named after a picture."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from attnjax.data.files import mask_names
from attnjax.data.images import masks
from attnjax.data.volumes import is_volume_file
from attnjax.data.volumes import masks as volume_masks

T = TypeVar("T")
_SAMPLE = 5  # Of the files that are named alike. Opening all would double the time to read.


class MaskSearch:
    """Among pictures, each given with its case-folded stem."""

    def __init__(self, stems: Mapping[Path, str]) -> None:
        self._stems = stems
        self._look = functools.cache(look)
        self._named: dict[tuple[Path | None, str], list[Path]] = defaultdict(list)
        self._numbered: dict[tuple[Path, str], list[Path]] = defaultdict(list)
        for file, stem in stems.items():
            for key in itertools.product((file.parent, None), mask_names.image_names(stem)):
                self._named[key].append(file)
            number = stem.removeprefix(mask_names.opening(stem))
            if number != stem:
                self._numbered[file.parent, number].append(file)

    def is_named_after_another(self, file: Path, stem: str) -> bool:
        return any(any(self._namesakes(file, core)) for core in mask_names.cores(stem))

    def is_volume_mask(self, file: Path, stem: str) -> bool:
        """Whether its name or its place beside a 2-D image suggests one, and it holds no scan."""
        if not is_volume_file(file):
            return False
        # scan2.nii is not named after some series' IM2.dcm.
        cores = (core for core in mask_names.cores(stem) if core == stem or not core.isdigit())
        named = (other for core in cores for other in self._namesakes(file, core))
        is_beside_image = not all(map(is_volume_file, named))
        if not (
            is_beside_image or mask_names.WORD.search(stem) or mask_names.GENERIC.fullmatch(stem)
        ):
            return False
        found = self._look(file)
        return found.is_drawn if found else is_beside_image

    def by_affix(self, known: set[Path]) -> set[Path]:
        """Further masks, such as x_tumor.png and roi_x.png, or x.png beside x.jpg."""
        families = defaultdict(list)
        for file, stem in self._stems.items():
            for core in () if file in known else mask_names.cores(stem):
                families[mask_names.affix(stem, core), file.suffix.lower()].append((file, core))
        found = set()
        for members in families.values():
            # The same name in another folder is more often another class's image.
            pairs = [
                (file, other)
                for file, core in members
                for other in (
                    *self._namesakes(file, core),
                    *self._numbered.get((file.parent, core), [])[:3],
                )
                if other != file
                if self._stems[other] != self._stems[file] or other.parent == file.parent
            ]
            if any(itertools.starmap(self._is_mask_of, _spread(pairs))):
                drawn = {file for file, _ in members if self._is_drawn(file)}
                if 2 * len(drawn) >= len({file for file, _ in pairs}):  # Not a few blank frames.
                    found |= drawn
        return found

    def are_all_masks(self, files: Sequence[Path]) -> bool:
        """Whether a folder's pictures are drawings, named after pictures in other folders."""
        inside = set(files)
        pairs = (
            (file, other)
            for file in files
            for core in mask_names.cores(self._stems[file])
            for other in self._namesakes(file, core)
            if other not in inside
        )
        first = next(pairs, None)
        if first is None or not all(map(self._is_drawn, _spread(files))):
            return False
        return any(
            self._is_mask_of(*pair) and not any(map(self._is_solid, pair))
            for pair in itertools.chain([first], pairs)
        )

    def _namesakes(self, file: Path, core: str) -> Iterator[Path]:
        """A few, the nearest first."""
        near = self._named.get((file.parent, core), [])[:3]
        far = self._named.get((None, core), [])[:3]
        return (other for other in dict.fromkeys(near + far) if other != file)

    def _is_mask_of(self, file: Path, image: Path) -> bool:
        """Sizes are not compared: a mask of the wrong size is refused later, and is no picture."""
        return self._is_drawn(file) and self._look(image) is not None and not self._is_drawn(image)

    def _is_drawn(self, file: Path) -> bool:
        look = self._look(file)
        return bool(look and look.is_drawn)

    def _is_solid(self, file: Path) -> bool:
        look = self._look(file)
        return bool(look and look.is_solid)


def look(file: Path) -> masks.Look | None:
    return volume_masks.look(file) if is_volume_file(file) else masks.look(file)


def _spread(items: Sequence[T]) -> Sequence[T]:
    return items[:: max(1, len(items) // _SAMPLE)]
