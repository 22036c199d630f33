"""Which classes must not be missed."""

import itertools
import re
from collections.abc import Sequence

from attnjax.config.settings import Source
from attnjax.data.columns import class_names, diagnoses, labels
from attnjax.data.records import Notice
from attnjax.errors import InputError, flag, some

_FEWEST_GRADES = 3
# A part of a word settles nothing about new data, but is a reason to ask.
_CANCER = re.compile(
    r"malign|cancer|carcinoma|melanoma|sarcoma|lymphoma|leuka?emia|blastoma|glioma|metasta"
    r"|^(mel|bcc|o?scc|akiec|dcis|idc|ilc|hcc)$"
)
_NOT_YET = re.compile(
    r"benign|^(non|not?|without|pre)(?!.*(cell|hodgkin|melanoma|invasive).*oma)|free$"
)


def ranked(classes: Sequence[str], source: Source) -> tuple[str, ...]:
    """The classes that `data.severity` or their own names rank, from least to most severe."""
    if not source.severity and source.ordinal and _are_consecutive(classes):
        return tuple(sorted(classes, key=int))
    if not source.severity:
        return diagnoses.grades_in_order(classes)
    known = {class_names.key(name): name for name in classes}
    mapped = {class_names.key(a): class_names.key(b) for a, b in source.label_map.items()}
    keys = (mapped.get(key, key) for key in map(class_names.key, reversed(source.severity)))
    return tuple(reversed(dict.fromkeys(known[key] for key in keys if key in known)))


def grades(classes: Sequence[str], source: Source) -> tuple[str, ...]:
    """The classes from the mildest up, if they are grades. Otherwise it is empty."""
    order = ranked(classes, source)
    is_whole = len(order) == len(classes) >= _FEWEST_GRADES
    if source.ordinal and not is_whole:
        raise InputError(
            f"config.data.ordinal needs {_FEWEST_GRADES} or more grades in a known order, and the "
            f"classes are {some(classes, 20)}. Put them all in order: "
            + flag("data.severity", "LEAST,...,MOST")
        )
    is_asked = bool(source.severity) if source.guess_ordinal else source.ordinal
    return order if is_whole and is_asked else ()


def grade_notices(classes: Sequence[str], source: Source) -> list[Notice]:
    if order := grades(classes, source):
        message = f"The classes are grades, in the order {', '.join(order)}."
        if source.guess_ordinal:
            message += f" To learn them as classes, add {flag('data.ordinal', 'false')}"
        return [Notice("grades", "info", message)]
    is_ordered = _are_consecutive(classes) or diagnoses.grades_in_order(classes)
    if source.guess_ordinal and is_ordered and len(classes) >= _FEWEST_GRADES:
        message = (
            f"The labels {some(classes, 20)} are read as classes with no order. If they are "
            f"grades, add {flag('data.ordinal', 'true')}"
        )
        return [Notice("maybe_grades", "info", message)]
    return []


def severe_classes(
    classes: Sequence[str], negative: Sequence[str], source: Source
) -> tuple[str, ...]:
    """Those that the user named.

    Otherwise those with a well-known name and the last in the order, or else the only finding.
    """
    if source.guess_severe:
        known, _ = _known_and_doubtful(classes, negative, ranked(classes, source))
        return _unless_all(known, classes)
    named = labels.named_classes("data.severe_classes", source.severe_classes, classes)
    if both := [name for name in named if name in negative]:
        raise InputError(f'config.data.severe_classes names {both[0]}, which means "no finding".')
    if len(named) == len(classes):
        raise InputError("config.data.severe_classes names every class. Leave a milder one out.")
    return named


def guessed(
    classes: Sequence[str], negative: Sequence[str], order: Sequence[str] = ()
) -> tuple[str, ...]:
    """For a stored model or run, where nobody can be asked, and so any doubt counts as severe."""
    known, doubtful = _known_and_doubtful(classes, negative, order)
    findings = _findings(classes, negative)
    likely = [name for name in findings if _sounds_like_cancer(name) or name in order[-1:]]
    possible = [name for name in findings if name in (*likely, *known, *doubtful)]
    choices = (_unless_all(severe, classes) for severe in (possible, likely, known))
    return next(filter(None, choices), ())


