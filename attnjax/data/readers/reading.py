"""What all readers share while they work, and the result that they leave."""

import contextlib
import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

from attnjax.config.settings import Source
from attnjax.data.files import kinds
from attnjax.data.files.accounting import Reason
from attnjax.data.files.kinds import Kind
from attnjax.data.files.lookup import Finder, Index
from attnjax.data.files.text import TextReader
from attnjax.data.files.tree import Folder
from attnjax.data.records import Annotation, Notice
from attnjax.errors import InputError


class Found(NamedTuple):
    """One reader's result."""

    layout: str
    annotations: list[Annotation]


@dataclass(frozen=True, slots=True)
class Reading:
    """All that was read, and what became of the files that are not among the annotations."""

    root: Path
    layout: str
    annotations: tuple[Annotation, ...]
    notices: tuple[Notice, ...] = ()
    sources: frozenset[Path] = frozenset()  # The tables and annotation files that were used.
    passed_over: Mapping[Path, Reason] = field(default_factory=dict)


class Context:
    """One folder while it is read: ways into its files, and notes on what was done with them."""

    def __init__(self, root: Path, config: Source, classes: Sequence[str] = ()) -> None:
        self.config = config
        self.classes = classes
        self.known_labels = (*classes, *config.label_map)  # Named by a model or by the user.
        self.folder = Folder(root)
        self.index = Index(self.folder)
        self.text = TextReader(config.encoding)
        self.sources: set[Path] = set()
        self.passed_over: dict[Path, Reason] = {}
        self.failures: dict[Path, str] = {}  # Files that were tried in vain, and why.
        self._notes: list[tuple[Path | None, Notice]] = []

    @property
    def columns(self) -> Mapping[str, str]:
        return self.config.columns

    def with_columns(self, columns: Mapping[str, str | None]) -> Self:
        """The same reading, as if `data.columns` also named these. None takes a name back."""
        joined = {**self.columns, **columns}
        named = {role: name for role, name in joined.items() if name is not None}
        other = copy.copy(self)
        other.config = replace(self.config, columns=named)
        return other

    def finder(self, file: Path, split: str | None = None) -> Finder:
        return Finder(self.index, file, split)

    def note(self, notice: Notice, about: Path | None = None) -> None:
        """A note about a file is reported only if that file is used in the end."""
        self._notes.append((about, notice))

    def inform(self, kind: str, message: str, *details: str, about: Path | None = None) -> None:
        self.note(Notice(kind, "info", message, details=details), about)

    def warn(self, kind: str, message: str, *details: str, about: Path | None = None) -> None:
        self.note(Notice(kind, "warning", message, details=details), about)

    def refuse(self, kind: str, message: str, *details: str, about: Path | None = None) -> None:
        """Reading goes on, so that `check` shows every fault at once. Nothing else does."""
        self.note(Notice(kind, "error", message, details=details), about)

    def pass_over(self, files: Iterable[Path], reason: Reason) -> None:
        self.passed_over |= dict.fromkeys(files, reason)

    @contextlib.contextmanager
    def trying(self, file: Path, tolerated: type[InputError] = InputError) -> Iterator[None]:
        """A file may be mere notes, so a fault in it is reported and does not stop the reading."""
        try:
            yield
        except tolerated as error:
            self.failures[file] = str(error)

    def unread(self, *wanted: Kind) -> list[Path]:
        files = self.folder.files
        return [file for file in files if files[file] in wanted and file not in self.sources]

    def finish(self, found: Found) -> Reading:
        for file, cause in self.failures.items():
            if file not in self.sources:
                self._note_failure(file, cause)
        pictures = {file for row in found.annotations for file in (row.image, *row.masks)}
        unused = self.folder.why_unused(self.sources | pictures)
        return Reading(
            self.folder.root,
            found.layout,
            tuple(found.annotations),
            (*self.text.notices(self.sources), *self._notices()),
            frozenset(self.sources),
            {file: self.passed_over.get(file, reason) for file, reason in unused.items()},
        )

    def _note_failure(self, file: Path, cause: str) -> None:
        kind = kinds.kind_of(file)
        if kind is Kind.TABLE and kinds.images_named_in(file):
            message = "A table that names images could not be read. Mend it, or move it away."
            self.refuse("unread_table", message, cause)
        elif kind is Kind.TEXT and (kinds.holds_shapes(file) or self._is_sidecar(file)):
            self.warn("unread_annotations", "Some annotation files could not be read.", cause)
        else:
            self.warn("unread_files", "Some files could not be understood.", cause)

    def _is_sidecar(self, file: Path) -> bool:
        """Whether it is named after an image. It may be cut short before its first shape."""
        return bool(file.stat().st_size and self.index.named(file.stem))

    def _notices(self) -> list[Notice]:
        """The notes, with those that say the same joined into one."""
        details: dict[Notice, dict[str, None]] = defaultdict(dict)
        for about, note in self._notes:
            if about is None or about in self.sources:
                details[replace(note, details=())] |= dict.fromkeys(note.details)
        return [replace(note, details=tuple(lines)) for note, lines in details.items()]
