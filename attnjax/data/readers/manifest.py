"""The manifest: one row per box, or one row for an image without any."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from attnjax.data.columns import class_names, headers, quantities
from attnjax.data.columns.cells import cell
from attnjax.data.files import kinds, lookup, tree
from attnjax.data.images import decode, pixel_size
from attnjax.data.readers import column_search, finding_columns, series, tables, workbooks
from attnjax.data.readers.column_search import class_columns, other_findings, switches
from attnjax.data.readers.reading import Context, Found
from attnjax.data.readers.table_boxes import BoxColumns
from attnjax.data.readers.table_masks import MaskColumns
from attnjax.data.readers.tables import Table
from attnjax.data.readers.tools import label_studio, labelling, markup
from attnjax.data.records import Annotation
from attnjax.errors import InputError, flag, some

_ROLES = ("image", "label", "group", "split", "annotator")
_FAILED_FORMULA = re.compile(rf"#(REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|{workbooks.UNCALCULATED}")
_SAVE_AGAIN = (
    "Open the workbook in a spreadsheet program and save it, or paste the column as values."
)
_SLICE = re.compile(r"(.+)#(\d+)")  # As in scan.nii.gz#12.
_DASHES = ("-", "–", "—", "\u2212")
_POSITIVE = re.compile(r"\d?\++")


def within(path: Path) -> Path:
    """A folder's manifest.csv, or else the path itself."""
    return path / "manifest.csv" if (path / "manifest.csv").is_file() else path


def with_label_column(context: Context, file: Path) -> list[Table]:
    return tables.with_images(context, file, "label")


def with_indirect_labels(context: Context, file: Path) -> list[Table]:
    """The file's tables whose labels are in columns of 0 and 1, or in Label Studio's regions."""
    return [
        table
        for table in tables.with_images(context, file)
        if ("label" not in context.columns and label_studio.region_columns(table))
        or class_columns(table, context.columns)
        or finding_columns.positions(context, table, [])
    ]


def read_manifest(context: Context, file: Path) -> Found:
    found = with_label_column(context, file) or with_indirect_labels(context, file)
    for table in () if found else column_search.likeliest_tables(context, file):
        context = column_search.with_unusual_columns(context, table)
        found = with_label_column(context, file) or with_indirect_labels(context, file)
    if found:
        return read_sheets(context, found)
    if unlabelled := tables.with_images(context, file):
        raise no_labels(unlabelled[0], context.columns)
    raise InputError(
        f"{file} needs a column of images and one of labels; its header is "
        f"{', '.join(tables.first_row(context, file))[:200] or 'empty'}. Name them, for example "
        "--config.data.columns=image=photo,label=verdict"
    )


def no_labels(table: Table, named: Mapping[str, str]) -> InputError:
    positions = switches(table, named, headers.MOSTLY)
    names = table.names(positions)
    name = named.get("label", "")
    if name and "+" not in name:
        return table.no_column(name)
    for number, cells in table.rows if len(names) > 1 else ():
        for at in positions:
            if not (headers.is_switch(cells[at]) or headers.is_uncertain(cells[at])):
                return InputError(
                    f"{table.name}, row {number}: {table.header[at]} is {cells[at]!r}, "
                    "and a column of classes or findings holds only 0 and 1."
                )
    if name:
        return InputError(f"{table.name}: not all of {name} are columns of 0 and 1.")
    if len(names) > 1:
        return InputError(
            f"{table.name}: the columns {some(names)} look one-hot, but not every row has "
            "exactly one 1. Name those that are classes or findings, for example "
            + flag("data.columns.label", "+".join(names))
        )
    candidates = [name for name in table.header if headers.key(name) == "group"]  # As in a trial.
    candidates += table.names(column_search.category_columns(table, named))
    return InputError(
        f"{table.name} needs a column of labels; its header is {', '.join(table.header)[:200]}. "
        "Name it:"
        + "".join(f"\n  {flag('data.columns.label', name)}" for name in candidates or ["COLUMN"])
    )


