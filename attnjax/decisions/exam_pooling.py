"""How much each image of an exam counts toward the exam's answer."""

from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np
import scipy

_TELLING = 0.05  # The p-value below which the number of images is taken to tell the class.
_EMPTY_IMAGES_BELOW = 0.95
_LARGER = 2  # An exam with so many times the most images seen is unlike those that were learned.


@dataclass(frozen=True)
class ExamPooling:
    """An image's weight is its chance of being the strongest among `draws` random ones.

    A plain maximum grows with the number of images, even in noise. The expected maximum of a fixed
    number of draws does not, so the size of an exam says nothing about its class.
    """

    draws: int
    most_images: int  # Beyond this, a finding could drown, so the most urgent image decides.
    level: float = 0.0  # The locator's strength from which an image is taken to show the finding.

    def weights(self, strength: Any, xp: ModuleType = np) -> Any:
        """[images], from how strongly the locator responds in each. They add up to 1."""
        order = xp.argsort(-strength)
        ranks = xp.cumsum(xp.ones_like(strength)) - 1
        rest = ranks.max() - ranks + 1  # The image at each rank, and those that are weaker.
        # From one rank to the next, the chance falls by this factor.
        factors = xp.where(ranks > 0, xp.maximum(rest - self.draws + 1, 0) / rest, 1)
        chances = xp.exp(xp.cumsum(xp.log(factors + 1e-30)))
        return (chances / chances.sum())[xp.argsort(order)]


def for_sizes(sizes: np.ndarray, truth: np.ndarray) -> ExamPooling:
    """From each training exam's number of images, and its class."""
    by_class = [sizes[truth == label] for label in np.unique(truth)]
    is_varied = len(by_class) > 1 and np.ptp(sizes) > 0
    if is_varied and scipy.stats.kruskal(*by_class).pvalue < _TELLING:
        draws = np.quantile(sizes, 0.05, method="lower")  # Nearly every exam has that many.
    else:
        draws = np.median(sizes[sizes > 1]) if sizes.max() > 1 else 1
    return ExamPooling(int(draws), _LARGER * int(sizes.max()))


def level_above(strength: np.ndarray) -> float:
    """From images that are known to show no finding."""
    return float(np.quantile(strength, _EMPTY_IMAGES_BELOW))
