"""The cases that a report shows."""

import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.evaluation import outlines
from attnjax.evaluation.results import Case, OutlineCase
from attnjax.evaluation.scores import Assessment
from attnjax.model import lesions
from attnjax.model.explain import zoom_views
from attnjax.model.predictor import Predictor

_CASES_OF_EACH_KIND = 4


def gallery(result: Assessment, model: Predictor, store: ImageStore) -> list[Case]:
    """Right cases of each class at random, the most confident errors, and the least sure."""
    confidence, right = (
        result.probabilities.max(axis=1),
        result.probabilities.argmax(axis=1) == result.labels,
    )
    by_confidence = np.argsort(confidence, kind="stable")
    unsure = by_confidence[: min(_CASES_OF_EACH_KIND, len(right) // 3)]
    rest = np.setdiff1d(np.arange(len(right)), unsure)
    hits = rest[right[rest]]
    turn = [
        (result.labels[hits[:index]] == result.labels[row]).sum() for index, row in enumerate(hits)
    ]
    hits = hits[np.lexsort((~model.task.is_finding[result.labels[hits]], turn))]
    errors = [row for row in by_confidence[::-1] if not right[row] and row not in unsure]
    made = result.decided(model.task)
    is_missed = made.cleared(model.task) & model.task.is_severe[result.labels]
    errors.sort(key=lambda row: not is_missed[row])
    kinds = {"right": hits, "wrong": errors, "unsure": unsure}
    chosen = [(kind, row) for kind, rows in kinds.items() for row in rows[:_CASES_OF_EACH_KIND]]
    return [
        Case(
            kind=kind,
            record=(record := result.records[row]),
            predicted=model.task.classes[result.probabilities[row].argmax()],
            confidence=float(confidence[row]),
            decision=result.cells(model.task, row)["decision"],
            picture=store.picture(record),
            mask=store.outline(record),
            attention=result.attention(row, store.size),
            maps={name: maps[row].astype(np.float32) for name, maps in result.maps.items()},
            zoom=zoom_views(model, store.image(record)),
        )
        for kind, row in chosen
    ]


def outline_gallery(result: Assessment, model: Predictor, store: ImageStore) -> list[OutlineCase]:
    """The best, the median and the worst outlines: by the masks, or with none by the boxes."""
    if not result.sizes:
        return []
    has_lesion = result.decided(model.task).has_lesion
    sizes = outlines.as_decided(result.sizes, has_lesion)
    dice = sizes["dice"] if np.isfinite(sizes["dice"]).any() else sizes["box_dice"]
    ranked = np.argsort(-dice, kind="stable")[: np.isfinite(dice).sum()]
    count = min(_CASES_OF_EACH_KIND, len(ranked) // 3)
    starts = {"best": 0, "median": (len(ranked) - count) // 2, "worst": len(ranked) - count}
    return [
        OutlineCase(
            kind=kind,
            record=(record := result.records[row]),
            dice=float(dice[row]),
            picture=(picture := store.picture(record)),
            mask=store.outline(record),
            predicted=lesions.mask(result.outlines["logits"][row], picture.size) & has_lesion[row],
        )
        for kind, start in starts.items()
        for row in ranked[start : start + count]
    ]
