"""Several findings as one label, such as `Mass|Nodule?`.

A bar parts the findings, and a question mark says that it is unknown whether one is there. Every
finding that a label does not name is absent.
"""

from collections.abc import Collection, Iterable

NO_FINDING = "No Finding"
SEPARATOR = "|"
UNKNOWN = "?"


def label(present: Collection[str], unknown: Collection[str] = (), none: str = NO_FINDING) -> str:
    """The same findings always give the same label. `none` is that of an image with no finding."""
    doubted = (name + UNKNOWN for name in sorted(unknown) if name not in present)
    return SEPARATOR.join([*sorted(present), *doubted]) or none


def present(label: str) -> list[str]:
    return [part for part in label.split(SEPARATOR) if part and not part.endswith(UNKNOWN)]


def unknown(label: str) -> list[str]:
    return [part[:-1] for part in label.split(SEPARATOR) if part.endswith(UNKNOWN)]


def named(label: str) -> set[str]:
    return {*present(label), *unknown(label)}


def classes_of(label: str, classes: Collection[str]) -> list[str]:
    """Those that an image counts under, whether it has one class or several findings."""
    return [label] if label in classes else present(label)


def strata(label: str) -> list[str]:
    """What a split keeps in balance: each finding, or else the one class."""
    return present(label) or [NO_FINDING if SEPARATOR in label else label]


def united(labels: Iterable[str], none: str) -> str:
    """A finding is there if any of the labels has it."""
    labels = [each for each in labels if each != none]
    found = {name for each in labels for name in present(each)}
    return label(found, {name for each in labels for name in unknown(each)}, none)
