import dataclasses
from pathlib import Path

import numpy as np

from attnjax.data.records import Record
from attnjax.decisions.labels import Labels
from attnjax.review import queue
from attnjax.review.queue import ImagePrediction, Reason

LABELS, BOX = Labels(("ill", "normal"), ("normal",)), ((0, 0, 1, 1),)


def case(number, label, ill, boxes=BOX, points=None, cluster=None):
    name, cluster = f"{number:03}", number if cluster is None else cluster
    known = {"digest": name, "identity": name, "width": 9, "height": 9, "cluster": cluster}
    record = Record(path=Path(name), name=name, label=label, boxes=boxes, **known)
    prediction = ImagePrediction(
        {"ill": ill, "normal": 1 - ill}, LABELS.classes[int(ill < 0.5)], points
    )
    return record, queue.reasons(record, prediction, LABELS)


def test_the_reasons_take_turns_with_the_most_urgent_first():
    records, found = zip(
        case(0, "normal", 0.01, ()),
        case(1, "ill", 0.9, ()),
        case(2, "ill", 0.55),
        case(3, "ill", 0.9, points=False),
        case(4, "ill", 0.2),
        case(5, "normal", 0.99, ()),
        strict=True,
    )
    turns = [Reason.WRONG_LABEL, Reason.MISSED_BOX, Reason.CLOSE_CALL, Reason.NO_BOX]
    order = queue.order(records, found)
    assert order == [5, 3, 2, 1, 4, 0]
    assert [list(found[row]) for row in order] == [[r] for r in (*turns, turns[0])] + [[]]


def test_one_video_does_not_fill_the_queue():
    frames = [case(number, "ill", 0.01, cluster=0) for number in range(9)]
    assert queue.order(*zip(*frames, case(9, "ill", 0.2), strict=True))[:2] == [0, 9]


def test_every_image_comes_once_whatever_the_order_of_the_records():
    random = np.random.default_rng(0)
    cases = [
        case(
            n, str(random.choice(LABELS.classes)), random.random(), BOX[: n % 2], n % 3 > 0, n // 4
        )
        for n in range(60)
    ]
    names = []
    for listed in (cases, [cases[n] for n in random.permutation(60)]):
        names.append([listed[row][0].name for row in queue.order(*zip(*listed, strict=True))])
    assert names[0] == names[1] and sorted(names[0]) == [record.name for record, _ in cases]


def test_of_several_findings_only_a_disputed_one_makes_a_label_suspect():
    labels = Labels(("Mass", "No Finding", "Rare"), ("No Finding",), kind="findings")
    prediction = ImagePrediction({"Mass": 0.9, "No Finding": 0.1, "Rare": 0.1}, "Mass|Rare")
    record, _ = case(0, "ill", 1)
    expected = {"Mass|Rare": False, "Mass": False, "Rare|Mass?": False, "Rare": True}
    for label, is_suspect in expected.items():
        found = queue.reasons(dataclasses.replace(record, label=label), prediction, labels)
        assert (Reason.WRONG_LABEL in found) == is_suspect, label