def read_sheets(context: Context, sheets: list[Table]) -> Found:
    """One file's table, or its sheets if each is named after a split."""
    file = sheets[0].file
    filled = [table for table in sheets if table.rows]
    if not filled:
        raise InputError(f"{file} has a header but no rows.")
    splits = [tree.split_within(table.sheet) for table in filled]
    if len(filled) > 1 and not all(splits):
        raise InputError(
            f"{file} has labels on several sheets: {some(table.sheet for table in filled)}. "
            f"Name the one to use, for example {flag('data.columns.sheet', filled[0].sheet)}"
        )
    layouts = [_Layout(context, table) for table in filled]
    annotations = [
        replace(row, split=row.split or split) if len(filled) > 1 else row
        for layout, split in zip(layouts, splits, strict=True)
        for row in layout.annotations()
    ]
    return Found(f"a manifest ({layouts[0].describe()})", annotations)


class _Layout:
    """What each column of one table means."""

    def __init__(self, context: Context, table: Table) -> None:
        named = context.columns
        self._context = context
        self._table = table
        self._header = table.header
        self._finder = context.finder(table.file)
        self._regions = label_studio.region_columns(table)
        plain = ["" if at in self._regions else name for at, name in enumerate(table.header)]
        roles = headers.roles(plain, named)
        self._at = {role: at for role, at in roles.items() if role in _ROLES}
        self._pixel_mm = roles.get("pixel_mm")
        self._exam = roles.get("exam")  # It stays among the metadata, where it may name a patient.
        self._one_hot = [] if "label" in self._at or self._regions else class_columns(table, named)
        self._findings = None
        if not self._regions and (
            listed := finding_columns.positions(context, table, self._one_hot)
        ):
            self._findings = finding_columns.FindingColumns(context, table, listed)
            self._one_hot = listed
        self._check_header(named)
        if "label" not in named and not (self._findings or self._has_known_classes()):
            self._refuse_other_labels(named)
        if named.get("label") != "":  # Tasks with no annotation can still be predicted on.
            table = _annotated(context, table)
            self._table = table
        self._boxes = BoxColumns(table, named)
        taken = {*self._at.values(), *self._one_hot, *self._regions, *self._boxes.positions}
        self._masks = MaskColumns(context, self._table, self._finder, taken)
        taken.update(self._masks.positions)
        self._views = self._view_columns(named)
        taken.update(self._views)
        labels = table.column(self._at["label"]) if "label" in self._at else []
        self._has_signs = any(map(_POSITIVE.fullmatch, labels))  # Beside +, a dash is a label.
        self._metadata = [at for at, name in enumerate(table.header) if name and at not in taken]
        self._note_unused_columns(named)

    def annotations(self) -> list[Annotation]:
        plain = [self._annotation(number, cells) for number, cells in self._table.rows]
        masked = zip(plain, self._masks.read(plain), self._table.rows, strict=True)
        rows = [(replace(row, masks=masks), cells) for row, masks, (_, cells) in masked]
        if self._regions:
            markups = [self._markup(row, cells) for row, cells in rows]
            markup.note_unread_shapes(self._context, markups)
            return labelling.annotations(self._context, markups)
        return [
            replace(image, label=label or None, lists_findings=bool(self._findings))
            for row, cells in rows
            for view in self._with_views(row, cells)
            for image in series.in_folder(self._context, view)
            for label in self._labels(row, cells) or ("",)
        ]

    def describe(self) -> str:
        names = {role: self._header[at] for role, at in self._at.items()}
        names["image"] = "+".join(self._table.names(self._views))
        if self._one_hot:
            names["label"] = "one-hot " * (not self._findings) + "+".join(
                self._table.names(self._one_hot)
            )
        if self._masks.positions:
            names["mask"] = "+".join(self._table.names(self._masks.positions))
        if self._exam is not None:
            names["exam"] = self._header[self._exam]
        shown = ("image", "label", "exam", "group", "mask", "annotator")
        return ", ".join(f"{role}={names[role]}" for role in shown if role in names)

    def _view_columns(self, named: Mapping[str, str]) -> list[int]:
        first = self._at["image"]
        found = column_search.view_columns(self._context, self._table, first)
        views = [at for at in found if at == first or at not in self._masks.positions]
        if len(views) == 1:
            return views
        names = self._table.names(views)
        if self._boxes.has_boxes or self._masks.positions or self._regions:
            if "image" not in named:
                return [first]
            raise InputError(
                f"{self._table.name} has boxes or masks, and each of {some(names)} names images. "
                "Give each image its own row, and its exam's name in a column called exam."
            )
        label = self._header[self._at["label"]] if "label" in self._at else ""
        side = headers.side(label)
        own = [name for name in names if side and headers.side(name) == side]
        if 0 < len(own) < len(names):
            raise InputError(
                f"{self._table.name}: {label} is the label of one side, and {some(names)} show "
                "both. Give each image its own row and label or, to learn from that side only, add "
                + flag("data.columns.image", "+".join(own))
            )
        message = (
            f"The files in the columns {some(names)} are read as one exam for each row. To read "
            f"only one column, add {flag('data.columns.image', self._header[first])}"
        )
        self._context.inform("views", message, about=self._table.file)
        return views

    def _with_views(self, row: Annotation, cells: list[str]) -> list[Annotation]:
        """One for each file that the row names."""
        if len(self._views) == 1:
            return [row]
        exam = row.exam or self._context.folder.name(row.image)
        return [
            replace(row, image=self._finder.find(cells[at], row.source), exam=exam, view=view)
            for view, at in enumerate(self._views)
            if not headers.is_blank(cells[at])
        ]

    def _image(self, written: str, source: str) -> tuple[Path, int | None]:
        """The file, and the slice or frame if the cell names one."""
        image = self._finder.find(written, source)
        numbered = _SLICE.fullmatch(written)
        if numbered and not image.exists():
            stack = self._finder.find(numbered[1], source)
            if kinds.is_stack(stack) or decode.is_dicom(stack) or decode.is_clip(stack):
                return stack, int(numbered[2])
        return image, None

    def _check_header(self, named: Mapping[str, str]) -> None:
        filled = headers.roles(self._header, named)
        exempt = ("sheet", "mask", "label") if self._one_hot else ("sheet", "mask")
        for role, name in named.items():
            if name and role not in (*filled, *exempt):
                raise self._table.no_column(name)
        keys = list(map(headers.key, self._header))
        for at in filled.values():
            if keys.count(keys[at]) > 1:
                raise InputError(f"{self._table.name} has two columns named {self._header[at]}.")

    def _has_known_classes(self) -> bool:
        """Whether the labels are those of the model that the data is read for."""
        labels = self._table.names(self._one_hot)
        if "label" in self._at:
            labels = self._table.column(self._at["label"])
        filled = (_identifier(name) or "" for name in set(labels) if not headers.is_blank(name))
        known = set(map(class_names.key, self._context.known_labels))
        return bool(self._context.classes) and known.issuperset(map(class_names.key, filled))

    def _refuse_other_labels(self, named: Mapping[str, str]) -> None:
        table = self._table
        label = self._at.get("label")
        classes = table.names(self._one_hot)
        findings = table.names(other_findings(table, named, self._one_hot)) if classes else []
        if findings:
            raise InputError(
                f"{table.name}: {some(findings)} may be a finding beside {some(classes)}. To learn "
                "all as findings, of which an image may have several, add "
                f"{flag('data.columns.label', '+'.join(classes + findings))} and to learn only "
                f"the others, {flag('data.columns.label', '+'.join(classes))}"
            )
        if label is None or headers.key(self._header[label]) == "label":  # That leaves no doubt.
            return
        others = (at for at in column_search.label_columns(table, named) if at not in self._regions)
        if rivals := [at for at in others if not column_search.is_recoding(table, label, at)]:
            raise column_search.which_column(table, [label, *rivals])

    def _annotation(self, number: int, cells: list[str]) -> Annotation:
        source = f"{self._table.name}, row {number}"
        for at in (
            *self._at.values(),
            *self._views,
            *self._boxes.positions,
            *self._masks.positions,
        ):
            _refuse_failed_formula(cells[at], f"{source}: {self._header[at]}")
        row = {role: cells[at] for role, at in self._at.items() if not headers.is_blank(cells[at])}
        if self._has_signs and cells[self._at["label"]] in _DASHES:
            row["label"] = "-"
        files = [cells[at] for at in self._views if not headers.is_blank(cells[at])]
        if not files:
            raise InputError(f"{source}: the column {self._header[self._at['image']]} is empty.")
        split = tree.split_named(row.get("split", ""))
        if "split" in row and split is None:
            raise InputError(
                f"{source}: the split is {row['split']!r}; it must be train, val or test. "
                f"To ignore this column, add {flag('data.columns.split', '')}"
            )
        lookup.refuse_rounded(row.get("group", ""), source)
        image, frame = self._image(files[0], source)
        return Annotation(
            image=image,
            frame=frame,
            source=source,
            label=_identifier(row.get("label")),
            box=self._boxes.box(cells, source),
            declared_size=self._boxes.size(cells, source),
            exam=self._exam_name(cells, source),
            group=_identifier(row.get("group")),
            split=split,
            annotator=row.get("annotator"),
            metadata={
                self._header[at]: "" if cells[at] == workbooks.UNCALCULATED else cells[at]
                for at in self._metadata
            }
            | self._pixel_size(cells, source),
        )

    def _exam_name(self, cells: list[str], source: str) -> str | None:
        if self._exam is None or headers.is_blank(cells[self._exam]):
            return None
        _refuse_failed_formula(cells[self._exam], f"{source}: {self._header[self._exam]}")
        lookup.refuse_rounded(cells[self._exam], source)
        return _identifier(cells[self._exam])

    def _pixel_size(self, cells: list[str], source: str) -> dict[str, str]:
        """Under one name, whatever its column is called."""
        if self._pixel_mm is None:
            return {pixel_size.COLUMN: ""} if pixel_size.COLUMN in self._header else {}
        if text := cell({"": cells[self._pixel_mm]}, ""):
            unit = quantities.pixel_unit_in(self._header[self._pixel_mm])
            text = pixel_size.with_unit(text, unit)
            pixel_size.parsed(text, source)
        return {pixel_size.COLUMN: text}

    def _labels(self, row: Annotation, cells: list[str]) -> tuple[str, ...]:
        if row.label:
            return label_studio.choices_in(row.label, row.source)
        if self._findings:
            return (self._findings.label(cells, row.source),)
        return tuple(self._header[at] for at in self._one_hot if headers.is_on(cells[at]))

    def _markup(self, row: Annotation, cells: list[str]) -> markup.Markup:
        drawn = {self._header[at]: cells[at] for at in self._regions}
        tags = {self._header[self._at["label"]]: self._labels(row, cells)} if row.label else {}
        return label_studio.from_cells(self._table.file, row, drawn, tags)

    def _note_unused_columns(self, named: Mapping[str, str]) -> None:
        context = self._context
        file = self._table.file
        if self._boxes.has_boxes or not self._masks.positions:  # Masks stand in for boxes.
            for message, name in self._boxes.unread(self._metadata):
                context.warn("unread_boxes", message, name, about=file)
        for at in self._metadata:
            name = self._header[at]
            values = set(self._table.column(at)) - {""}
            if values == {workbooks.UNCALCULATED}:
                message = "A column's formulas have no stored value, and are read as empty."
                context.warn("formulas", message, name, about=file)
            elif workbooks.UNCALCULATED in values:
                message = f"Some of a column's formulas have no stored value. {_SAVE_AGAIN}"
                context.refuse("formulas", message, name, about=file)
            if headers.may_be_label(name) and "label" not in named:
                mend = flag("data.columns.label", name)
                message = "Other columns could be the label."
                context.inform("label_source", message, mend, about=file)


def _annotated(context: Context, table: Table) -> Table:
    """Less the tasks in Label Studio's CSV that nobody looked at, and which may hold anything."""
    is_export = "lead_time" in table.header or label_studio.region_columns(table)
    if "annotation_id" not in table.header or not is_export:
        return table
    at = table.header.index("annotation_id")
    rows = [(number, cells) for number, cells in table.rows if not headers.is_blank(cells[at])]
    if not rows:
        raise InputError(f"{table.name} lists no annotated images.")
    if skipped := len(table.rows) - len(rows):
        message = f"Tasks that nobody annotated are left out: {skipped}."
        context.inform("unannotated", message, about=table.file)
    return table._replace(rows=rows)


def _refuse_failed_formula(cell: str, subject: str) -> None:
    if cell == workbooks.UNCALCULATED:
        raise InputError(f"{subject} is a formula with no stored value. {_SAVE_AGAIN}")
    if _FAILED_FORMULA.fullmatch(cell):
        raise InputError(f"{subject} is {cell}, from a formula that failed. Fill in its value.")


def _identifier(text: str | None) -> str | None:
    # pandas writes 7 as 7.0 once the column has a gap.
    return text and re.sub(r"^(\d+|-1)[.,]0+$", r"\1", text)
