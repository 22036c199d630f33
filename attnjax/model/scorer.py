"""Streams images through a model, in batches and through the caches."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar

import numpy as np

from attnjax.config.settings import Caching
from attnjax.data.columns import clinical
from attnjax.data.columns.cells import Cells
from attnjax.data.images.decode import Pixels
from attnjax.data.store import ImageStore
from attnjax.errors import InputError
from attnjax.model import batching
from attnjax.model.core import Answer, Model
from attnjax.model.features import NO_CACHING, FeatureStore
from attnjax.model.forward import Reading, from_features, from_pixels
from attnjax.nn.solved import Crops, Features, Solved
from attnjax.runtime import compiler

Tag = TypeVar("Tag")


class Scorer:
    """By default it keeps nothing of the images that it sees."""

    def __init__(
        self,
        model: Model,
        caching: Caching = NO_CACHING,
        *,
        images: ImageStore | None = None,
        features: FeatureStore | None = None,
    ) -> None:
        self.model = model
        self._caching = caching
        self._features = features
        self.images = images or ImageStore(model.image_size, caching, model.decoding, model.window)

    def with_model(self, model: Model) -> Self:
        """For another model on the same frozen backbone, with the same stores."""
        features = self.features if model.architecture.is_solved else None
        return type(self)(model, self._caching, images=self.images, features=features)

    @property
    def features(self) -> FeatureStore:
        """Only a solved model has features that can be stored."""
        if self._features is None:
            encoder: Any = self.model.network
            self._features = FeatureStore(encoder, self.model.variables, self._caching)
        return self._features

    def score(
        self,
        items: Iterable[tuple[Tag, Pixels]],
        cells: Callable[[Tag], Cells] = lambda _: {},
    ) -> Iterator[tuple[Tag, Answer]]:
        """Each tagged image's answer, in order. `cells` gives a tag's clinical columns."""
        for tag, reading in self.read(items):
            inputs = clinical.encode(self.model.inputs, [(tag, cells(tag))])
            yield tag, batching.rows(self.model.answer(batching.stacked([reading]), inputs), 0)

    def read(self, items: Iterable[tuple[Tag, Pixels]]) -> Iterator[tuple[Tag, Reading]]:
        examples: Iterable[tuple[Tag, Any]]
        if self.model.architecture.is_solved:
            network, targets, _ = self.model.program
            compute = functools.partial(from_features, network, targets, self._placed)
            examples = self._encoded(items)
        else:
            compute = functools.partial(from_pixels, *self.model.program, self._placed)
            examples = ((tag, pixels.square) for tag, pixels in items)
        for tag, reading in batching.batched(compute, examples, batching.batch_size(on_a_cpu=4)):
            if not all(np.isfinite(each).all() for each in reading.branches.values()):
                raise InputError(
                    "The model's scores are not finite, so its weights are damaged. "
                    "Copy model.safetensors again from its source."
                )
            yield tag, reading

    def _encoded(self, items: Iterable[tuple[Tag, Pixels]]) -> Iterator[tuple[Tag, Features]]:
        network: Any = self.model.network
        stream = self.features.patches((item, item[1].square) for item in items)
        if not network.zooms:
            return ((tag, Features(patches, pixels.square)) for (tag, pixels), patches in stream)

        def aims() -> Iterator[tuple[tuple[Tag, Features], Pixels, np.ndarray]]:
            locator = self.model.variables["params"]["locator"]
            for (tag, pixels), patches in stream:
                region = aim(network, locator, pixels, patches)
                yield (tag, Features(patches, pixels.square)), pixels, region[None]

        if network.zoom_outlines:
            return self._with_crops(aims())
        zoomed = self.features.zoomed(aims())
        return ((tag, first._replace(zoomed=second[0])) for (tag, first), second in zoomed)

    def _with_crops(
        self, aims: Iterable[tuple[tuple[Tag, Features], Pixels, np.ndarray]]
    ) -> Iterator[tuple[Tag, Features]]:
        def crops() -> Iterator[tuple[Any, np.ndarray]]:
            for (tag, first), pixels, regions in aims:
                (crop,) = self.features.cut(pixels, regions)
                yield (tag, first, regions[0], crop), crop

        for (tag, first, region, crop), patches in self.features.crop_patches(crops()):
            yield tag, first._replace(crops=Crops(region, crop, patches))

    @functools.cached_property
    def _placed(self) -> Any:
        variables = {kind: dict(tree) for kind, tree in self.model.variables.items()}
        if self.model.architecture.is_solved:  # Its backbone runs in the store of features.
            for tree in variables.values():
                tree.pop("backbone", None)
        return batching.on_devices(variables)


def aim(network: Solved, locator: np.ndarray, pixels: Pixels, patches: np.ndarray) -> np.ndarray:
    """The region of one image that the zoom looks at."""
    return np.asarray(_aim(network, locator, np.float32(pixels.aspect), patches))


_aim = compiler.jit(static=1)(Solved.aim)
