"""From an image's annotations to its label: spelling, the label map, severity and the vote."""

import dataclasses
import difflib
import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from attnjax.config.settings import Source
from attnjax.data import findings
from attnjax.data.columns import class_names, diagnoses
from attnjax.data.files.tree import casefold
from attnjax.data.records import Annotation, Notice, Record
from attnjax.errors import InputError, flag, some, suggestion

_RESERVED = "review"  # The decision to leave an image to a person.
_MOST_IN_A_FLAG = 12
_PLAIN_SEPARATORS = ("|", ";", "\n")


def marked_classes(records: Sequence[Record]) -> set[str]:
    """Those whose images carry masks or boxes. A stray mark on a normal image does not count."""
    sizes = Counter(record.label for record in records)
    marks = Counter(record.label for record in records if record.is_localized)
    shares = {name: count / sizes[name] for name, count in marks.items()}
    return {
        name
        for name, share in shares.items()
        if 2 * share >= max(shares.values()) or not class_names.is_plainly_negative(name)
    }


def negative_classes(
    classes: Sequence[str], source: Source, marked: Collection[str] = ()
) -> tuple[str, ...]:
    """The classes that mean "no finding". None that is `marked` is guessed to."""
    if source.guess_negative:
        negative = tuple(name for name in class_names.negative(classes) if name not in marked)
        return negative if len(negative) < len(classes) else ()
    named = named_classes("data.negative_classes", source.negative_classes, classes)
    if len(named) == len(classes):
        raise InputError("config.data.negative_classes names every class. Leave one as a finding.")
    return named


def named_classes(field: str, names: Iterable[str], classes: Sequence[str]) -> tuple[str, ...]:
    """The classes that a field names, in any spelling."""
    known = {spelled(name): name for spelled in (class_names.key, casefold) for name in classes}
    named = set()
    for name in names:
        if not (found := known.get(casefold(name)) or known.get(class_names.key(name))):
            raise InputError(
                f"config.{field} names {name}, which is no class. {suggestion(name, classes)}"
            )
        named.add(found)
    return tuple(name for name in classes if name in named)


def guess_notices(
    classes: Sequence[str], source: Source, marked: Collection[str] = ()
) -> list[Notice]:
    """Says which classes were taken for "no finding" by their names, and asks where in doubt."""
    if not source.guess_negative or len(classes) < 2:
        return []
    notices = []
    negative = negative_classes(classes, source, marked)
    if overruled := [name for name in class_names.negative(classes) if name in marked]:
        message = (
            f"Images of {some(overruled)} carry masks or boxes, so it is taken for a finding. If "
            f'it means "no finding", add {flag("data.negative_classes", [*negative, *overruled])}'
        )
        notices.append(Notice("negative_marked", "info", message))
    if negative:
        message = (
            f'Going by the name, "no finding" is guessed to be {some(negative)}. '
            "If that is wrong, set config.data.negative_classes."
        )
        notices.append(Notice("negative_guess", "info", message))
    unsettled = (name for name in classes if name not in negative and name not in marked)
    doubtful = [name for name in unsettled if class_names.may_be_negative(name, classes)]
    if doubtful:
        readings = {f"If {name} does": [*negative, name] for name in doubtful}
        if 1 < len(doubtful) < len(classes) - len(negative):
            readings = {"If all do": [*negative, *doubtful]} | readings
        lines = [
            f"{reading}: {flag('data.negative_classes', names)}"
            for reading, names in ({"If not": list(negative)} | readings).items()
            if len(names) < len(classes)
        ]
        message = f'{some(doubtful)} may or may not mean "no finding". Say which.'
        notices.append(Notice("negative_doubt", "error", message, details=tuple(lines)))
    return notices


