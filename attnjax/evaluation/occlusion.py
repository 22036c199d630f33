"""Does the decision rest on where the map points?"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from attnjax.data.images.store import ImageStore
from attnjax.evaluation.scores import Assessment
from attnjax.inference.predictor import Predictor
from attnjax.runtime import console

_MOST_IMAGES = 200
_MOST_IN_A_SHORT_RUN = 40  # On stored features, 200 would take a fifth of the whole run.
_PATCH = 0.25  # Of the side.


def with_occlusion(result: Assessment, model: Predictor, store: ImageStore) -> Assessment:
    """Adds how far confidence falls with the map's peak hidden, and with a random patch hidden."""
    side = round(_PATCH * store.size)
    # The records are in the order of their hashes, so the first ones are a fair sample.
    most = _MOST_IN_A_SHORT_RUN if model.network.architecture.members else _MOST_IMAGES
    sample = result.records[:most]

    def hidden() -> Iterator[tuple[tuple[int, int], np.ndarray]]:
        for row, record in enumerate(sample):
            random = np.random.default_rng(int(record.digest, 16))
            corners = result.peaks[row] - side // 2, random.integers(store.size - side + 1, size=2)
            for kind, corner in enumerate(corners):
                top, left = np.clip(corner, 0, store.size - side)
                image = store.image(record).copy()
                image[top : top + side, left : left + side] = image.mean(axis=(0, 1))
                yield (kind, row), image

    drops = np.full((2, len(result.records)), np.nan)
    stream = console.track(
        model.score(hidden(), lambda tag: sample[tag[1]].metadata),
        2 * len(sample),
        "Hiding patches",
    )
    for (kind, row), scored in stream:
        before = result.probabilities[row]
        drops[kind, row] = before.max() - scored.probabilities[before.argmax()]
    measures = {
        "drop_peak_hidden": drops[0],
        "drop_random_hidden": drops[1],
        "drop_difference": drops[0] - drops[1],
    }
    return dataclasses.replace(result, per_image={**result.per_image, **measures})
