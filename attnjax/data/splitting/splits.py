"""Grouped, stratified splits, for whichever of them the data does not name."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from attnjax.config import DataConfig
from attnjax.config.settings import Splitting
from attnjax.data import findings
from attnjax.data.records import SPLITS, UNUSED, Notice, Record, Split, exams, first_images, units
from attnjax.errors import InputError, flag

Place = TypeVar("Place")


def complete(
    records: Sequence[Record], named: Split, settings: Splitting
) -> tuple[Split, list[Notice]]:
    """Carves the missing splits out of the training images. Those that are named never change."""
    split, notices = _hold_out_fold(records, named, settings)
    pool = [record for record in records if split.get(record.name, "train") == "train"]
    shares = {"test": settings.test_fraction, "val": settings.val_fraction}
    wanted = {name: share for name, share in shares.items() if name not in set(split.values())}
    usual = {"test": DataConfig().test_fraction, "val": DataConfig().val_fraction}
    for name in (name for name in shares if name not in wanted and shares[name] != usual[name]):
        message = (
            f"config.data.{name}_fraction would have no effect, since the {name} split is already "
            "given. Leave it out."
        )
        if not shares[name] and settings.folds <= 1:
            message += (
                " To cross-validate on the test images too, take the split out of the data: for a "
                f"table, add {flag('data.columns.split', '')}"
            )
        notices.append(Notice("inert_flag", "error", message))
    if not settings.test_fraction:  # The folds then do what both splits would.
        message = f"No test split is held out, so all {units(pool)} are cross-validated."
        trained = dict.fromkeys((record.name for record in pool), "train")
        return {**split, **trained}, [*notices, Notice("split_made", "info", message)]
    if not pool or not wanted:
        return split, notices
    dealt = deal(pool, [("train", 1 - sum(wanted.values())), *wanted.items()], settings.split_seed)
    made = " and ".join(name for name in SPLITS if name in wanted)
    source = "From the training images," if split else "The data names no split, so"
    whole = ", keeping each group whole" if any(record.group for record in pool) else ""
    message = f"{source} {made} {units(pool)} were drawn by class{whole}."
    return {**split, **dealt}, [*notices, Notice("split_made", "info", message)]


def thin_boxes(records: Sequence[Record], split: Split, fraction: float) -> tuple[Record, ...]:
    """The records, with boxes and masks on only a fraction of the training exams that had them."""
    marked = [record for record in records if split[record.name] == "train" and record.is_localized]
    ranked = sorted(exams(marked), key=lambda images: images[0].digest)
    bare = {r.name for images in ranked[math.ceil(fraction * len(ranked)) :] for r in images}
    return tuple(record.unmarked() if record.name in bare else record for record in records)


def _hold_out_fold(
    records: Sequence[Record], named: Split, settings: Splitting
) -> tuple[Split, list[Notice]]:
    """Makes one fold, if there are any, the test split. The data's own is kept for the end."""
    folds = settings.folds
    if folds <= 1:
        return named, []
    pool = [record for record in records if named.get(record.name) != "test"]
    groups = len({record.cluster for record in pool})
    if groups < folds:
        raise InputError(f"{folds} folds need as many groups, and the data has {groups}.")
    shares = [("test" if fold == settings.fold else "train", 1 / folds) for fold in range(folds)]
    split = {record.name: UNUSED for record in records} | deal(pool, shares, settings.split_seed)
    message = f"The test images are fold {settings.fold} of {folds}, counted from 0."
    if len(pool) < len(records):
        message += f" The data's own {len(records) - len(pool)} test images are left out."
    return split, [Notice("fold", "info", message)]


def deal(
    pool: Sequence[Record],
    shares: Sequence[tuple[Place, float]],
    seed: int,
    order: Callable[[Record], Any] = lambda record: record.digest,
) -> dict[str, Place]:
    """A place for each record's name. Clusters stay whole, and the shares count exams."""
    clusters = defaultdict(list)
    # Ordered by content, so that neither the names of the files nor their order decide anything.
    for record in sorted(pool, key=order):
        clusters[record.cluster].append(record)
    tallies = [
        Counter(name for record in first_images(members) for name in findings.strata(record.label))
        for members in clusters.values()
    ]
    classes = sorted(set().union(*tallies))
    counts = np.array([[tally[name] for name in classes] for tally in tallies])
    places = _assign(counts, np.array([share for _, share in shares]), seed)
    return {
        record.name: shares[place][0]
        for members, place in zip(clusters.values(), places, strict=True)
        for record in members
    }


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
    # A rare class weighs most in that.
    rest = order[places[order] < 0]
    for cluster in rest[np.argsort(-counts[rest].sum(axis=1), kind="stable")]:
        added = counts[cluster] / totals
        fullness = (filled / totals + added / 2) / shares[:, None]
        put(cluster, int((fullness @ added).argmin()))
    return places
