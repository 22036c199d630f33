"""Outlines from simulated clicks, on a run's test images that have masks.

    python benchmarks/clicks.py runs/ultrasound

The first click is at the lesion's innermost point. Each further one is at the innermost point of
what is still wrong: it adds there if the outline is too small, and takes if it is too large.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import ndimage

from attnjax.data.images import marks
from attnjax.model.clicks import SIDE, Click, propose
from attnjax.model.scorer import Scorer
from attnjax.review.workspace import Workspace

CLICKS = 3


def next_click(found: np.ndarray, truth: np.ndarray) -> Click:
    depths = [
        ndimage.distance_transform_edt(np.pad(wrong, 1))[1:-1, 1:-1]
        for wrong in (truth & ~found, found & ~truth)
    ]
    kind, y, x = np.unravel_index(np.argmax(depths), (2, SIDE, SIDE))
    return Click((x + 0.5) / SIDE, (y + 0.5) / SIDE, adds=kind == 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    space = Workspace(parser.parse_args().run)
    scorer = Scorer(space.served, space.caching)
    records = [record for record in space.records().part("test") if record.is_outlined]
    dice = np.zeros((len(records), CLICKS))
    for row, record in enumerate(records):
        truth, found = marks.outlined(record, (SIDE, SIDE)), np.zeros((SIDE, SIDE), bool)
        clicks = []
        for turn in range(CLICKS):
            clicks.append(next_click(found, truth))
            found = propose(scorer, scorer.images.image(record), clicks)
            dice[row, turn] = 2 * (found & truth).sum() / (found.sum() + truth.sum())
    for turn, scores in enumerate(dice.T, start=1):
        print(f"Clicks: {turn}. Mean Dice on {len(records)} images: {scores.mean():.3f}")


if __name__ == "__main__":
    main()
