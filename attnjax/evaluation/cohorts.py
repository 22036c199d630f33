"""Counts who is in a part of the data, once, for the methods, the tables and the checklist."""

from collections.abc import Collection, Sequence

import numpy as np

from attnjax.data import synthetic
from attnjax.data.columns import clinical
from attnjax.data.records import Record, exams, units
from attnjax.evaluation.characteristics import by_class, characteristics
from attnjax.evaluation.disclosure import Disclosure
from attnjax.evaluation.results import Cohort
from attnjax.evaluation.scores import patient_rows
from attnjax.model.core import Model


def cohort(
    images: Sequence[Record],
    cases: list[Record],
    model: Model,
    asked: Collection[str],
    disclosure: Disclosure,
) -> Cohort:
    """`cases` has one of the `images` for each exam. `asked` are columns that may be shared."""
    missing = {column.name: _missing(column, cases, disclosure) for column in model.inputs}
    is_grouped = any(record.group for record in cases)
    return Cohort(
        unit=units(images) if len(images) > len(cases) else "images",
        synthetic=all(synthetic.is_drawn(record.path) for record in images),
        cases=len(cases),
        images=len(images),
        patients=len(patient_rows(cases)) if is_grouped else 0,
        groups=len({record.cluster for record in cases}),
        by_class=by_class(cases, model.labels),
        marked=sum(any(record.is_localized for record in exam) for exam in exams(images)),
        missing=missing,
        characteristics=characteristics(cases, model.labels, asked, disclosure),
    )


def _missing(column: clinical.Column, cases: list[Record], disclosure: Disclosure) -> int | None:
    """The cases of which the model could read no value."""
    lacks = np.isnan(clinical.of_records([column], cases)).all(axis=1)
    is_uniform = lacks.all() or not lacks.any()
    return int(lacks.sum()) if is_uniform or disclosure.admit(cases, [lacks, ~lacks]) else None
