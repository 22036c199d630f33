"""Masks from the columns of a table: the names of files, or run lengths."""

import contextlib
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from attnjax.data.columns import headers
from attnjax.data.files.lookup import Finder
from attnjax.data.images import decode, formats, masks, run_lengths
from attnjax.data.images.limits import UnreadableError
from attnjax.data.readers.reading import Context
from attnjax.data.readers.tables import Table
from attnjax.data.records import Annotation
from attnjax.errors import flag

_MASK_HEADER = re.compile(
    r".*(mask|segment|encod).*|(.*[^a-z])?(rle|seg|gt|roi|annotation)s?([^a-z].*)?"
)
_RUN_HEADER = re.compile(r".*(rle|encod|run).*")
_INLINE = re.compile(r"[\[{(].*\d.*[\]})]|\d[\d.]*([ ,]+[\d.]+)+", re.DOTALL)
_NO_MASK = ("-1", "[]", "{}", "none")
_SEPARATOR = re.compile(r"(?:(?<=\.\w{3})|(?<=\.\w{4})|(?<=\.gz))\s*[&;|]\s*")  # a.png&b.png
_SAMPLE = 50

Masks = list[tuple[Path, ...]]  # For each row.


class MaskColumns:
    """`data.columns.mask` names one column or several, as A+B. A:rows orders run lengths."""

    def __init__(
        self, context: Context, table: Table, finder: Finder, taken: Collection[int]
    ) -> None:
        self._context = context
        self._table = table
        self._finder = finder
        named = context.columns.get("mask")
        self._order = next((o for o in run_lengths.ORDERS if (named or "").endswith(f":{o}")), None)
        self._is_named = named is not None
        if named is None:
            self.positions = self._found(taken)
        else:
            self.positions = self._named(named.removesuffix(f":{self._order}")) if named else []

    def read(self, rows: Sequence[Annotation]) -> Masks:
        """For the table's rows, as read so far."""
        found: Masks = [()] * len(rows)
        for at in self.positions:
            cells = {n: cell for n, cell in enumerate(self._table.column(at)) if _is_filled(cell)}
            unboxed = {n: cell for n, cell in cells.items() if not rows[n].box}
            if unboxed and len(self.positions) > 1 and not self._is_named:
                self._ask_which()
            if any(map(_INLINE.fullmatch, cells.values())):
                for n, file in self._decoded(self._table.header[at], unboxed, rows).items():
                    found[n] += (file,)
            elif self._is_named or len(self.positions) == 1:  # Else the boxes must do.
                for n, cell in cells.items():
                    found[n] += self._files(cell, rows[n].source)
        return found

    def _files(self, cell: str, source: str) -> tuple[Path, ...]:
        names = filter(None, _SEPARATOR.split(cell))
        return tuple(self._finder.find(name, source, mask=True) for name in names)

    def _named(self, name: str) -> list[int]:
        keys = list(map(headers.key, self._table.header))
        names = [name] if headers.key(name) in keys else name.split("+")
        for missing in (name for name in names if headers.key(name) not in keys):
            raise self._table.no_column(missing)
        return [keys.index(headers.key(name)) for name in names]

    def _found(self, taken: Collection[int]) -> list[int]:
        """The column with the usual name, or else those that hold masks."""
        header = self._table.header
        usual = headers.roles(header, self._context.columns).get("mask")
        if usual is not None and usual not in taken:
            return [usual]
        return [at for at in range(len(header)) if at not in taken and self._holds(at)]

    def _ask_which(self) -> None:
        names = self._table.names(self.positions)
        readings = (flag("data.columns.mask", name) for name in (*names, "+".join(names)))
        self._unread("Several columns hold masks. Name one, or join them.", *readings)

    def _holds(self, at: int) -> bool:
        cells = list(filter(_is_filled, self._table.column(at)))[:_SAMPLE]
        is_named = bool(_MASK_HEADER.fullmatch(self._table.header[at].lower()))
        if cells and all(map(run_lengths.are_pairs, cells)):
            written = list(map(run_lengths.pairs, cells))
            is_long = max(map(len, written)) > 4 and all(map(run_lengths.are_absolute, written))
            return is_named or is_long
        if cells and is_named and all(map(_INLINE.fullmatch, cells)):
            return any(len(re.findall(r"\d+", cell)) > 4 or "counts" in cell for cell in cells)
        files = [Path(_SEPARATOR.split(cell)[0].replace("\\", "/")) for cell in cells]
        are_files = all(
            f.suffix.lower() in formats.suffixes() or masks.is_foreign(f) for f in files
        )
        return bool(files) and are_files and (is_named or self._names_only_masks(files[0]))

    def _names_only_masks(self, written: Path) -> bool:
        index = self._context.index
        found = [] if index.named(written.name) else index.named(written.name, mask=True)
        return bool(found) and not any(map(self._context.folder.is_by_product, found))

    def _decoded(
        self, name: str, cells: dict[int, str], rows: Sequence[Annotation]
    ) -> dict[int, Path]:
        if not cells:
            return {}
        runs = _runs(name, cells)
        if runs is None:
            message = "A column holds masks in a form that is not read. Save them as PNG files."
            self._unread(message, name)
            return {}
        sized = {}
        for n, own in runs.items():
            with contextlib.suppress(UnreadableError):  # The image is reported when it is opened.
                sized[n] = own, decode.stored_size(rows[n].image)
        long = [rows[n].source for n, (own, size) in sized.items() if own.max() > np.prod(size)]
        if long:
            self._unread("Run lengths go past the end of their image. Was it resized?", *long)
            return {}
        order = self._order or run_lengths.evident_order(list(sized.values())[:_SAMPLE])
        if order is None:
            self._unread(
                "The run lengths may go down the columns or along the rows. Choose one, and look "
                "at the contact sheet that check --out draws.",
                *(flag("data.columns.mask", f"{name}:{order}") for order in run_lengths.ORDERS),
            )
            return {}
        way = "down the columns" if order == "columns" else "along the rows"
        message = f"The column {name} holds masks as run lengths, which are read {way}."
        self._context.inform("run_lengths", message, about=self._table.file)
        return {n: masks.write_copy(run_lengths.draw(*each, order)) for n, each in sized.items()}

    def _unread(self, message: str, *details: str) -> None:
        self._context.warn("unread_masks", message, *details, about=self._table.file)


def _is_filled(cell: str) -> bool:
    return not headers.is_blank(cell) and cell.lower() not in _NO_MASK


def _runs(name: str, cells: dict[int, str]) -> dict[int, np.ndarray] | None:
    """None if the cells are no run lengths."""
    if not all(map(run_lengths.are_pairs, cells.values())):
        return None
    written = {n: run_lengths.pairs(cell) for n, cell in cells.items()}
    if all(map(run_lengths.are_absolute, written.values())):
        first = min(1, *(int(pairs[0, 0]) for pairs in written.values()))
    elif _RUN_HEADER.fullmatch(headers.key(name)):  # Under another name they may be a polygon.
        first = None
    else:
        return None
    return {n: run_lengths.spans(pairs, first) for n, pairs in written.items()}
