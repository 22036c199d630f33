"""What leaks between splits, and what a split lacks."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from attnjax.data.audit.duplicates import Likeness
from attnjax.data.files import fold
from attnjax.data.records import SPLITS, Finding, Record, Split
from attnjax.errors import some


def leaks(
    records: Sequence[Record], split: Split, likeness: Likeness, allow_shared_groups: bool
) -> list[Finding]:
    findings = []

    def report(
        kind: str,
        severe: bool,
        message: str,
        sets: list[list[Record]],
        line: Callable[[list[Record]], str],
    ) -> None:
        if sets:
            images = tuple(record.name for members in sets for record in members)
            severity: Literal["error", "warning"] = "error" if severe else "warning"
            findings.append(
                Finding(kind, severity, message.format(len(sets)), images, tuple(map(line, sets)))
            )

    def by_split(members: list[Record]) -> str:
        return some(f"{record.name} ({split[record.name]})" for record in members)

    def by_label(members: list[Record]) -> str:
        return some(f"{record.name} ({record.label})" for record in members)

    groups = [record.group and fold(record.group) for record in records]
    report(
        "shared_groups",
        not allow_shared_groups,
        "Groups (patients or videos) shared between splits: {}. Scores will be too high.",
        _disagreeing(records, groups, split),
        lambda members: (
            f"{members[0].group}: {', '.join(sorted({split[r.name] for r in members}))}"
        ),
    )
    labels = {record.name: record.label for record in records}
    for field, values, line, copies, near_copies in (
        ("split", split, by_split, "duplicates_across_splits", "near_duplicates_across_splits"),
        ("label", labels, by_label, "conflicting_labels", "near_duplicate_labels"),
    ):
        same = _disagreeing(records, likeness.same, values)
        report(copies, True, f"Pictures that appear under more than one {field}: {{}}.", same, line)
        sizes = {members[0].name: len(members) for members in same}
        near = [
            m
            for m in _disagreeing(records, likeness.near, values)
            if sizes.get(m[0].name) != len(m)
        ]
        report(
            near_copies,
            False,
            f"Sets of near-duplicates with more than one {field}: {{}}.",
            near,
            line,
        )
    if alike := [members for members in _sets(records, likeness.near) if len(members) > 1]:
        message = f"{sum(map(len, alike))} images fall into {len(alike)} sets of near-duplicates."
        findings.append(Finding("near_duplicates", "info", message))
    if likeness.too_alike:
        message = "Over a third of the images look alike, so only true copies count as duplicates."
        findings.append(Finding("too_alike", "warning", message))
    return findings


def coverage(records: Sequence[Record], split: Split, classes: Sequence[str]) -> list[Finding]:
    if len(classes) < 2:
        message = f"Every image has the class {classes[0]}; a classifier needs two or more."
        return [Finding("one_class", "error", message)]
    counts = Counter((split[record.name], record.label) for record in records)
    consequences = {"train": "learned", "val": "validated", "test": "tested"}
    return [
        Finding(
            "missing_class",
            "error" if part == "train" else "warning",
            f"The {part} split has no image of {some(missing, 20)}, "
            f"which cannot be {consequences[part]}.",
        )
        for part in SPLITS
        if (missing := [name for name in classes if not counts[part, name]])
    ]


def _sets(records: Sequence[Record], keys: Iterable[object]) -> list[list[Record]]:
    sets = defaultdict(list)
    for record, key in zip(records, keys, strict=True):
        if key is not None:
            sets[key].append(record)
    return list(sets.values())


def _disagreeing(
    records: Sequence[Record], keys: Iterable[object], values: Mapping[str, str]
) -> list[list[Record]]:
    """Each set leads with one record of each value, so that a shortened list shows the clash."""
    found = []
    for members in _sets(records, keys):
        leaders = {values[record.name]: record.name for record in reversed(members)}
        if len(leaders) > 1:
            found.append(sorted(members, key=lambda record: record.name not in leaders.values()))
    return found
