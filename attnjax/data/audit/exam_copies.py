"""Finds copies of exams by a few telling images of each. A single image is an exam of one."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from attnjax.data.audit import duplicates
from attnjax.data.audit.duplicates import Likeness
from attnjax.data.records import Record, exams
from attnjax.data.store import ImageStore

_MOST_VIEWS = 4
_QUARTILES = (0.25, 0.5, 0.75)
_BLANK = 2  # A standard deviation, in grey levels.

Signature = tuple[int, ...]  # The sets of alike pictures that an exam's telling images are in.


def telling(pictures: Sequence[np.ndarray]) -> list[int]:
    """Which of an exam's pictures stand for it: all of a few views, or three slices. None is blank.

    Slices count by their contrast, so that the empty ends of a scan have no say.
    """
    contrasts = np.array([picture.std(axis=(0, 1)).max() for picture in pictures])
    contrasts[contrasts < _BLANK] = 0
    if np.count_nonzero(contrasts) <= _MOST_VIEWS:
        return np.flatnonzero(contrasts).tolist() or [0]
    return np.unique(np.searchsorted(contrasts.cumsum() / contrasts.sum(), _QUARTILES)).tolist()


def telling_images(exam: Sequence[Record], store: ImageStore) -> list[Record]:
    if len(exam) == 1:
        return list(exam)
    return [exam[place] for place in telling(list(map(store.sketch, exam)))]


def likeness(records: Sequence[Record], thumbnails: np.ndarray, store: ImageStore) -> Likeness:
    """Each image has its exam's numbers. Strangers may well have one slice that looks alike."""
    rows = {record.name: row for row, record in enumerate(records)}
    found = exams(records)
    chosen = [telling_images(exam, store) for exam in found]
    images = [record for each in chosen for record in each]
    of_images = duplicates.remembered(
        store.disk,
        np.stack(list(map(store.sketch, images))),
        thumbnails[[rows[record.name] for record in images]],
        [record.digest for record in images],
    )
    sizes = list(map(len, chosen))
    copied = zip(_signatures(of_images.same, sizes), map(len, found), strict=True)
    same = _numbered([(*signature, length) for signature, length in copied])
    near = _joined(_signatures(of_images.near, sizes))
    numbers = {exam[0].exam_name: number for number, exam in enumerate(found)}
    owners = [numbers[record.exam_name] for record in records]
    return Likeness(same[owners], near[owners])


def _signatures(sets: np.ndarray, sizes: Sequence[int]) -> list[Signature]:
    return [tuple(sorted(each.tolist())) for each in np.split(sets, np.cumsum(sizes)[:-1])]


def _numbered(signatures: Sequence[Signature]) -> np.ndarray:
    numbers = {signature: number for number, signature in enumerate(sorted(set(signatures)))}
    return np.array([numbers[signature] for signature in signatures])


def _joined(signatures: Sequence[Signature]) -> np.ndarray:
    """Two exams are alike if at least half of the smaller one's telling images are."""
    tallies = list(map(Counter, sorted(set(signatures))))
    holders = defaultdict(list)
    for number, tally in enumerate(tallies):
        for each in tally:
            holders[each].append(number)

    def are_alike(pair: tuple[int, int]) -> bool:
        first, second = (tallies[number] for number in pair)
        return 2 * (first & second).total() >= min(first.total(), second.total())

    pairs = {pair for numbers in holders.values() for pair in combinations(numbers, 2)}
    return duplicates.join(np.arange(len(tallies)), filter(are_alike, pairs))[_numbered(signatures)]
