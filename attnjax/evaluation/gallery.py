"""The cases that a report shows."""

from typing import Any

import numpy as np

from attnjax.decisions import rule
from attnjax.evaluation import outlines
from attnjax.evaluation.results import Case, OutlineCase
from attnjax.evaluation.scores import Scores
from attnjax.model import lesions
from attnjax.model.explain import zoom_views
from attnjax.model.scorer import Scorer

_CASES_OF_EACH_KIND = 4


def gallery(scores: Scores, scorer: Scorer, most: int = _CASES_OF_EACH_KIND) -> list[Case]:
    """Right cases of each class at random, the most confident errors, and the least sure."""
    labels = scores.labels
    truth = scores.truth
    images = scorer.images
    confidence = scores.confidence
    is_right = scores.is_right
    by_confidence = np.argsort(confidence, kind="stable")
    unsure = by_confidence[: min(most, len(truth) // 3)]
    hits = np.setdiff1d(np.flatnonzero(is_right == 1), unsure)
    turn = [(truth[hits[:index]] == truth[row]).sum() for index, row in enumerate(hits)]
    hits = hits[np.lexsort((~labels.is_finding[truth[hits]], turn))]
    errors = [r for r in by_confidence[::-1] if is_right[r] == 0 and r not in unsure]
    is_missed = scores.cleared & labels.is_severe[truth]
    errors.sort(key=lambda row: not is_missed[row])

    def case(kind: str, row: int) -> Case:
        record = scores.records[row]
        return Case(
            kind=kind,
            record=record,
            predicted=scores.decision(row).predicted(labels),
            confidence=float(confidence[row]),
            decision=rule.cells(labels, scores.decision(row))["decision"],
            picture=images.picture(record),
            mask=images.outline(record),
            attention=scores.attention(row, images.size),
            maps={name: maps[row].astype(np.float32) for name, maps in scores.reading.maps.items()},
            zoom=zoom_views(scorer.model, images.image(record)),
        )

    kinds: dict[str, Any] = {"right": hits, "wrong": errors, "unsure": unsure}
    return [case(kind, row) for kind, rows in kinds.items() for row in rows[:most]]


def outline_gallery(
    scores: Scores, scorer: Scorer, most: int = _CASES_OF_EACH_KIND
) -> list[OutlineCase]:
    """The best, the median and the worst outlines: by the masks, or with none by the boxes."""
    if not scores.sizes:
        return []
    has_lesion = scores.decisions.has_lesion
    sizes = outlines.as_decided(scores.sizes, has_lesion)
    dice = sizes["dice"] if np.isfinite(sizes["dice"]).any() else sizes["box_dice"]
    ranked = np.argsort(-dice, kind="stable")[: np.isfinite(dice).sum()]
    count = min(most, len(ranked) // 3)

    def case(kind: str, row: int) -> OutlineCase:
        record = scores.records[row]
        picture = scorer.images.picture(record)
        return OutlineCase(
            kind=kind,
            record=record,
            dice=float(dice[row]),
            picture=picture,
            mask=scorer.images.outline(record),
            predicted=lesions.mask(scores.reading.outline[row], picture.size) & has_lesion[row],
        )

    starts = {"best": 0, "median": (len(ranked) - count) // 2, "worst": len(ranked) - count}
    return [case(kind, row) for kind, at in starts.items() for row in ranked[at : at + count]]
