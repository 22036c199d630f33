"""Fits the decoder of outlines to records, or finds it in the cache."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from attnjax.data.images import decode, limits, marks, masks
from attnjax.data.records import Record
from attnjax.data.store import file_digest
from attnjax.model.core import Model
from attnjax.model.features import FeatureStore
from attnjax.model.scorer import aim
from attnjax.nn import decoder, zoom
from attnjax.nn.solved import Solved
from attnjax.runtime.cache import digest
from attnjax.solving import outlines
from attnjax.solving.examples import Pictures
from attnjax.workflows.fitting.stored_features import StoredFeatures


def with_decoder(model: Model, features: StoredFeatures) -> Model:
    """The last step of solving. It is slow, and changes no decision."""
    network = model.network
    assert isinstance(network, Solved)
    own = _marked(features)
    if not own.records:
        return model
    params = model.variables["params"]
    shares = _shares(network, own.records[: outlines.IMAGES_FOR_THE_BLEND])
    blend = outlines.fit_blend(network, own, shares, params["locator"], len(own.records))
    first = _fitted(network, own, own, functools.partial(_shares, network, own.records))
    fitted = {"decoder": first | {"blend": blend}}
    if network.zooms and (second := _of_the_zoom(network, own, params["locator"])):
        fitted["zoom_decoder"] = second
    network = network.clone(outlines=True, zoom_outlines="zoom_decoder" in fitted)
    variables = model.variables | {"params": params | fitted}
    return dataclasses.replace(model, network=network, variables=variables)


@dataclasses.dataclass(frozen=True)
class _Crops:
    images: Sequence[np.ndarray]
    store: FeatureStore

    def patches(self, rows: Iterable[int]) -> Iterator[np.ndarray]:
        return (each for _, each in self.store.crop_patches((n, self.images[n]) for n in rows))

    def image(self, row: int) -> np.ndarray:
        return self.images[row]


def _of_the_zoom(
    network: Solved, features: StoredFeatures, locator: np.ndarray
) -> outlines.Weights | None:
    """A decoder for the zooms that enlarge their lesion, if there are enough of them."""
    if len(features.records) < outlines.ENOUGH_IMAGES:
        return None
    closer = network.clone(image_size=network.crop_size, field_of_view="full")
    side = decoder.FINER * closer.cells
    records, regions, crops = [], [], []
    every = features.patches(range(len(features.records)))
    for record, patches in zip(features.records, every, strict=True):
        pixels = features.images.pixels(record)
        region = aim(network, locator, pixels, patches)
        if region[:, 1].max() > network.zoom.finer_up_to:
            continue
        records.append(record)
        regions.append(region)
        crops += features.store.cut(pixels, [region])
    if len(records) < outlines.ENOUGH_IMAGES:
        return None

    def in_crop(record: Record, region: np.ndarray) -> np.ndarray:
        lesion = np.dstack(3 * [255 * marks.shares(record, 4 * side)])
        return zoom.crop(lesion, region, side, is_round=False, xp=np)[..., 0] / 255

    def shares() -> np.ndarray:
        return np.array(list(map(in_crop, records, regions)), np.float32)

    own = dataclasses.replace(features, records=records)
    return _fitted(closer, own, _Crops(crops, features.store), shares, regions)


def _marked(features: StoredFeatures) -> StoredFeatures:
    """Those that a decoder learns from."""
    marked = [record for record in features.records if record.is_localized]
    chosen = sorted(marked, key=lambda r: (not r.is_outlined, r.order))[: outlines.MOST_IMAGES]
    return dataclasses.replace(features, records=chosen)


def _shares(network: Solved, records: Sequence[Record]) -> np.ndarray:
    return np.array([marks.shares(record, decoder.FINER * network.cells) for record in records])


def _fitted(
    network: Solved,
    features: StoredFeatures,
    seen: Pictures,
    shares: Callable[[], np.ndarray],
    regions: Sequence[np.ndarray] = (),
) -> outlines.Weights:
    """`seen` is those records' images, or a crop of each. Only fitting anew needs the `shares`."""
    examples = [_content(record) for record in features.records]
    versions = outlines.VERSION, features.images.decoding, decode.VERSION
    content = versions, features.store.fingerprint, network.image_size, examples
    key = f"decoder-{digest(repr(content), *regions)}"
    weights = features.images.disk.get(key)
    if not weights:
        is_outlined = np.array([record.is_outlined for record in features.records])
        weights = outlines.fit_decoder(network, seen, shares(), is_outlined)
        features.images.disk.put(key, weights)
    return weights


def _content(record: Record) -> tuple[object, ...]:
    """All of a record that reaches a decoder."""
    of_masks = []
    for file in record.masks:
        with limits.naming(file):
            of_masks.append((file_digest(file), masks.is_copy(file)))
    return record.digest, record.boxes, record.outlines, of_masks
