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
from attnjax.data.dataset import Dataset, read_dataset, training_dataset
from attnjax.data.store import ImageStore
from attnjax.evaluation import summary
from attnjax.evaluation.scores import score
from attnjax.nn import factory
from attnjax.runtime import allocator
from attnjax.workflows.fitting.plan import plan

VARIANTS = {
    "attention": {"model.members": "attention"},
    "patches": {"model.members": "attention,patches"},
    "locator": {"model.members": "attention,patches,locator"},
    "best": {},
    "class_weights": {"train.balance": "weights"},
}


def measure(config: Config, data: Dataset, other: Dataset | None) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        planned = plan(config, factory.backbone_of(config), lambda *_: data)
        fitted = planned.fit(planned.first_weights(), Path(folder))
    results = {"cv": fitted.held_out["cv"]}
    if other:
        results["elsewhere"] = score(fitted.scorer, other.records)
    for name, result in results.items():
        keys = ["accuracy", "auc", "pointing"]
        keys += [f"{kind}/{label}" for kind in ("auc", "recall") for label in data.classes]
        found = summary.estimates(result)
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
        measure(overridden(base, VARIANTS[name].items()), data, other)


if __name__ == "__main__":
    main()
