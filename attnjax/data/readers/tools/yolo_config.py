"""YOLO's data.yaml and classes.txt: the classes' names, the poses' shape and the splits."""

import math
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

import yaml

from attnjax.data.files import tree
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tools.markup import parsing
from attnjax.data.records import SPLITS
from attnjax.errors import InputError
from attnjax.runtime.paths import common_folder

SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "obj.names", "classes.names", "_darknet.labels", "labels.txt")


@dataclass(frozen=True)
class YoloConfig:
    file: Path
    names: Mapping[int, str]
    pose_values: int = 0  # The numbers that follow a box.
    base: str = ""
    splits: Mapping[str, list[str]] = field(default_factory=dict)

    @property
    def root(self) -> Path:
        """The folder of the data: the file's own, unless its splits lie elsewhere."""
        own = self.file.parent
        found = [place for *_, place in self.places() if place]
        if all(place.is_relative_to(own) for place in found):
            return own
        shared = common_folder([place.parent for place in found])
        return shared.parent if shared.name == "images" else shared

    def places(self) -> Iterator[tuple[str, str, Path | None]]:
        """Each split with an entry of it, and the folder or list which that stands for."""
        own = self.file.parent
        for split, entries in self.splits.items():
            for entry in entries:
                parts = PureWindowsPath(entry).parts
                inner = [part for part in parts if part != ".." and "\\" not in part]
                written = entry.replace("\\", "/")
                # Roboflow writes ../train for ./train, and paths may be another machine's.
                endings = [own.joinpath(*inner[start:]) for start in range(len(inner))]
                tries = [*endings[:1], own / self.base / written, own / written]
                tries += [own.parent / self.base / written] if self.base else []
                tries += [place for place in endings if place != own / "images"]
                place = next(filter(os.path.exists, tries), None)
                yield split, entry, place and Path(os.path.normpath(place))


def read(context: Context, file: Path) -> YoloConfig:
    text = context.text.read(file)
    if file.suffix.lower() not in SUFFIXES:
        return YoloConfig(file, dict(enumerate(map(str.strip, text.strip().splitlines()))))
    with parsing(file, "YAML"):
        # BaseLoader keeps text as text: a class named "no" must not become False.
        content = yaml.load(text, yaml.BaseLoader)
        if not isinstance(content, dict):
            return YoloConfig(file, {})
        names = content.get("names", [])
        if isinstance(names, str):
            raise ValueError("names must be a list")
        pairs = names.items() if isinstance(names, dict) else enumerate(names)
        entries = {
            tree.split_named(key): list(map(str, value if isinstance(value, list) else [value]))
            for key, value in content.items()
            if value
        }
        return YoloConfig(
            file,
            {int(index): name.strip() for index, name in pairs},
            math.prod(map(int, content.get("kpt_shape", [0]))),
            str(content.get("path", "")).replace("\\", "/"),
            {split: entries[split] for split in SPLITS if split in entries},
        )


def implied(context: Context) -> YoloConfig | None:
    """A folder's only data.yaml with splits, if the folders' own names do not tell these."""
    used = (read(context, f) for f in sorted(context.sources) if f.suffix.lower() in SUFFIXES)
    with_splits = [config for config in used if config.splits]
    if len(with_splits) != 1:
        return None
    places = {place for *_, place in with_splits[0].places() if place}
    is_told = all(tree.split_named(at.stem) or context.folder.split_of(at) for at in places)
    return with_splits[0] if len(places) > 1 and not is_told else None


class Directory:
    """All files that name classes, to find those that speak for a folder of labels."""

    def __init__(self, context: Context) -> None:
        self._root = context.folder.root
        self._sources = context.sources
        self._within: dict[Path, list[YoloConfig]] = defaultdict(list)
        self._below: dict[Path, list[YoloConfig]] = defaultdict(list)
        self._joined: dict[Path, YoloConfig] = {}
        for file in context.folder.files:
            is_candidate = file.suffix.lower() in SUFFIXES or file.name.lower() in NAME_LISTS
            config = read(context, file) if is_candidate else None
            if config and config.names:
                self._within[file.parent].append(config)
                for folder in self._upward(file.parent):
                    self._below[folder].append(config)

    def nearest(self, folder: Path) -> YoloConfig | None:
        """What the nearest files agree on. A list must also agree with a data.yaml above it."""
        level = next((above for above in self._upward(folder) if above in self._below), None)
        if level is None:
            return None
        if level not in self._joined:
            configs = list(self._within.get(level) or self._below[level])
            if not any(config.file.suffix.lower() in SUFFIXES for config in configs):
                higher = (c for above in self._upward(level) for c in self._within.get(above, ()))
                configs += [config for config in higher if config.file.suffix.lower() in SUFFIXES]
            self._joined[level] = _agreed(configs)
            self._sources.update(config.file for config in configs)
        return self._joined[level]

    def _upward(self, folder: Path) -> list[Path]:
        return [folder, *folder.parents][: len(folder.parts) - len(self._root.parts) + 1]


def _agreed(configs: list[YoloConfig]) -> YoloConfig:
    first: dict[int, YoloConfig] = {}
    for config in configs:
        for index, name in config.names.items():
            other = first.setdefault(index, config)
            if tree.casefold(other.names[index]) != tree.casefold(name):
                raise InputError(
                    f"{other.file} calls class {index} {other.names[index]}, and {config.file} "
                    f"calls it {name}. Give the path of the data.yaml to use, or remove one."
                )
    names = {index: config.names[index] for index, config in first.items()}
    return YoloConfig(configs[0].file, names, max(config.pose_values for config in configs))
