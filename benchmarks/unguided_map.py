"""Where TALA-Net's unguided map peaks on round frames, on the validation split alone.

    python benchmarks/unguided_map.py capsule

Each variant takes one more thing away: the second branch, and with it the floor, sigma and the
fusion; then the scaling and shifting, which the paper does not use; then the black border.
"""

import argparse
import contextlib
import functools
import io
import tempfile
from pathlib import Path

import flax.linen as nn
import jax
import numpy as np
from jax import Array

import attnjax
from attnjax import ops
from attnjax.config.flags import overridden
from attnjax.config.settings import Settings
from attnjax.data.dataset import Dataset, training_dataset
from attnjax.data.images.field_of_view import DIAMETER, circle
from attnjax.data.images.store import ImageStore
from attnjax.model.batching import batched
from attnjax.nn import factory, weights
from attnjax.nn.plain import Plain
from attnjax.ops.arrays import resize_map
from attnjax.runtime import allocator
from attnjax.training.fit import fit
from attnjax.training.pipeline import Pipeline, augmented_examples

_SHORT = {"data.field_of_view": "circle", "data.image_size": "96", "train.epochs": "2"}
_ALONE = {"model.head": "plain"}
_STILL = _ALONE | {"data.scale": "0", "data.shift": "0"}
VARIANTS = {"tala": {}, "alone": _ALONE, "still": _STILL, "mirrored": _STILL}


class Mirrored(Plain):
    """Sees the tissue reflected in the circle's edge, where the others see black."""

    @nn.nowrap
    def features(self, images: Array, train: bool, depth: int | None = None) -> list[Array]:
        middle = (images.shape[1] - 1) / 2
        edge = DIAMETER * images.shape[1] / 2 - 2  # Clear of the pixels that rotation darkens.
        offsets = np.indices(images.shape[1:3]) - middle
        shrink = np.minimum(2 * edge / np.maximum(np.hypot(*offsets), 1) - 1, 1)
        rows, columns = np.rint(middle + shrink * offsets).astype(int)
        return self.backbone(images[:, rows, columns], train)


def trained(
    network: nn.Module, settings: Settings, data: Dataset, store: ImageStore
) -> weights.Variables:
    training = settings.training
    examples = augmented_examples(store, data.classes, settings.data.augmentation, "circle")
    pipeline = Pipeline(data.part("train"), examples, training)
    variables = weights.random_variables(network, store.size, training.seed)
    counts = np.array(list(data.counts()["train"].values()))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        return fit(network, variables, pipeline, counts, lambda _: {}, training, Path(folder))[0]


@functools.partial(jax.jit, static_argnums=0)
def maps(branch: Plain, variables: weights.Variables, images: Array) -> tuple[Array, Array]:
    """The third-order map, and each class's evidence in the same features, at the images' size."""
    (features,) = branch.apply(variables, images, mutable="intermediates")[1]["intermediates"][
        "features"
    ]
    kernel = variables["params"]["classifier"]["kernel"]
    evidence = (features @ (kernel - kernel.mean(axis=1, keepdims=True))).transpose(3, 0, 1, 2)
    enlarge = functools.partial(resize_map, shape=images.shape[:3])
    attention = jax.vmap(ops.third_order_attention)(features)
    return enlarge(attention), jax.vmap(enlarge, out_axes=1)(evidence)


def measure(branch: Plain, variables: weights.Variables, data: Dataset, store: ImageStore) -> str:
    marked = ((record, store.image(record)) for record in data.part("val") if record.is_localized)
    inside, rows = circle(store.size), []
    for record, (attention, evidence) in batched(
        functools.partial(maps, branch, variables), marked, 8
    ):
        lesion, own = store.mask(record) > 0, evidence[data.classes.index(record.label)]
        rows.append(
            {
                "pointing": lesion.flat[attention.argmax()],
                "by chance": lesion.mean(),
                "peaks outside the circle": not inside.flat[attention.argmax()],
                "pointing inside it": lesion[inside][attention[inside].argmax()],
                "by chance there": lesion[inside].mean(),
                "by class evidence there": lesion[inside][own[inside].argmax()],
                "at the centre": lesion[store.size // 2, store.size // 2],
            }
        )
    shares = (f"{key} {np.mean([row[key] for row in rows]):.2f}" for key in rows[0])
    return f"{len(rows)} frames, {', '.join(shares)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--only", default=",".join(VARIANTS), help="default: %(default)s")
    parser.add_argument("--seeds", default="0,1,2", help="default: %(default)s")
    arguments = parser.parse_args()
    allocator.tune()
    for seed in arguments.seeds.split(","):
        for name in arguments.only.split(","):
            changes = _SHORT | VARIANTS[name] | {"data.path": arguments.data, "seed": seed}
            settings, backbone = factory.settle(
                overridden(attnjax.get_config("tala"), changes.items())
            )
            store = ImageStore(settings.architecture.image_size, settings.data.caching)
            data = training_dataset(settings.data, store)
            whole = factory.network(settings.architecture, backbone, len(data.classes))
            # TALA-Net's first branch has the plain network's variables, under the same names.
            kind = Mirrored if name == "mirrored" else Plain
            branch = kind(whole.classes, whole.backbone, field_of_view="circle")
            network = whole if name == "tala" else branch
            found = measure(branch, trained(network, settings, data, store), data, store)
            print(f"{name}, seed {seed}: {found}", flush=True)


if __name__ == "__main__":
    main()
