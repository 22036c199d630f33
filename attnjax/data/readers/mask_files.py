"""Pairs masks with their images, by name and place."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from attnjax.data import volumes
from attnjax.data.files import mask_names
from attnjax.data.files.accounting import Reason
from attnjax.data.files.tree import Folder, casefold, stem_of
from attnjax.data.images import formats, masks
from attnjax.data.readers import class_folders
from attnjax.data.readers.reading import Context, Found
from attnjax.data.records import Annotation
from attnjax.errors import flag

Key = tuple[object, ...]
_MASK_ENDING = re.compile(r"[ _-](masks?|gt|seg|segmentations?|labels?)$")


def with_masks(context: Context, found: Found) -> Found:
    """Gives each image its masks, unless a table did, and says why any other mask is left."""
    folder = context.folder
    rows = found.annotations
    named = {mask for row in rows for mask in row.masks}
    listed = {row.image for row in rows}
    loose = [
        file
        for file in folder.files
        if (folder.is_mask(file) and not folder.is_by_product(file)) or _is_array(file)
        if file not in named and file not in listed
    ]
    scans = _scans(rows) if loose else {}
    images = {*listed, *folder.images, *scans}
    pairing = _Pairing(folder, images if loose else (), loose)
    owners = {mask: _owner(mask, pairing, scans) for mask in loose}
    solid = {*scans.values(), *(row.image for row in rows if row.series)}
    shared = _shared(folder, loose, solid)
    owners |= {mask: images[0] for mask, images in shared.items()}
    paired = defaultdict(list)
    for mask, image in () if named or context.columns.get("mask") == "" else owners.items():
        if image in listed and (not masks.is_foreign(mask) or _fits(mask, image, solid)):
            for each in shared.get(mask, [image]):
                paired[each].append(mask)
    rows = [replace(row, masks=tuple(paired.get(row.image, row.masks))) for row in rows]
    _pass_over(context, owners, rows, solid, by_table=bool(named))
    if not paired:
        return found
    message = (
        f"Images that have masks named after them: {len(paired)}. If these mark no lesions, add "
        + flag("data.columns.mask", "")
    )
    context.inform("paired_masks", message)
    first, separator, splits = found.layout.partition(", split by ")
    return Found(f"{first} with masks{separator}{splits}", rows)


def _scans(rows: list[Annotation]) -> dict[Path, Path]:
    """What a volume's mask may be named after, to a file of the volume. A series has its folder."""
    series: dict[Path, dict[Path, Path]] = defaultdict(dict)
    scans = {}
    for row in rows:
        if row.series:
            series[row.image.parent].setdefault(row.series, row.image)
        elif volumes.is_volume_file(row.image) or volumes.is_spatial(row.image):
            scans[row.image] = row.image
    return scans | {place: min(each.values()) for place, each in series.items() if len(each) == 1}


def _shared(folder: Folder, loose: list[Path], scans: set[Path]) -> dict[Path, list[Path]]:
    """The scans of each DICOM SEG that names them, and of each mask that has its folder's name."""
    loose = list(filter(_is_solid, loose))
    by_uid = defaultdict(list)
    for series in folder.series.series if loose else ():
        by_uid[series.uid].append(series.files[0])
    by_folder = defaultdict(list)
    for scan in sorted(filter(volumes.is_volume_file, scans)):
        by_folder[scan.parent].append(scan)
    found = {}
    for mask in loose:
        if formats.is_dicom_segmentation(mask):
            found[mask] = [file for uid in volumes.segmented(mask) for file in by_uid[uid]]
        elif mask_names.SUFFIX.sub("", _stem(mask)) == casefold(mask.parent.name):
            beside = by_folder[mask.parent]
            namesakes = [scan for scan in beside if stem_of(scan) == casefold(mask.parent.name)]
            found[mask] = namesakes or beside
    return {mask: files for mask, files in found.items() if files}


def _is_array(file: Path) -> bool:
    """Any such file may be a mask. A volume is one only by its name, place or content."""
    return masks.is_foreign(file) and not volumes.is_volume_file(file)


def _is_solid(mask: Path) -> bool:
    return volumes.is_volume_file(mask) or formats.is_dicom_segmentation(mask)


def _fits(mask: Path, image: Path | None, solid: set[Path]) -> bool:
    """Whether it is a volume's mask, and has or may have one of these volumes."""
    return _is_solid(mask) and (image in solid if image else bool(solid))


def _owner(mask: Path, pairing: "_Pairing", scans: dict[Path, Path]) -> Path | None:
    owner = pairing.owner(mask)
    if not _is_solid(mask):
        return None if owner and owner.is_dir() else owner
    is_generic = mask_names.GENERIC.fullmatch(_stem(mask)) or formats.is_dicom_segmentation(mask)
    if is_generic and owner not in scans:
        beside = [scan for scan in scans if mask.parent in (scan, scan.parent)]
        owner = beside[0] if len(beside) == 1 else owner
    return owner and scans.get(owner, owner)


