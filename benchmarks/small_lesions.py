"""A run's out-of-fold figures for its smallest lesions, against all images with no finding.

attnjax train --config=fast --config.data.path=capsule --workdir=runs/capsule
python benchmarks/small_lesions.py runs/capsule
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from attnjax import runs
from attnjax.data.images import marks
from attnjax.evaluation import stored
from attnjax.model import saved

SMALLEST = 0.3  # The share of the lesions that count as small.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    run = parser.parse_args().run
    labels = saved.read(run).labels
    scores = stored.read(run, runs.read_records(run), labels)
    areas = np.array([marks.shares(r, 56).mean() if r.is_localized else 1 for r in scores.records])
    is_finding = labels.is_finding[scores.truth]
    is_small = is_finding & (areas < np.quantile(areas[is_finding], SMALLEST))
    chosen = is_small | ~is_finding
    score = scores.probabilities[:, labels.is_finding].sum(axis=1)
    is_right = scores.probabilities.argmax(axis=1) == scores.truth
    print(f"Small lesions: {is_small.sum()}, of up to {areas[is_small].max():.1%} of the image")
    print(f"Pointing: {np.nanmean(scores.measures['pointing'][is_small]):.3f}")
    print(f"AUC: {roc_auc_score(is_finding[chosen], score[chosen]):.3f}")
    print(
        f"Recall: {is_right[is_small].mean():.3f}, of the others {is_right[~is_finding].mean():.3f}"
    )


if __name__ == "__main__":
    main()
