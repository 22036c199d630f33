"""Leaves out the images whose label only says that they have none."""

import re

from attnjax.data.files.accounting import Reason
from attnjax.data.files.tree import casefold
from attnjax.data.readers.reading import Context, Found
from attnjax.errors import flag, some

_NO_LABEL = re.compile(r"-1|\?+|unknown|unlabell?ed")
_NEGATIVE_NUMBER = re.compile(r"-\d.*")


def left_out(context: Context, found: Found) -> Found:
    """-1 is a class in a pair such as -1 and 1, on a scale that goes lower, or if it is named."""
    config = context.config
    named = (*config.severity, *config.negative_classes, *config.severe_classes)
    written = {casefold(row.label) for row in found.annotations if row.label}
    known = set(map(casefold, (*named, *context.known_labels)))
    blanks = set(filter(_NO_LABEL.fullmatch, written - known))
    others = written - blanks
    if not blanks or len(others) < 2 or any(map(_NEGATIVE_NUMBER.fullmatch, others)):
        return found
    kept = [row for row in found.annotations if casefold(row.label or "") not in blanks]
    lost = {row.image for row in found.annotations} - {row.image for row in kept}
    context.pass_over(lost, Reason.NO_LABEL)
    mapped = {**config.label_map, **dict.fromkeys(sorted(blanks), "uncertain")}
    message = (
        f"The label {some(sorted(blanks))} is read as no label. Images left out for that: "
        f"{len(lost)}. If it is a class, give it a name: "
        + flag("data.label_map", [f"{grade}={name}" for grade, name in mapped.items()])
    )
    context.warn("unlabelled", message, *sorted(map(context.folder.name, lost)))
    return found._replace(annotations=kept)
