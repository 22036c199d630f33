"""Looks in records for what would make results false."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from attnjax.data.duplicates import Likeness
from attnjax.data.files import fold
from attnjax.data.records import SPLITS, Finding, Record
from attnjax.errors import some
from attnjax.field_of_view import circle

_SHORTCUT_AUC = 0.8
_SHORTCUT_IMAGES = 3000


def leaks(
    records: Sequence[Record], likeness: Likeness, allow_shared_groups: bool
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
        return some(f"{record.name} ({record.split})" for record in members)

    def by_label(members: list[Record]) -> str:
        return some(f"{record.name} ({record.label})" for record in members)

    groups = [record.group and fold(record.group) for record in records]
    report(
        "shared_groups",
        not allow_shared_groups,
        "Groups (patients or videos) shared between splits: {}. Scores will be too high.",
        _disagreeing(records, groups, "split"),
        lambda members: f"{members[0].group}: {', '.join(sorted({str(r.split) for r in members}))}",
    )
    for field, line, copies, near_copies in (
        ("split", by_split, "duplicates_across_splits", "near_duplicates_across_splits"),
        ("label", by_label, "conflicting_labels", "near_duplicate_labels"),
    ):
        same = _disagreeing(records, likeness.same, field)
        report(copies, True, f"Pictures that appear under more than one {field}: {{}}.", same, line)
        sizes = {members[0].name: len(members) for members in same}
        near = [
            m for m in _disagreeing(records, likeness.near, field) if sizes.get(m[0].name) != len(m)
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


def coverage(records: Sequence[Record], classes: Sequence[str]) -> list[Finding]:
    if len(classes) < 2:
        message = f"Every image has the class {classes[0]}; a classifier needs two or more."
        return [Finding("one_class", "error", message)]
    counts = Counter((record.split, record.label) for record in records)
    consequences = {"train": "learned", "val": "validated", "test": "tested"}
    return [
        Finding(
            "missing_class",
            "error" if split == "train" else "warning",
            f"The {split} split has no image of {some(missing, 20)}, "
            f"which cannot be {consequences[split]}.",
        )
        for split in SPLITS
        if (missing := [name for name in classes if not counts[split, name]])
    ]


def shortcuts(
    records: Sequence[Record], thumbnails: np.ndarray, near: np.ndarray, field_of_view: str
) -> list[Finding]:
    """How well the label follows from things that are not the lesion.

    Only near-duplicates are held out together: a cue that tells which video a frame is from is one
    that training will seize on, even if it fails on new videos.
    """
    chosen = np.argsort([record.digest for record in records], kind="stable")[:_SHORTCUT_IMAGES]
    records, thumbnails, near = (
        [records[index] for index in chosen],
        thumbnails[chosen],
        near[chosen],
    )
    labels = np.unique([record.label for record in records], return_inverse=True)[1]
    clusters = np.array([record.cluster for record in records])
    if len(records) < 20 or labels.max() == 0 or len(set(near)) < 5:
        return []
    inside = circle(thumbnails.shape[1])
    sizes = np.array([(r.width, r.height, r.width / r.height) for r in records])
    mend = (
        "The circular field of view hides it from the model."
        if field_of_view == "circle"
        else "For round frames, hide it with --config.data.field_of_view=circle."
    )
    cues = {
        "border": (
            np.minimum(thumbnails.max(axis=-1)[:, ~inside], 32),
            "The shape of the black border",
            mend,
        ),
        "colour": (
            thumbnails[:, inside].mean(axis=1),
            "Mean colour",
            "Check that it is the disease, not the camera.",
        ),
        "size": (sizes, "Image size", "Check that the classes come from the same sources."),
    }
    findings = []
    for name, (features, subject, advice) in cues.items():
        auc = _held_out_auc(features, labels, near)
        message = f"{subject} alone predicts the label with AUC {auc:.2f}"
        if auc >= _SHORTCUT_AUC and 5 <= len(set(clusters)) < len(set(near)):
            message += f" ({_held_out_auc(features, labels, clusters):.2f} on unseen groups)"
        message += "."
        if auc >= _SHORTCUT_AUC:
            findings.append(Finding(f"shortcut_{name}", "warning", f"{message} {advice}"))
        else:
            findings.append(Finding(f"{name}_auc", "info", message))
    return findings


def _held_out_auc(features: np.ndarray, labels: np.ndarray, clusters: np.ndarray) -> float:
    from sklearn.ensemble import ExtraTreesClassifier
    from sklearn.metrics import roc_auc_score

    if not np.ptp(features, axis=0).any():
        return 0.5
    scores = np.zeros((len(labels), labels.max() + 1))
    folds = np.unique(clusters, return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(folds.max() + 1)[folds] % 5
    for held in (folds == number for number in range(5)):
        trees = ExtraTreesClassifier(
            30, min_samples_leaf=3, class_weight="balanced", random_state=0
        )
        trees.fit(features[~held], labels[~held])
        scores[np.ix_(held, trees.classes_)] = trees.predict_proba(features[held])
    return float(np.mean([roc_auc_score(labels == k, scores[:, k]) for k in np.unique(labels)]))


def _sets(records: Sequence[Record], keys: Iterable[object]) -> list[list[Record]]:
    sets = defaultdict(list)
    for record, key in zip(records, keys, strict=True):
        if key is not None:
            sets[key].append(record)
    return list(sets.values())


def _disagreeing(
    records: Sequence[Record], keys: Iterable[object], field: str
) -> list[list[Record]]:
    """Each set leads with one record of each value, so that a shortened list shows the clash."""
    found = []
    for members in _sets(records, keys):
        leaders = {getattr(record, field): record.name for record in reversed(members)}
        if len(leaders) > 1:
            found.append(sorted(members, key=lambda record: record.name not in leaders.values()))
    return found
