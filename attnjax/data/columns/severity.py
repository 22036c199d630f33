"""Which classes must not be missed."""

import re
from collections.abc import Sequence

from attnjax.config.settings import Source
from attnjax.data.columns import class_names, labels
from attnjax.data.records import Finding
from attnjax.errors import InputError, flag, some

_CANCER = re.compile(
    r"malign|cancer|carcinoma|melanoma|sarcoma|lymphoma|leuka?emia|blastoma|glioma|metasta"
    r"|^(mel|bcc|o?scc|akiec|dcis|idc|ilc|hcc)$"
)
_NOT_YET = re.compile(
    r"benign|^(non|not?|without|pre)(?!.*(cell|hodgkin|melanoma|invasive).*oma)|free$"
)


def ranked(classes: Sequence[str], source: Source) -> tuple[str, ...]:
    """The classes that `data.severity` ranks, from least to most severe."""
    known = {class_names.key(name): name for name in classes}
    folded = {class_names.key(a): class_names.key(b) for a, b in source.label_map.items()}
    keys = (folded.get(key, key) for key in map(class_names.key, reversed(source.severity)))
    return tuple(reversed(dict.fromkeys(known[key] for key in keys if key in known)))


def severe_classes(
    classes: Sequence[str], negative: Sequence[str], source: Source
) -> tuple[str, ...]:
    """Those that the user named, or else those that can be told."""
    if source.guess_severe:
        return guessed(classes, negative, ranked(classes, source))
    named = labels.named_classes("data.severe_classes", source.severe_classes, classes)
    if both := [name for name in named if name in negative]:
        raise InputError(f'config.data.severe_classes names {both[0]}, which means "no finding".')
    if len(named) == len(classes):
        raise InputError("config.data.severe_classes names every class. Leave a milder one out.")
    return named


def guessed(
    classes: Sequence[str], negative: Sequence[str], order: Sequence[str] = ()
) -> tuple[str, ...]:
    """The well-known names of cancers and the most severe in `order`, or else the only finding."""
    findings = [name for name in classes if name not in negative]
    severe = [name for name in findings if _is_cancer(class_names.key(name)) or name in order[-1:]]
    severe = severe or (findings if len(findings) == 1 else [])
    return tuple(severe) if len(severe) < len(classes) else ()


def findings(classes: Sequence[str], source: Source) -> list[Finding]:
    if not source.guess_severe or len(classes) < 2:
        return []
    negative = labels.negative_classes(classes, source)
    if severe := severe_classes(classes, negative, source):
        message = (
            f"What must not be missed is taken to be {some(severe, 20)}. If that is wrong, set "
            "config.data.severe_classes."
        )
        return [Finding("severe_classes", "info", message)]
    example = flag("data.severe_classes", [name for name in classes if name not in negative][-1:])
    message = (
        "It cannot be told which classes must not be missed, so the results lead with each class's "
        f"sensitivity, and nothing is ruled out. Name them, for example with {example}"
    )
    return [Finding("severe_classes", "info", message)]


def _is_cancer(key: str) -> bool:
    return bool(_CANCER.search(key)) and not _NOT_YET.search(key)
