"""What leaks between splits, and what a split lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from attnjax.data import findings
from attnjax.data.audit.duplicates import Likeness
from attnjax.data.files.tree import casefold
from attnjax.data.records import SPLITS, UNUSED, Notice, Record, Split, first_images, units
from attnjax.errors import flag, some

ALLOW_SHARED = flag("data.allow_shared_groups", "true")
NO_GROUPS = flag("data.columns.group", "")
COPIES_ACROSS_SPLITS = ("duplicates_across_splits", "near_duplicates_across_splits")


def conflicts(records: Sequence[Record], likeness: Likeness) -> tuple[set[str], list[Notice]]:
    """The names of the pictures that have two labels, which are neither learned nor scored."""
    labels = {record.name: record.label for record in records}
    same, near = _copies_and_near_duplicates(records, likeness, labels)
    notices = _notice(
        "conflicting_labels",
        f"{_copied(records)} that appear under more than one label: {len(same)}. All their copies "
        "are left out, until they have one label.",
        same,
        labels,
    ) + _notice(
        "near_duplicate_labels",
        f"Sets of near-duplicates with more than one label: {len(near)}. Each image keeps its own, "
        "and each set stays in one split.",
        near,
        labels,
    )
    sets = map(first_images, _sets(records, likeness.near))
    if alike := [members for members in sets if len(members) > 1]:
        count = sum(map(len, alike))
        message = f"{count} {units(records)} fall into {len(alike)} sets of near-duplicates."
        notices.append(Notice("near_duplicates", "info", message))
    return {record.name for members in same for record in members}, notices


def without_copies(
    records: Sequence[Record], split: Split, likeness: Likeness
) -> tuple[Split, list[Notice]]:
    """The split in which each set of near-duplicates stays only in the first split that has it."""
    used = {name: part for name, part in split.items() if part != UNUSED}
    same, near = _copies_and_near_duplicates(records, likeness, used)
    cleaned = dict(split)
    for members in (*same, *near):
        first = min((used[record.name] for record in members), key=SPLITS.index)
        cleaned |= {record.name: UNUSED for record in members if used[record.name] != first}
    notices = []
    whats = _copied(records), "Sets of near-duplicates"
    for kind, what, sets in zip(COPIES_ACROSS_SPLITS, whats, (same, near), strict=True):
        message = (
            f"{what} in more than one split: {len(sets)}. Those in validation or test are left "
            "out, so that nothing is scored twice or learned."
        )
        notices += _notice(kind, message, sets, used)
    return cleaned, notices


def shared_groups(records: Sequence[Record], split: Split, allowed: bool) -> list[Notice]:
    used = {name: part for name, part in split.items() if part != UNUSED}
    sets = _disagreeing(records, [r.group and casefold(r.group) for r in records], used)
    if not sets:
        return []
    message = f"Groups (patients or videos) shared between splits: {len(sets)}. " + (
        "That was allowed, and makes the scores too high."
        if allowed
        else f"Put each in one split. If these are not the same patients, add {NO_GROUPS} and, "
        f"to accept scores that are too high, {ALLOW_SHARED}"
    )
    images = tuple(record.name for members in sets for record in members)
    lines = tuple(f"{m[0].group}: {', '.join(sorted({used[r.name] for r in m}))}" for m in sets)
    return [Notice("shared_groups", "warning" if allowed else "error", message, images, lines)]


def ungrouped(records: Sequence[Record]) -> list[Notice]:
    if not (count := sum(not record.group for record in first_images(records))):
        return []
    which = f"{count} {units(records)} have no patient or video, so they"
    if not any(record.group for record in records):
        which = f"No patient or video is known, so the {units(records)}"
    message = (
        f"{which} were split one by one, with only near-duplicates kept together. If a patient "
        f"has several {units(records)}, add a patient_id column or config.data.group_pattern: "
        "otherwise the scores are too high."
    )
    return [Notice("no_groups", "info", message)]


def coverage(
    records: Sequence[Record],
    split: Split,
    classes: Sequence[str],
    optional: Sequence[str] = (),
    *,
    holds_out: bool = True,
) -> list[Notice]:
    """A split may lack the `optional` classes. Unless it `holds_out` any, only training counts."""
    if len(classes) < 2:
        message = f"Every image has the class {classes[0]}; a classifier needs two or more."
        return [Notice("one_class", "error", message)]
    present = {(split[r.name], c) for r in records for c in findings.classes_of(r.label, classes)}
    classes = [name for name in classes if name not in optional]
    if set(split.values()) == {UNUSED}:
        return [Notice("nothing_left", "error", "Every picture has more than one label.")]
    notices = []
    consequences = {"train": "learned", "val": "validated", "test": "tested"}
    is_all_training = {"val", "test"}.isdisjoint(split.values())
    if is_all_training and holds_out:
        message = (
            "There are too few independent groups to hold any out, so the model gets no scores. "
            "Add images of other patients, or score it on other data with attnjax evaluate --data."
        )
        notices.append(Notice("nothing_held_out", "warning", message))
    if is_all_training or not holds_out:
        del consequences["val"], consequences["test"]
    for part, done in consequences.items():
        if missing := some((name for name in classes if (part, name) not in present), 20):
            message = f"The {part} split has no image of {missing}, which cannot be {done}."
            is_fatal = part == "train"
            notices.append(Notice("missing_class", "error" if is_fatal else "warning", message))
    return notices


def unknown_findings(records: Sequence[Record], split: Split, names: Sequence[str]) -> list[Notice]:
    """Counts what is left out of each finding, and refuses one that is never known to be absent."""
    cases = first_images(records)
    counts = Counter(name for record in cases for name in findings.unknown(record.label))
    notices = []
    if counts:
        message = (
            f"Where a finding is unknown, those {units(records)} are left out of its fit and its "
            f"scores: {', '.join(f'{counts[name]} for {name}' for name in names if counts[name])}."
        )
        notices.append(Notice("unknown_findings", "info", message))
    named = [findings.named(record.label) for record in cases if split[record.name] == "train"]
    if always := [name for name in names if all(name in each for each in named)]:
        rest = "+".join(name for name in names if name not in always)
        message = (
            f"No training image is known to lack {some(always, 20)}, so that cannot be learned. "
            f"Write 0 where it is absent, or leave it out: {flag('data.columns.label', rest)}"
        )
        notices.append(Notice("never_absent", "error", message))
    return notices


def _copied(records: Sequence[Record]) -> str:
    return "Exams" if units(records) == "exams" else "Pictures"


def _copies_and_near_duplicates(
    records: Sequence[Record], likeness: Likeness, values: Mapping[str, str]
) -> tuple[list[list[Record]], list[list[Record]]]:
    """The sets that disagree in a value. The second kind leaves out those that are of the first."""
    same = _disagreeing(records, likeness.same, values)
    sizes = {members[0].name: len(members) for members in same}
    near = _disagreeing(records, likeness.near, values)
    return same, [members for members in near if sizes.get(members[0].name) != len(members)]


def _notice(
    kind: str, message: str, sets: list[list[Record]], values: Mapping[str, str]
) -> list[Notice]:
    images = tuple(record.name for members in sets for record in members)
    lines = tuple(
        some(f"{r.exam_name} ({values[r.name]})" for r in first_images(members)) for members in sets
    )
    return [Notice(kind, "warning", message, images, lines)] if sets else []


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
    for everyone in _sets(records, keys):
        members = [record for record in everyone if record.name in values]
        leaders = {values[record.name]: record.name for record in reversed(members)}
        if len(leaders) > 1:
            found.append(sorted(members, key=lambda record: record.name not in leaders.values()))
    return found
