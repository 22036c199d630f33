"""What each member of `best` adds, out of fold and at another site. It reads no test split.

    python benchmarks/ingredients.py ultrasound --elsewhere=ultrasound-uclm
    python benchmarks/ingredients.py capsule data.fold_by=site

The variants share their stored features, so each takes seconds once those are there.
"""

import argparse
import contextlib
import dataclasses
import io
import tempfile
from pathlib import Path

import attnjax
from attnjax.config import Config
from attnjax.config.flags import overridden
from attnjax.data.columns import labels
from attnjax.data.dataset import Dataset, read_dataset, training_dataset
from attnjax.data.images.store import ImageStore
from attnjax.evaluation import scores
from attnjax.metrics.classification import Task
from attnjax.nn import factory
from attnjax.runtime import allocator
from attnjax.workflows import fitting

VARIANTS = {
    "attention": {"model.members": "attention"},
    "patches": {"model.members": "attention,patches"},
    "locator": {"model.members": "attention,patches,locator"},
    "best": {},
    "class_weights": {"train.balance": "weights"},
}


def measure(config: Config, data: Dataset, other: Dataset | None, store: ImageStore) -> None:
    settings, backbone = factory.settle(config)
    task = Task(data.classes, labels.negative_classes(data.classes, settings.data.source))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        model = fitting.prepare(settings, backbone, data, task)
        fitted = fitting.fit(model, data, store, settings, Path(folder))
    model, results = fitted.model, {"cv": fitted.held_out["cv"]}
    if other:
        results["elsewhere"] = scores.assess(model, other.records, store)
    for name, result in results.items():
        keys = ["accuracy", "auc", "pointing"]
        keys += [f"{kind}/{label}" for kind in ("auc", "recall") for label in data.classes]
        found = scores.summary(result, model)
        cells = (
            "{key} {value:.3f} ({low:.2f} to {high:.2f})".format(key=key, **found[key])
            for key in keys
            if found[key]["low"] is not None
        )
        print(f"  {name}: {', '.join(cells)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("changes", nargs="*", metavar="FIELD=VALUE")
    parser.add_argument("--elsewhere", help="a data set that is scored and never trained on")
    parser.add_argument("--only", default=",".join(VARIANTS), help="default: %(default)s")
    arguments = parser.parse_args()
    allocator.tune()
    changes = [change.partition("=")[::2] for change in arguments.changes]
    base = overridden(attnjax.get_config("best"), [("data.path", arguments.data), *changes])
    settings, _ = factory.settle(base)
    store = ImageStore(settings.architecture.image_size, settings.data.caching)
    data, other = training_dataset(settings.data, store), None
    if arguments.elsewhere:
        source = dataclasses.replace(settings.data.source, path=arguments.elsewhere)
        other = read_dataset(source, store, data.classes)
    for name in arguments.only.split(","):
        print(name, flush=True)
        measure(overridden(base, VARIANTS[name].items()), data, other, store)


if __name__ == "__main__":
    main()
