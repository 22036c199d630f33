"""Grouped, stratified splits, for whichever of them the data does not name."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from attnjax.config import DataConfig
from attnjax.data.records import SPLITS, Finding, Record


def complete_splits(records: Sequence[Record], config: DataConfig) -> list[Finding]:
    """Carves the missing splits out of the training images. Those that are named never change."""
    named = {record.split for record in records}
    pool = [record for record in records if record.split in (None, "train")]
    wanted = {"test": config.test_fraction, "val": config.val_fraction}
    wanted = {split: share for split, share in wanted.items() if split not in named}
    if not pool or not wanted:
        return []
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
    shares = {"train": 1 - sum(wanted.values()), **wanted}
    places = _assign(counts, np.array(list(shares.values())), config.split_seed)
    for members, place in zip(clusters.values(), places, strict=True):
        for record in members:
            record.split = list(shares)[place]
    made = " and ".join(split for split in SPLITS if split in wanted)
    source = "The data names no split, so" if None in named else "From the training images,"
    message = (
        f"{source} {made} images were drawn by class, keeping groups and near-duplicates whole."
    )
    return [Finding("split_made", "info", message)]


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
