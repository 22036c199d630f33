"""How often the 95% intervals hold the truth, in simulated samples.

python benchmarks/interval_coverage.py
"""

import argparse
import itertools
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from attnjax.metrics import intervals, small_samples
from attnjax.metrics.classification import Metric, roc_auc

TRUTHS = (0.7, 0.8, 0.9, 0.95, 0.98)
# Groups with a finding, images in each, and the share of the variance that a group's images have
# in common.
DESIGNS = ((10, 1, 0), (20, 1, 0), (50, 1, 0), (10, 5, 0.5), (30, 5, 0), (30, 5, 0.5))
Design = tuple[int, int, float]


def latent(design: Design, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal values, and their groups."""
    count, size, shared = design
    groups = np.repeat(np.arange(count), size)
    own = random.normal(size=len(groups))
    return shared**0.5 * random.normal(size=count)[groups] + (1 - shared) ** 0.5 * own, groups


def proportions(design: Design, truth: float, trials: int) -> Iterator[tuple[float, float]]:
    random = np.random.default_rng(0)
    for _ in range(trials):
        values, groups = latent(design, random)
        yield small_samples.proportion((values < ndtri(truth)).astype(float), groups)


def aucs(design: Design, truth: float, trials: int) -> Iterator[tuple[float, float]]:
    """There are twice as many negative groups."""
    random, (count, size, shared) = np.random.default_rng(0), design
    for _ in range(trials):
        values, groups = latent((3 * count, size, shared), random)
        positive = groups < count
        ranking = positive, values + positive * 2**0.5 * ndtri(truth)

        def measure(weights: np.ndarray, ranking: small_samples.Ranking = ranking) -> dict:
            return {"auc": Metric(roc_auc(*ranking, weights), rankings=[ranking])}

        found = intervals.estimate(measure, positive.astype(int), groups)["auc"]
        yield found["low"], found["high"]


def coverage(bounds: Iterator[tuple[float, float]], truth: float) -> tuple[float, float]:
    """The share of the intervals that hold the truth, and their mean width."""
    low, high = np.array(list(bounds)).T
    return ((low <= truth) & (truth <= high)).mean(), (high - low).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="ten times as many for proportions")
    trials = parser.parse_args().trials
    print(f"Coverage (width) at the true values {TRUTHS}")
    kinds = ((proportions, 10 * trials), (aucs, trials))
    for (simulate, count), design in itertools.product(kinds, DESIGNS):
        cells = (coverage(simulate(design, truth, count), truth) for truth in TRUTHS)
        print(simulate.__name__, design, *("{:.3f} ({:.2f})".format(*cell) for cell in cells))


if __name__ == "__main__":
    main()