class Labeller:
    """Spellings of one label are one class, under the model's spelling or else the commonest."""

    def __init__(
        self, annotations: Sequence[Annotation], config: Source, classes: Sequence[str] = ()
    ) -> None:
        self._config = config
        self._classes = classes
        self._apart = _told_apart(config, classes)
        key = self._key
        label_map = config.label_map
        self._map = {key(grade): key(name) for grade, name in label_map.items()}
        cells = Counter(a.label.strip() for a in annotations if a.label)
        named = [*classes, *label_map, *label_map.values(), *config.severity]
        self._several = class_names.several_findings(cells, [*named, *config.negative_classes])
        # Beside a plain separator, a slash or a space belongs to a finding's name.
        plain = {c: v for c, v in self._several.items() if v[0] in _PLAIN_SEPARATORS or c[0] == "["}
        from_columns = any(row.lists_findings for row in annotations)
        self.is_multilabel = self._lists_findings(plain.values(), from_columns)
        if self.is_multilabel and (plain or from_columns):
            self._several = plain
        self._written = Counter[str]()
        for cell, count in cells.items():
            self._written.update(dict.fromkeys(self._parts(cell), count))
        spellings = [
            *filter(None, [config.unboxed_class]),
            *sorted(self._written, key=lambda name: (self._written[name], name)),
            *label_map.values(),
            *classes,
        ]
        self._spelling = {key(name): name for name in spellings}
        # A class without a rank of its own takes that of its most severe grade.
        ranks = {key(name): rank for rank, name in enumerate(config.severity)}
        self._rank = {self._mapped(name): rank for name, rank in ranks.items()} | ranks
        self._names = sorted({self._spelling[self._mapped(name)] for name in self._spelling})
        guessed = class_names.negative(self._names)
        negative = guessed if config.guess_negative else config.negative_classes
        self._negative = set(map(key, negative))

    @functools.cached_property
    def no_finding(self) -> str:
        """The label of an image that has none of several findings."""
        named = self._config.negative_classes
        if len(named) > 1:
            raise InputError(
                "With several findings, config.data.negative_classes names one class. Map the "
                f"others to it: {_map_flag(dict.fromkeys(named[1:], named[0]))}"
            )
        names = [*self._classes, *named, *self._names]
        return next((name for name in names if self._is_none(name)), findings.NO_FINDING)

    def findings_of(self, row: Annotation) -> tuple[set[str], set[str]]:
        """Those that one row says are there, and those that it leaves open."""
        present: set[str] = set()
        unknown: set[str] = set()
        label = row.label or ""
        for part, written in zip(self._parts(label), self._as_written(label), strict=True):
            name = self._spelling[self._mapped(self._key(part))]
            if not self._is_none(name):
                (present if part == written else unknown).add(self._unless_reserved(name, row))
        return present, unknown

    def label(self, annotations: Sequence[Annotation]) -> str:
        if self.is_multilabel:
            return self._findings_label(annotations)
        votes = Counter(map(self._verdict, by_annotator(annotations)))
        tied = {name for name, count in votes.items() if count == max(votes.values())}
        if not tied <= set(self._rank):  # Any finding is more severe than none.
            tied = tied - self._negative or tied
        name = self._spelling[self._most_severe(tied, annotations)]
        return self._unless_reserved(name, annotations[0])

    def _findings_label(self, annotations: Sequence[Annotation]) -> str:
        """A finding is there if at least half of the annotators who judged it say so."""
        yes = Counter[str]()
        abstained = Counter[str]()
        voters = by_annotator(annotations)
        for rows in voters:
            if not any(row.label for row in rows):
                self._verdict(rows)  # Raises unless images with no label have a class.
                rows = [dataclasses.replace(rows[0], label=self._config.unboxed_class)]
            present, unknown = (
                set().union(*each) for each in zip(*map(self.findings_of, rows), strict=True)
            )
            yes.update(present)
            abstained.update(unknown - present)
        found = [name for name, count in yes.items() if 2 * count >= len(voters) - abstained[name]]
        open_to_all = [name for name, count in abstained.items() if count == len(voters)]
        return findings.label(found, open_to_all, self.no_finding)

    def _lists_findings(self, lists: Iterable[tuple[str, list[str]]], from_columns: bool) -> bool:
        """Unless it is stated: whether labels plainly list findings, and no order ranks them."""
        if not self._config.guess_multilabel:
            return self._config.multilabel
        named = (
            {self._mapped(self._key(part)) for part in parts if not self._is_none(part)}
            for _, parts in lists
        )
        return not self._config.severity and (from_columns or any(len(each) > 1 for each in named))

    def _is_none(self, name: str) -> bool:
        named = map(self._key, self._config.negative_classes)
        return class_names.is_plainly_negative(name) or self._key(name) in named

    def _unless_reserved(self, name: str, row: Annotation) -> str:
        if casefold(name) == _RESERVED and name not in self._classes:
            renamed = {name: "needs review"} | {
                grade: "needs review" if casefold(to) == _RESERVED else to
                for grade, to in self._config.label_map.items()
            }
            raise InputError(
                f"{row.source}: a class cannot be named {name}, because that is the "
                f"decision to leave an image to a person. Rename it: {_map_flag(renamed)}"
            )
        return name

    def notices(self) -> list[Notice]:
        """What was joined, what was split, and what the label map names in vain."""
        notices = []
        spellings = defaultdict[str, dict[str, str]](dict)
        for name in self._written:
            spellings[self._key(name)][casefold(name)] = name
        if joined := [
            f"{self._spelling[key]}: {', '.join(names.values())}"
            for key, names in spellings.items()
            if names.keys() != {casefold(self._spelling[key])}
        ]:
            message = "Labels that differ only in punctuation or accents are read as one class."
            notices.append(Notice("label_spellings", "info", message, details=tuple(joined)))
        separators = sorted({mark for mark, parts in self._several.values() if parts[1:]})
        if self.is_multilabel:
            message = (
                "An image may have several findings, and each is learned by itself. To give each "
                "image only its most severe, put them in order in config.data.severity."
            )
            notices.append(Notice("several_findings", "info", message))
        elif separators:
            message = (
                f"Labels that list findings are split at {some(map(repr, separators))}, and each "
                "image takes its most severe."
            )
            notices.append(Notice("several_findings", "info", message))
        if unused := [name for name in self._config.label_map if self._key(name) not in spellings]:
            notices.append(self._unused_grades(unused))
        return notices

    def _unused_grades(self, unused: list[str]) -> Notice:
        """A grade may be misspelled if a label is left that no setting names."""
        label_map = self._config.label_map
        message = f"config.data.label_map names {some(unused)}, which no image has."
        named = {*self._map, *self._map.values(), *self._negative}
        left = [name for name in self._written if self._key(name) not in named]
        if self._classes or not left:
            return Notice("unused_grades", "info", message)
        rest = {grade: name for grade, name in label_map.items() if grade not in unused}
        lines = [f"To leave it out: {_map_flag(rest)}"]
        if meant := difflib.get_close_matches(unused[0], left, n=1):
            mended = rest | {meant[0]: label_map[unused[0]]}
            lines.append(f"If it stands for {meant[0]}: {_map_flag(mended)}")
        message += f" It does not name {some(left)}."
        return Notice("unused_grades", "error", message, details=tuple(lines))

    def _verdict(self, annotations: list[Annotation]) -> str:
        grades = {self._key(part) for row in annotations for part in self._parts(row.label or "")}
        first = annotations[0]
        if not grades:
            if any(annotation.box for annotation in annotations):
                raise InputError(f"{first.source}: {first.image.name} has a box but no label.")
            if not self._config.unboxed_class:
                raise InputError(
                    f"{first.source}: {first.image.name} has no label and no box. Label it, or "
                    "name the class of such images: --config.data.unboxed_class=normal"
                )
            grades = {self._key(self._config.unboxed_class)}
        if not grades <= set(self._rank):
            return self._most_severe(set(map(self._mapped, grades)), annotations)
        return self._mapped(self._most_severe(grades, annotations))

    def _most_severe(self, names: set[str], annotations: Sequence[Annotation]) -> str:
        if len(names) > 1 and not names <= set(self._rank):
            raise self._unranked(names, annotations)
        return max(names, key=lambda name: self._rank.get(name, 0))

    def _unranked(self, names: set[str], annotations: Sequence[Annotation]) -> InputError:
        negative = [name for name in self._names if self._key(name) in self._negative]
        if order := diagnoses.in_order(self._names, negative):
            mend = flag("data.severity", order)
        else:
            mend = f"{flag('data.severity', 'LEAST,...,MOST')} with {', '.join(self._names)}"
        where = annotations[0]
        listed = sorted(self._spelling[name] for name in names)
        written = ((row.label or "").strip() for row in annotations)
        cells = [cell for cell in written if cell in self._several]
        split = f" (the separator is {self._several[cells[0]][0]!r})" if cells else ""
        message = (
            f"{where.source}: {where.image.name} has the labels {', '.join(listed)}{split}, and "
            "takes the most severe. If that is no mistake, put all labels in order from least to "
            f"most severe: {mend}"
        )
        if self._config.guess_multilabel:
            message += (
                f"\n  If an image can have several findings: {flag('data.multilabel', 'true')}"
            )
        if cells and len(self._several) <= _MOST_IN_A_FLAG:
            whole = {**self._config.label_map, **{cell: cell for cell in self._several}}
            message += f"\n  If such a label is one class: {_map_flag(whole)}"
        return InputError(message)

    def _parts(self, label: str) -> list[str]:
        parts = self._as_written(label)
        return (
            [part.rstrip(findings.UNKNOWN) or part for part in parts]
            if self.is_multilabel
            else parts
        )

    def _as_written(self, label: str) -> list[str]:
        _, parts = self._several.get(label.strip(), ("", [label]))
        return [" ".join(part.split()) for part in parts if part.strip()]

    def _key(self, name: str) -> str:
        key = class_names.key(name)
        return casefold(name) if key in self._apart else key

    def _mapped(self, grade: str) -> str:
        return self._map.get(grade, grade)


def by_annotator(annotations: Iterable[Annotation]) -> list[list[Annotation]]:
    grouped = defaultdict(list)
    for annotation in annotations:
        grouped[casefold(annotation.annotator or "")].append(annotation)
    return list(grouped.values())


def _told_apart(config: Source, classes: Collection[str]) -> set[str]:
    """The keys of spellings that a model, or the label map, holds to be different classes."""
    apart = set()
    for named in ({name: name for name in classes}, config.label_map):
        meanings = defaultdict(set)
        for name, meaning in named.items():
            meanings[class_names.key(name)].add(casefold(meaning))
        apart |= {key for key, each in meanings.items() if len(each) > 1}
    return apart


def _map_flag(label_map: Mapping[str, str]) -> str:
    return flag("data.label_map", [f"{grade}={name}" for grade, name in label_map.items()])
