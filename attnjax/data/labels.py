"""From an image's annotations to its one class: folding, severity and the vote."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from attnjax.config.settings import Source
from attnjax.data.files import fold
from attnjax.data.records import Annotation, Finding
from attnjax.errors import InputError, flag, some, suggestion

_NEGATIVE = ("normal", "healthy", "negative")
_NEGATION = re.compile(r"non[ _-](.+)")
_DOUBTFUL = re.compile(r"(non|no|not|without)[ _-].+|(normal|healthy|negative)[ _-].+|controls?")
# Words that part one kind of a disease from another: non-Hodgkin is a lymphoma too.
_SUBTYPE = re.compile(
    r".*[ _-].*|hodgkin.*|invasive|erosive|proliferative|seminoma|mass|melanocytic|.*(iz|is)ing"
)


def negative_classes(classes: Sequence[str], source: Source) -> tuple[str, ...]:
    """The classes that mean "no finding"."""
    named = source.negative_classes
    if source.guess_negative:
        negative = _guess(classes)
        return negative if len(negative) < len(classes) else ()
    known = {fold(name): name for name in classes}
    for name in named:
        if fold(name) not in known:
            raise InputError(
                f"config.data.negative_classes names {name}, which is no class. "
                f"{suggestion(name, classes)}"
            )
    if len(set(map(fold, named))) == len(classes):
        raise InputError("config.data.negative_classes names every class. Leave one as a finding.")
    return tuple(name for name in classes if fold(name) in map(fold, named))


def guess_findings(classes: Sequence[str], source: Source) -> list[Finding]:
    """Says which classes were taken for "no finding" by their names, and which were not."""
    if not source.guess_negative or len(classes) < 2:
        return []
    findings, negative = [], negative_classes(classes, source)
    if negative:
        message = (
            f'Going by the name, "no finding" is guessed to be {some(negative)}. '
            "If that is wrong, set config.data.negative_classes."
        )
        findings.append(Finding("negative_guess", "info", message))
    if doubtful := [n for n in classes if n not in negative and _DOUBTFUL.fullmatch(fold(n))]:
        message = (
            f'The class {doubtful[0]} counts as a finding. If it means "no finding", add '
            + flag("data.negative_classes", [*negative, doubtful[0]])
        )
        findings.append(Finding("negative_doubt", "warning", message))
    return findings


def _guess(classes: Collection[str]) -> tuple[str, ...]:
    """Plain words for "no finding", or non-X where X is the only other class."""
    names = set(map(fold, classes))

    def is_negative(name: str) -> bool:
        if negation := _NEGATION.fullmatch(name):
            denied = negation[1]
            is_finding = denied not in _NEGATIVE and not _SUBTYPE.fullmatch(denied)
            return is_finding and names == {name, denied}
        return name in _NEGATIVE

    return tuple(name for name in classes if is_negative(fold(name)))


class Labeller:
    """Labels that differ only in case or spacing are one, under the commonest spelling."""

    def __init__(
        self, annotations: Iterable[Annotation], config: Source, classes: Sequence[str] = ()
    ) -> None:
        self._config = config
        self._map = {fold(grade): fold(name) for grade, name in config.label_map.items()}
        written = Counter(" ".join(a.label.split()) for a in annotations if a.label)
        grades = set(map(fold, written))
        self.unused_grades = [grade for grade in config.label_map if fold(grade) not in grades]
        spellings = [
            *filter(None, [config.unboxed_class]),
            *sorted(written, key=lambda name: (written[name], name)),
            *config.label_map.values(),
            *classes,
        ]
        self._spelling = {fold(name): name for name in spellings}
        # A class without a rank of its own takes that of its most severe grade.
        ranks = {fold(name): rank for rank, name in enumerate(config.severity)}
        self._rank = {self._folded(name): rank for name, rank in ranks.items()} | ranks
        guessed = _guess(set(map(self._folded, self._spelling)))
        self._negative = set(
            map(fold, guessed if config.guess_negative else config.negative_classes)
        )

    def label(self, annotations: Sequence[Annotation]) -> str:
        votes = Counter(map(self._verdict, by_annotator(annotations)))
        tied = {name for name, count in votes.items() if count == max(votes.values())}
        if not tied <= set(self._rank):  # Any finding is more severe than none.
            tied = tied - self._negative or tied
        return self._spelling[self._most_severe(tied, annotations[0])]

    def _verdict(self, annotations: list[Annotation]) -> str:
        grades = {fold(annotation.label) for annotation in annotations if annotation.label}
        first = annotations[0]
        if not grades:
            if any(annotation.box for annotation in annotations):
                raise InputError(f"{first.source}: {first.image.name} has a box but no label.")
            if not self._config.unboxed_class:
                raise InputError(
                    f"{first.source}: {first.image.name} has no label and no box. Label it, or "
                    "name the class of such images: --config.data.unboxed_class=normal"
                )
            grades = {fold(self._config.unboxed_class)}
        if not grades <= set(self._rank):
            grades = set(map(self._folded, grades))
            return self._most_severe(grades, first)
        return self._folded(self._most_severe(grades, first))

    def _most_severe(self, names: set[str], where: Annotation) -> str:
        if len(names) > 1 and not names <= set(self._rank):
            listed = sorted(self._spelling[name] for name in names)
            raise InputError(
                f"{where.source}: {where.image.name} has the labels {', '.join(listed)}, and takes "
                "the most severe. If that is no mistake, list all labels from least to most "
                f"severe, for example {flag('data.severity', listed)}"
            )
        return max(names, key=lambda name: self._rank.get(name, 0))

    def _folded(self, grade: str) -> str:
        return self._map.get(grade, grade)


def by_annotator(annotations: Iterable[Annotation]) -> list[list[Annotation]]:
    grouped = defaultdict(list)
    for annotation in annotations:
        grouped[fold(annotation.annotator or "")].append(annotation)
    return list(grouped.values())
