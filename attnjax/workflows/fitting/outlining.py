"""Fits the decoder of outlines to records, or finds it in the cache."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from attnjax.data.images import marks
from attnjax.data.records import Record
from attnjax.model.core import Model
from attnjax.nn import decoder
from attnjax.nn.solved import Solved
from attnjax.runtime.cache import digest
from attnjax.solving import outlines
from attnjax.workflows.fitting.stored_features import StoredFeatures


def with_decoder(model: Model, features: StoredFeatures) -> Model:
    """The last step of solving. It is slow, and changes no decision."""
    network = model.network
    assert isinstance(network, Solved)
    own, shares = _marked(network, features, features.records)
    if not own.records:
        return model
    params = model.variables["params"]
    weights = _fitted(network, own, shares)
    weights["blend"] = outlines.fit_blend(network, own, shares, params["locator"])
    variables = model.variables | {"params": params | {"decoder": weights}}
    return dataclasses.replace(model, network=network.clone(outlines=True), variables=variables)


def decoder_of(
    network: Solved, features: StoredFeatures, records: Sequence[Record]
) -> outlines.Weights:
    """From these records alone, of which some must be marked."""
    return _fitted(network, *_marked(network, features, records))


def _marked(
    network: Solved, features: StoredFeatures, records: Sequence[Record]
) -> tuple[StoredFeatures, np.ndarray]:
    """Those that a decoder learns from, and their outlines."""
    marked = [record for record in records if record.is_localized]
    chosen = sorted(marked, key=lambda r: (not r.is_outlined, r.order))[: outlines.MOST_IMAGES]
    shares = np.array([marks.shares(record, decoder.FINER * network.cells) for record in chosen])
    return dataclasses.replace(features, records=chosen), shares


def _fitted(network: Solved, features: StoredFeatures, shares: np.ndarray) -> outlines.Weights:
    is_outlined = np.array([record.is_outlined for record in features.records])
    pictures = [record.digest for record in features.records]
    content = outlines.VERSION, features.store.fingerprint, features.images.decoding, pictures
    key = f"decoder-{digest(repr(content), shares, is_outlined)}"
    weights = features.images.disk.get(key)
    if not weights:
        weights = outlines.fit_decoder(network, features, shares, is_outlined)
        features.images.disk.put(key, weights)
    return weights
