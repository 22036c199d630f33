"""The manifest: one row per box, or one row for an image without any."""

import math
import re
from collections.abc import Mapping
from pathlib import Path

from attnjax.data import files
from attnjax.data.readers import tables
from attnjax.data.records import Annotation, Box, Finding, Reading, bounding_box
from attnjax.errors import InputError, suggestion

# For each role, the headers that fill it, best first, in lower case without punctuation.
_HEADERS = {
    "image": "image imagepath filepath path filename file imagefile imagefilename imagename "
    "img imgpath imgname fname imageid",
    "label": "label class classname classlabel findingclass labels category diagnosis dx grade "
    "target finding",
    "group": "group groupid patientid patient subjectid subject videoid video caseid case "
    "studyid lesionid",
    "split": "split subset set partition",
    "mask": "mask maskpath maskfile maskfilename segmentation",
    "annotator": "annotator annotatorid rater raterid reader readerid clinician grader",
    "xmin": "xmin x1 left bboxxmin x bboxx",
    "ymin": "ymin y1 top bboxymin y bboxy",
    "xmax": "xmax x2 right bboxxmax",
    "ymax": "ymax y2 bottom bboxymax",
    "x3": "x3",
    "y3": "y3",
    "x4": "x4",
    "y4": "y4",
    "x_center": "xcenter xcentre centerx centrex cx",
    "y_center": "ycenter ycentre centery centrey cy",
    "width": "bboxwidth boxwidth bboxw w width",
    "height": "bboxheight boxheight bboxh h height",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
}
_POINTS = ("xmin", "ymin", "xmax", "ymax", "x3", "y3", "x4", "y4")
_CORNERS = _POINTS[:4]
_SIZED = ("xmin", "ymin", "width", "height")
_CENTRED = ("x_center", "y_center", "width", "height")
_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n", "-", "–", "—"}


def read_rows(file: Path, columns: Mapping[str, str], *needed: str) -> tables.Table | None:
    """The table, if it has a column for each needed role."""
    for role in columns:
        if role not in _HEADERS:
            raise InputError(
                f"config.data.columns has the role {role}. {suggestion(role, _HEADERS)}"
            )
    return tables.read_table(file, lambda cells: set(needed) <= set(roles(cells, columns)))


def roles(header: list[str], columns: Mapping[str, str]) -> dict[str, int]:
    """The position of each role that the header fills. `columns` overrules the usual names."""
    keys, claimed = [_key(cell) for cell in header], {_key(name) for name in columns.values()}
    found = {}
    for role, usual in _HEADERS.items():
        names = (
            [_key(columns[role])]
            if role in columns
            else [n for n in usual.split() if n not in claimed]
        )
        if name := next((name for name in names if name and name in keys), None):
            found[role] = keys.index(name)
    return found


def read_manifest(file: Path, folder: files.Folder, columns: Mapping[str, str]) -> Reading:
    table = read_rows(file, columns, "image", "label")
    if table is None:
        raise InputError(
            f"{file} needs a column of images and one of labels; its header is "
            f"{', '.join(tables.first_row(file))[:200] or 'empty'}. Name them, for example "
            "--config.data.columns=image=photo,label=verdict."
        )
    if not table.rows:
        raise InputError(f"{file} has a header but no rows.")
    layout = _Layout(file, table, columns)
    annotations = tuple(layout.annotation(*row, folder) for row in table.rows)
    return Reading(folder.root, f"a manifest ({layout.describe()})", annotations, layout.findings())