def _pass_over(
    context: Context,
    owners: dict[Path, Path | None],
    rows: list[Annotation],
    solid: set[Path],
    *,
    by_table: bool,
) -> None:
    """Gives each mask the reason that counts if it ends up unused."""
    listed = {row.image for row in rows}
    boxed = {row.image for row in rows if row.box}
    bare = listed - boxed - {row.image for row in rows if row.masks}
    # A table's column of masks, or a region on every listed image, leaves no place for a stray.
    is_complete = by_table or (context.sources and not bare)
    column = context.columns.get("mask")

    def reason(mask: Path, image: Path | None) -> Reason:
        if image in boxed:
            return Reason.BOXED_MASK
        if column == "" or (image and image not in listed):
            return Reason.SPARE_MASK
        if image is None and is_complete:
            return Reason.UNLISTED_MASK
        if masks.is_foreign(mask) and not _fits(mask, image, solid):
            return Reason.FOREIGN_MASK if image is None or image in bare else Reason.SPARE_MASK
        if image is None:
            return Reason.UNPAIRED_MASK
        # A user who names the column has chosen among the masks.
        is_omitted = by_table and not column and not masks.is_empty(mask)
        return Reason.OMITTED_MASK if is_omitted else Reason.SPARE_MASK

    for mask, image in owners.items():
        is_mask = context.folder.is_mask(mask) or _is_named_as_mask(context.folder, mask)
        if image or is_mask:
            context.pass_over([mask], reason(mask, image))


def _is_named_as_mask(folder: Folder, file: Path) -> bool:
    is_named = folder.mask_folders(file) or mask_names.SUFFIX.search(_stem(file))
    return bool(is_named) or formats.is_dicom_segmentation(file)


class _Pairing:
    """Finds the image of each mask that surely has one."""

    def __init__(self, folder: Folder, images: Iterable[Path], loose: list[Path]) -> None:
        self._folder = folder
        stems = {
            image: casefold(image.name) if image.is_dir() else stem_of(image) for image in images
        }
        self._places = {file: self._place(file) for file in (*stems, *loose)}
        self._image_folders = {name for image in stems for name in self._places[image]}
        self._mask_folders = {name for mask in loose for name in self._places[mask]}
        self._index: dict[Key, list[Path]] = defaultdict(list)
        for image, stem in stems.items():
            self._index[self._number_key(image, stem)].append(image)
            for name in mask_names.image_names(stem):
                for key in self._keys(image, name):
                    self._index[key].append(image)
        # Where x_2 is an image beside x, a mask y_2 is not y's: its own image is missing.
        known = set(stems.values())
        self._openings = {mask_names.opening(stem) for stem in known}
        self._affixes = {
            mask_names.affix(stem, core)
            for stem in known
            for core in mask_names.cores(stem)
            if core != stem and core in known
        }

    def owner(self, mask: Path) -> Path | None:
        stem = _stem(mask)
        plain = mask_names.SUFFIX.sub("", stem)
        keys = [
            key
            for core in mask_names.cores(stem)
            if core == plain or mask_names.affix(plain, core) not in self._affixes
            for key in self._keys(mask, core)
        ]
        if mask_names.opening(plain) not in self._openings:
            keys.append(self._number_key(mask, plain))
        for key in keys:
            found = self._index.get(key, ())
            if len(found) == 1 and not self._lie_apart(mask, found[0]):
                return found[0]
        return None

    def _keys(self, file: Path, name: str) -> list[Key]:
        """From the closest kind of match to the loosest."""
        place = self._places[file]
        split = self._folder.split_of(file)
        return [(0, file.parent, name), (1, split, place, name), (2, place, name), (3, name)]

    def _number_key(self, file: Path, stem: str) -> Key:
        """For img- (7) and ann- (7)."""
        number = stem.removeprefix(mask_names.opening(stem)) or stem
        return 4, self._folder.split_of(file), self._places[file], number

    def _place(self, file: Path) -> tuple[str, ...]:
        """Its folders that may be classes or patients. benign_masks/ stands for benign/."""
        parents = self._folder.parents(file)
        names = tuple(_MASK_ENDING.sub("", casefold(name)) for name in parents)
        renamed = tuple(
            old if new == casefold(old) else new for old, new in zip(parents, names, strict=True)
        )
        return tuple(map(casefold, class_folders.meaningful(self._folder, renamed)))

    def _lie_apart(self, mask: Path, image: Path) -> bool:
        """Whether their folders give them different classes, patients or splits."""
        if len({self._folder.split_of(file) for file in (mask, image)} - {None}) > 1:
            return True
        ours = set(self._places[mask])
        theirs = set(self._places[image])
        has_rival = (ours - theirs) & self._image_folders or (theirs - ours) & self._mask_folders
        return bool(ours - theirs and theirs - ours and has_rival)


def _stem(file: Path) -> str:
    return casefold(Path(file.name.removesuffix(".gz")).stem)
