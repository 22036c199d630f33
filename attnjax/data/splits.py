"""Grouped, stratified splits, for whichever of them the data does not name."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from attnjax.config import DataConfig
from attnjax.data.records import SPLITS, Finding, Record
from attnjax.errors import InputError


def complete_splits(records: Sequence[Record], config: DataConfig) -> list[Finding]:
    """Carves the missing splits out of the training images. Those that are named never change."""
    findings = _hold_out_fold(records, config) if config.folds > 1 else []
    named = {record.split for record in records}
    pool = [record for record in records if record.split in (None, "train")]
    wanted = {"test": config.test_fraction, "val": config.val_fraction}
    wanted = {split: share for split, share in wanted.items() if split not in named}
    if not pool or not wanted:
        return findings
    _deal(pool, [("train", 1 - sum(wanted.values())), *wanted.items()], config.split_seed)
    made = " and ".join(split for split in SPLITS if split in wanted)
    source = "The data names no split, so" if None in named else "From the training images,"
    message = (
        f"{source} {made} images were drawn by class, keeping groups and near-duplicates whole."
    )
    return [*findings, Finding("split_made", "info", message)]


def thin_boxes(records: Sequence[Record], config: DataConfig) -> None:
    """Leaves boxes and masks on only `box_fraction` of the training images that have them."""
    marked = [record for record in records if record.split == "train" and record.is_localized]
    marked.sort(key=lambda record: record.digest)
    for record in marked[math.ceil(config.box_fraction * len(marked)) :]:
        record.boxes, record.masks = (), ()


def _hold_out_fold(records: Sequence[Record], config: DataConfig) -> list[Finding]:
    """Makes one fold the test split. The data's own is kept for a final figure."""
    pool = [record for record in records if record.split != "test"]
    if (groups := len({record.cluster for record in pool})) < config.folds:
        raise InputError(f"{config.folds} folds need as many groups, and the data has {groups}.")
    for record in records:
        record.split = "unused"
    names = ["test" if fold == config.fold else "train" for fold in range(config.folds)]
    _deal(pool, [(name, 1 / config.folds) for name in names], config.split_seed)
    message = f"The test images are fold {config.fold} of {config.folds}, counted from 0."
    if len(pool) < len(records):
        message += f" The data's own {len(records) - len(pool)} test images are left out."
    return [Finding("fold", "info", message)]


def _deal(pool: list[Record], shares: list[tuple[str, float]], seed: int) -> None:
    clusters = defaultdict(list)
    # Ordered by content, so that neither the names of the files nor their order decide anything.
    for record in sorted(pool, key=lambda record: record.digest):
        clusters[record.cluster].append(record)
    classes = sorted({record.label for record in pool})
    counts = np.array(
        [
            np.bincount([classes.index(r.label) for r in members], minlength=len(classes))
            for members in clusters.values()
        ]
    )
    places = _assign(counts, np.array([share for _, share in shares]), seed)
    for members, place in zip(clusters.values(), places, strict=True):
        for record in members:
            record.split = shares[place][0]


def _assign(counts: np.ndarray, shares: np.ndarray, seed: int) -> np.ndarray:
    """A split's index for each cluster, from its [cluster, class] counts. Index 0 is training."""
    order = np.random.default_rng(seed).permutation(len(counts))
    places = np.full(len(counts), -1)
    totals = counts.sum(axis=0)
    filled = np.zeros((len(shares), counts.shape[1]))

    def put(cluster: int, place: int) -> None:
        places[cluster] = place
        filled[place] += counts[cluster]

    # First each class gets a cluster in each split, training before the others and rare classes
    # before common ones. Training takes a class's largest; the others one that fits their share.
    for place, share in enumerate(shares):
        for label in np.argsort((counts > 0).sum(axis=0), kind="stable"):
            free = order[(places[order] < 0) & (counts[order, label] > 0)]
            if len(free) and not filled[place, label]:
                sizes = counts[free, label]
                misfit = np.maximum(sizes - share * totals[label], 0) if place else -sizes
                put(free[misfit.argmin()], place)

    # Large clusters go first, to wherever they bring the class shares closest to their targets.
    rest = order[places[order] < 0]
    for cluster in rest[np.argsort(-counts[rest].sum(axis=1), kind="stable")]:
        added = counts[cluster] / totals
        fullness = (filled / totals + added / 2) / shares[:, None]
        put(cluster, int((fullness @ added).argmin()))
    return places