class _Layout:
    """What each column of one table means."""

    def __init__(self, file: Path, table: tables.Table, columns: Mapping[str, str]) -> None:
        self.file, self.header, self.at = file, table.header, roles(table.header, columns)
        for role, name in columns.items():
            if name and role not in self.at:
                raise InputError(f"{file} has no column {name}. {suggestion(name, self.header)}")
        keys = [_key(cell) for cell in self.header]
        for position in self.at.values():
            if keys.count(keys[position]) > 1:
                raise InputError(f"{file} has two columns named {self.header[position]}.")
        if "x0" in keys and "xmin" not in columns and "xmax" not in self.at:  # x0, y0, x1, y1
            self.at |= roles(
                self.header, dict(zip(_CORNERS, ("x0", "y0", "x1", "y1"), strict=True))
            )
        self.box = self._box_roles()
        # Beside corners, width and height can only be the image's.
        sizes = [("image_width", "image_height")]
        sizes += [("width", "height")] if "xmax" in self.box else []
        self.size = next((pair for pair in sizes if set(pair) <= set(self.at)), ())
        numbers = [cells[self.at[role]] for _, cells in table.rows for role in self.box]
        self.decimal_commas = any(
            re.fullmatch(r"-?\d+,\d+", n) and not _grouped(n) for n in numbers
        )
        used = {"image", "label", "group", "split", "mask", "annotator", *self.box, *self.size}
        taken = {position for role, position in self.at.items() if role in used}
        self.metadata = [at for at, name in enumerate(self.header) if name and at not in taken]

    def annotation(self, number: int, cells: list[str], folder: files.Folder) -> Annotation:
        source = f"{self.file}, row {number}"
        row = {role: cells[at] for role, at in self.at.items() if cells[at].lower() not in _BLANKS}
        if "image" not in row:
            raise InputError(f"{source}: the column {self.header[self.at['image']]} is empty.")
        split = files.split_named(row.get("split", ""))
        if "split" in row and split is None:
            raise InputError(
                f"{source}: the split is {row['split']!r}; it must be train, val or test. "
                "To ignore this column, add --config.data.columns.split= with no value."
            )
        masks = [row["mask"]] if "mask" in row else []
        size = self._numbers(self.size, row, source)
        return Annotation(
            image=folder.find(row["image"], self.file.parent, source),
            source=source,
            label=_identifier(row.get("label")),
            box=self._box(row, source),
            declared_size=(size[0], size[1]) if size else None,
            masks=tuple(folder.find(mask, self.file.parent, source, mask=True) for mask in masks),
            group=_identifier(row.get("group")),
            split=split,
            annotator=row.get("annotator"),
            metadata={self.header[at]: cells[at] for at in self.metadata},
        )

    def findings(self) -> tuple[Finding, ...]:
        unread = [self.header[at] for at in self.metadata if "box" in _key(self.header[at])]
        if self.box or not unread:
            return ()
        message = f"The column {unread[0]} is not read as boxes. Use xmin, ymin, xmax and ymax."
        return (Finding("unread_boxes", "warning", message),)

    def describe(self) -> str:
        named = [role for role in ("image", "label", "group", "annotator") if role in self.at]
        return ", ".join(f"{role}={self.header[self.at[role]]}" for role in named)

    def _box_roles(self) -> tuple[str, ...]:
        for form in (_POINTS, _CORNERS, _SIZED, _CENTRED):
            if set(form) <= set(self.at):
                return form
        present = [self.header[self.at[role]] for role in _CORNERS if role in self.at]
        if len(present) > 2 or any(len(name) > 1 for name in present):
            raise InputError(
                f"{self.file} has only the box columns {', '.join(present)}. A box needs xmin, "
                "ymin, xmax, ymax, or x, y, width, height; name others in config.data.columns."
            )
        return ()

    def _box(self, row: dict[str, str], source: str) -> Box | None:
        values = self._numbers(self.box, row, source)
        if not values:
            return None
        if self.box == _POINTS:
            return bounding_box(values[::2], values[1::2])
        x, y, third, fourth = values
        shown = ", ".join(f"{value:g}" for value in values)
        if self.box == _CORNERS:
            if third < x or fourth < y:
                raise InputError(
                    f"{source}: box ({shown}) has {'xmax < xmin' if third < x else 'ymax < ymin'}. "
                    "If the columns are x, y, width, height, name them so."
                )
            return x, y, third, fourth
        if min(third, fourth) < 0:
            raise InputError(f"{source}: box ({shown}) has a negative width or height.")
        if self.box == _CENTRED:
            x, y = x - third / 2, y - fourth / 2
        return x, y, x + third, y + fourth

    def _numbers(self, wanted: tuple[str, ...], row: dict[str, str], source: str) -> list[float]:
        empty = [role for role in wanted if row.get(role, "none").lower() == "none"]
        if len(empty) == len(wanted):
            return []
        if empty:
            raise InputError(
                f"{source}: {self.header[self.at[empty[0]]]} is empty. Fill in all of "
                f"{', '.join(self.header[self.at[role]] for role in wanted)}, or none."
            )
        return [self._number(row[r], f"{source}: {self.header[self.at[r]]}") for r in wanted]

    def _number(self, text: str, subject: str) -> float:
        if _grouped(text) and ("." if self.decimal_commas else ",") in text:
            raise InputError(
                f"{subject} is {text}, which may or may not be thousands. "
                "Write numbers without a thousands separator."
            )
        try:
            value = float(text.replace(",", ".").replace("\u2212", "-"))
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise InputError(f"{subject} is {text!r}, which is not a number.")
        return value


def _key(header: str) -> str:
    return re.sub(r"[\W_]|\((px|pixels?)\)", "", files.fold(header))


def _grouped(number: str) -> bool:
    """Whether it could be a pixel coordinate with a thousands separator."""
    return bool(re.fullmatch(r"(1\d|[1-9])[.,]\d{3}", number))


def _identifier(text: str | None) -> str | None:
    # pandas writes 7 as 7.0 once the column has a gap.
    return text and re.sub(r"^(\d+)[.,]0+$", r"\1", text)
