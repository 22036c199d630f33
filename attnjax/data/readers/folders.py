"""Folders of images, with labels from the folders' names or from the shapes drawn on them."""

from dataclasses import replace
from pathlib import Path

from attnjax.data.files import kinds, mask_names
from attnjax.data.files.accounting import Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.tree import casefold
from attnjax.data.readers import arrays, class_folders, split_lists, table_search
from attnjax.data.readers.class_folders import Chain
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tools import Drawings
from attnjax.data.readers.tools.markup import SHAPES
from attnjax.data.readers.tools.yolo_config import YoloConfig
from attnjax.data.records import Annotation
from attnjax.errors import InputError, flag, some


def read_folder(context: Context, drawings: Drawings, described: YoloConfig | None) -> Found:
    """`described` is a data.yaml, whose splits' folders are no classes."""
    folder = context.folder
    drawn_on = dict.fromkeys(markup.base.image for markup in drawings.markups)
    plain = [file for file in folder.images if file not in drawn_on]
    if not drawn_on and not plain:
        if packed := folder.with_suffix(".npz"):
            raise InputError(arrays.how_to_unpack(packed[0]))
        raise InputError(f"{folder.root} holds no images that attnjax reads.{_unread(context)}")
    places = [place for *_, place in described.places() if place] if described else []
    of_splits = {name for place in places for name in folder.name(place).split("/")}
    chains = class_folders.chains(folder, [*drawn_on, *plain], of_splits)
    labels = drawings.labels()
    by_folder = not drawn_on or (
        context.columns.get("label") != SHAPES
        and class_folders.are_classes(context, chains, drawn_on, labels)
    )
    if by_folder:
        table_search.refuse_dropped_labels(context)
        bare = [Annotation(image=image, source=str(image)) for image in plain]
        annotations = _by_folder(context, drawings.unlabelled() + bare, chains)
        _refuse_disputes(context, drawings, annotations, chains)
        _refuse_lost_folders(context, [*drawn_on, *plain])
    else:
        annotations = _by_shapes(context, drawings, plain)
    if names := {name for file in folder.pictures for name in folder.mask_folders(file)}:
        message = "Folders with these names are taken for masks. If one is a class, rename it."
        context.inform("mask_folders", message, *(f"{name}/" for name in sorted(names)))
    parts = ["class folders" * by_folder, drawings.layout]
    found = Found(" with ".join(filter(None, parts)), annotations)
    return split_lists.with_yolo_splits(context, found, described) if described else found


def _by_folder(
    context: Context, annotations: list[Annotation], chains: dict[Path, Chain]
) -> list[Annotation]:
    places = class_folders.places(context, chains)
    strays = [image for image in chains if image not in places]
    if strays and (len(strays) > len(places) or len({p.label for p in places.values()}) < 2):
        raise InputError(
            f"{strays[0]} has no label: it is in no class folder, and there is no table with "
            "image and label columns. Move it into its class's folder, add a manifest.csv, or "
            f"name your table's columns in config.data.columns.{_unread(context)}"
        )
    context.pass_over(strays, Reason.NO_CLASS)
    return [
        replace(row, label=places[row.image].label, group=row.group or places[row.image].group)
        for row in annotations
        if row.image in places
    ]


def _refuse_lost_folders(context: Context, images: list[Path]) -> None:
    """A folder from which nothing can be read may be a whole class."""
    folder = context.folder
    read = {place for image in images for place in image.parents}
    stems = {casefold(image.stem) for image in images}
    foreign = (
        file.parent
        for file, kind in folder.files.items()
        if kind is Kind.FOREIGN_IMAGE and not folder.mask_folders(file)
        if file.parent not in read and stems.isdisjoint(mask_names.cores(casefold(file.stem)))
        if file.suffix.lower() not in kinds.FIGURES
    )
    lost = sorted({*folder.locked(), *foreign})
    if lost and not context.config.skip_unreadable:
        message = (
            "Some folders may be classes, but cannot be opened or hold only formats that attnjax "
            f"does not read. Mend that, or leave them out: {flag('data.skip_unreadable', 'true')}"
        )
        context.refuse("unreadable_folders", message, *(f"{folder.name(at)}/" for at in lost))


def _refuse_disputes(
    context: Context, drawings: Drawings, annotations: list[Annotation], chains: dict[Path, Chain]
) -> None:
    if context.columns.get("label") in class_folders.LEVELS:
        return
    is_inner = any(row.label != chains[row.image][0] for row in annotations)
    level = class_folders.INNER if is_inner else class_folders.OUTER
    message = (
        "Some annotations name another class than their folder. To go by the folders, add "
        f"{flag('data.columns.label', level)} and to go by the annotations, "
        + flag("data.columns.label", SHAPES)
    )
    by_folder = {row.image: casefold(row.label or "") for row in annotations}
    classes = set(by_folder.values())
    for markup in drawings.markups:
        image = markup.base.image
        drawn = markup.all_labels() & classes
        if drawn and image in by_folder and by_folder[image] not in drawn:
            context.refuse("label_source", message, context.folder.name(image))


def _by_shapes(context: Context, drawings: Drawings, plain: list[Path]) -> list[Annotation]:
    folder = context.folder
    annotations = drawings.annotations(context)
    if drawings.lists_images:
        plain = []
    elif all(folder.parents(row.image) for row in annotations):  # Beside the folders: a poster.
        plain = [image for image in plain if folder.parents(image)]
    annotations += [Annotation(image=image, source=str(image)) for image in plain]
    # An image counts as free of findings only if nothing unread may say otherwise.
    marked = {row.image for row in annotations if row.label or row.box}
    doubts = {image: file for image, file in drawings.overruled.items() if image not in marked}
    doubts |= _unread_annotations(context, plain)
    faults = {
        image: f"its annotation in {folder.name(file)} could not be used"
        for image, file in doubts.items()
    }
    return [replace(row, fault=faults.get(row.image, "")) for row in annotations]


def _unread_annotations(context: Context, images: list[Path]) -> dict[Path, Path]:
    """For each image that may have one, a file that is named after it or gives it shapes."""
    suffixes = {file.suffix.lower() for file in context.sources}
    doubts: dict[Path, Path] = {}
    for file in context.unread(Kind.TEXT, Kind.TABLE) if images else ():
        if kinds.holds_shapes(file):
            names = [file.stem, *kinds.images_named_in(file)]
            doubts |= dict.fromkeys(context.index.meant_by(file, names), file)
        elif file in context.failures or file.suffix.lower() in suffixes:
            doubts |= dict.fromkeys(context.index.meant_by(file, [file.stem]), file)
    return {image: doubts[image] for image in images if image in doubts}


def _unread(context: Context) -> str:
    """For an error: the files that were probably meant to be read."""
    unused = context.folder.why_unused({*context.sources, *context.folder.pictures})
    names = [context.folder.name(file) for file, reason in unused.items() if reason.warning]
    causes = "".join(f"\n  {cause}" for cause in list(context.failures.values())[:5])
    return f" Not read: {some(names)}.{causes}" if names else ""
