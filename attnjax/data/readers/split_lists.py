"""Splits that come from folders, from lists of file names, or from YOLO's data.yaml."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import headers
from attnjax.data.files import tree
from attnjax.data.files.accounting import Reason
from attnjax.data.files.tree import casefold
from attnjax.data.readers import manifest, tables
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.tools.yolo_config import YoloConfig
from attnjax.data.records import Annotation, Notice
from attnjax.errors import InputError

Placed = dict[Path, str]  # An image, to its split.


def with_splits(context: Context, found: Found, *, search: bool) -> Found:
    """The config's lists decide; else what was read, then the folders, then any lists found."""
    lists = _configured_lists(context)
    if not lists and not any(row.split for row in found.annotations):
        placed = [replace(r, split=context.folder.split_of(r.image)) for r in found.annotations]
        found = found._replace(annotations=placed)
        if search and not any(row.split for row in placed):
            lists = _found_lists(context)
    return _with_lists(context, found, lists) if lists else found


def with_yolo_splits(context: Context, found: Found, described: YoloConfig) -> Found:
    context.sources.add(described.file)
    if context.config.split_files:
        return found
    images = dict.fromkeys(row.image for row in found.annotations)
    placed = Placed()
    absent = {}
    for split, entry, place in described.places():
        if place is None:
            absent[f"{split}: {entry}"] = split
            continue
        members = (
            [image for image in images if image.is_relative_to(place)]
            if place.is_dir()
            else [image for _, image in _listed(context, place, split)]
        )
        if {placed.setdefault(image, split) for image in members} - {split}:
            message = "YOLO's data file puts images in two splits. They stay in the first."
            context.inform("yolo_splits", message, f"{split}: {entry}")
    if absent:
        _note_absent_places(context, absent, images.keys() - placed.keys(), bool(placed))
    if images.keys().isdisjoint(placed):
        return found
    annotations = _place(context, found.annotations, placed, has_train="train" in placed.values())
    return Found(f"{found.layout}, split by {described.file.name}", annotations)


def _note_absent_places(
    context: Context, absent: dict[str, str], rest: set[Path], any_placed: bool
) -> None:
    """An error if the `rest`, which no other entry holds, may be the images of these entries."""
    message = "YOLO's data file names places that do not exist."
    is_all_train = set(absent.values()) == {"train"}
    is_told = not any_placed and all(map(context.folder.split_of, rest))
    if not rest or is_all_train or is_told:
        context.inform("yolo_splits", message, *absent)
    else:
        message += f" {len(rest)} images are in no other, so mend or remove these entries."
        context.refuse("yolo_splits", message, *absent)


def _configured_lists(context: Context) -> dict[Path, str]:
    lists = {}
    root = context.folder.root
    for word, name in context.config.split_files.items():
        split = tree.split_named(word)
        if split is None:
            raise InputError(f"config.data.split_files names {word}; use train, val or test.")
        lists[root / name if (root / name).is_file() else Path(name).absolute()] = split
    return lists


def _found_lists(context: Context) -> dict[Path, str]:
    """Files such as train.txt and ImageSets/Main/val.txt."""
    texts = context.folder.with_suffix(".txt", ".csv", ".tsv")
    splits = {file: tree.split_named(file.stem) for file in texts}
    named = {file: split for file, split in splits.items() if split}
    # VOC keeps a set of lists for each of its tasks.
    return {file: split for file, split in named.items() if file.parent.name == "Main"} or named


def _with_lists(context: Context, found: Found, lists: dict[Path, str]) -> Found:
    annotations = list(found.annotations)
    known = {row.image for row in found.annotations}
    first_list: dict[Path, Path] = {}
    for file, split in lists.items():
        if sheets := manifest.with_label_column(context, file):  # It may bring more.
            rows = manifest.read_sheets(context, sheets).annotations
            annotations += [row for row in rows if row.image not in known]
        members = _members(annotations)
        for subject, entry in _listed(context, file, split):
            of_exam = None if entry.exists() else members.get(casefold(entry.name))
            for image in members.get(entry) or of_exam or [entry]:
                if lists[first_list.setdefault(image, file)] != split:
                    raise InputError(f"{subject} is also listed in {first_list[image]}.")
    if not any(row.image in first_list for row in annotations):
        names = ", ".join(map(str, lists))
        raise InputError(f"{names}: no name there matches an image of the data.")
    placed = {image: lists[file] for image, file in first_list.items()}
    annotations = _place(context, annotations, placed, has_train="train" in lists.values())
    return Found(f"{found.layout}, split by {', '.join(f.name for f in lists)}", annotations)


def _members(rows: list[Annotation]) -> dict[Path | str, set[Path]]:
    """The images that a list's entry stands for: those in a folder, or those of a whole exam."""
    members: dict[Path | str, set[Path]] = defaultdict(set)
    for row in rows:
        exam = members[casefold(row.exam) if row.exam else row.series or row.image]
        exam.add(row.image)
        members[row.image] = exam
        for place in row.image.parents:
            members[place].add(row.image)
    return members


def _place(
    context: Context, annotations: list[Annotation], placed: Placed, *, has_train: bool
) -> list[Annotation]:
    """With a list for training, an image on no list was left out on purpose."""
    images = {row.image for row in annotations}
    if absent := tuple(context.folder.name(image) for image in placed if image not in images):
        message = f"{len(absent)} images are on a split list but not in the data, and are left out."
        context.note(Notice("unlisted", "warning", message, absent))
    if has_train:
        context.pass_over(images - placed.keys(), Reason.NO_SPLIT)
        annotations = [row for row in annotations if row.image in placed]
    return [replace(row, split=placed.get(row.image, "train")) for row in annotations]


def _listed(context: Context, file: Path, split: str) -> list[tuple[str, Path]]:
    """Each entry of a list, in words for an error, and its image."""
    context.sources.add(file)
    finder = context.finder(file, split)
    listed = []
    for source, name in _entries(context, file):
        image = finder.find(name, source)
        if not image.is_file() and name.startswith("data/"):  # Darknet's own prefix.
            image = finder.find(name.removeprefix("data/"), source)
        listed.append((f"{source}: {name}", image))
    return listed


def _entries(context: Context, file: Path) -> list[tuple[str, str]]:
    def image_column(header: list[str]) -> int | None:
        usual = headers.roles(header, {}).get("image")
        return headers.roles(header, context.columns).get("image", usual)

    if found := tables.read_tables(context, file, lambda cells: image_column(cells) is not None):
        table = found[0]
        position = image_column(found[0].header) or 0
        return [(f"{table.name}, row {number}", cells[position]) for number, cells in table.rows]
    lines = enumerate(context.text.read(file).splitlines(), start=1)
    return [(f"{file}, line {n}", line.strip(' \t",;')) for n, line in lines if line.strip()]