def notices(classes: Sequence[str], negative: Sequence[str], source: Source) -> list[Notice]:
    """Says what was guessed."""
    if not source.guess_severe or len(classes) < 2:
        return []
    if severe := severe_classes(classes, negative, source):
        message = (
            f"What must not be missed is taken to be {some(severe, 20)}. If that is wrong, set "
            "config.data.severe_classes."
        )
    else:
        message = (
            "It cannot be told which classes must not be missed, so nothing is ruled out. "
            + _choice(classes, negative)
        )
    order = ranked(classes, source)
    if order and not (source.severity or source.ordinal):
        message += f" From least to most severe, the grades are {', '.join(order)}."
    return [Notice("severe_classes", "info", message)]


def questions(classes: Sequence[str], negative: Sequence[str], source: Source) -> list[Notice]:
    """The errors that stop a new run: an order that seems reversed, or a class in doubt."""
    order = ranked(classes, source)
    pairs = (*itertools.combinations(source.severity, 2), *itertools.combinations(order, 2))
    named = set(map(class_names.key, source.severe_classes))
    for lower, higher in pairs:
        is_mild = diagnoses.is_mild(higher) and class_names.key(higher) not in named
        if diagnoses.is_severe(lower) and is_mild:
            message = (
                f"config.data.severity runs from the least to the most severe, and ranks {lower} "
                f"below {higher}. Put {lower} after it. If the order is meant, name {higher} in "
                "config.data.severe_classes."
            )
            return [Notice("severity_order", "error", message)]
    _, doubtful = _known_and_doubtful(classes, negative, order)
    if not (source.guess_severe and doubtful):
        return []
    message = f"It is not known whether {some(doubtful, 20)} must not be missed."
    return [Notice("severe_doubt", "error", f"{message} {_choice(classes, negative)}")]


def _are_consecutive(classes: Sequence[str]) -> bool:
    numbers = sorted(int(name) for name in classes if name.removeprefix("-").isdecimal())
    return bool(numbers) and numbers == list(range(numbers[0], numbers[0] + len(classes)))


def _known_and_doubtful(
    classes: Sequence[str], negative: Sequence[str], order: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The classes that are severe, and the unknown ones that may be so beside a cancer."""
    findings = _findings(classes, negative)
    # A finding's denial, such as non-neoplastic, does not count as a second finding.
    affirmed = [name for name in findings if name not in class_names.negative(classes)]
    if len(findings) == 1 or (len(affirmed) == 1 and not diagnoses.is_severe(affirmed[0])):
        return affirmed or findings, []
    known = [name for name in findings if diagnoses.is_severe(name) or name in order[-1:]]
    unknown = [name for name in findings if name not in known and not diagnoses.is_mild(name)]
    may_be_cancer = (_CANCER.search(class_names.key(name)) for name in (*known, *unknown))
    is_at_stake = any(map(diagnoses.is_severe, known)) or any(may_be_cancer)
    return known, unknown if is_at_stake else []


def _findings(classes: Sequence[str], negative: Sequence[str]) -> list[str]:
    return [name for name in classes if name not in negative]


def _unless_all(severe: Sequence[str], classes: Sequence[str]) -> tuple[str, ...]:
    """With no milder class, there is nothing to clear an image as."""
    return tuple(severe) if len(severe) < len(classes) else ()


def _choice(classes: Sequence[str], negative: Sequence[str]) -> str:
    return (
        f"Name every severe class in {flag('data.severe_classes', 'CLASS,CLASS')} and choose "
        f"from: {', '.join(_findings(classes, negative))}."
    )


def _sounds_like_cancer(name: str) -> bool:
    key = class_names.key(name)
    return bool(_CANCER.search(key)) and not _NOT_YET.search(key)
