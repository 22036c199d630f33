"""Whether a run's results stay put in bfloat16, on its test split and on other labelled data.

python benchmarks/precision.py runs/ultrasound ultrasound-uclm
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from attnjax.model.predictor import Predictor

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.dataset import read_dataset
from attnjax.data.images.store import ImageStore
from attnjax.data.records import Record
from attnjax.decisions.rule import decide
from attnjax.model import int8, saved
from attnjax.runtime import allocator

CACHING = resolve_data(DataConfig()).caching


def results(model: Predictor, dtype: str, images: Sequence[np.ndarray]) -> int8.Results:
    model = model.in_dtype(dtype)
    scored = [each for _, each in model.remembering(CACHING).score(enumerate(images))]
    chances = np.array([each.probabilities for each in scored])
    unfamiliar = np.array([bool(each.unfamiliar) for each in scored])
    other_site = np.array([bool(each.other_site) for each in scored])
    return int8.Results(chances, decide(model.task, chances, unfamiliar, other_site).decision)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("others", nargs="*")
    options = parser.parse_args()
    allocator.tune()
    model = saved.read(options.run)
    store = ImageStore(model.image_size, CACHING, model.decoding)
    sets: dict[str, Sequence[Record]] = {"test": runs.read_records(options.run).part("test")}
    for path in options.others:
        sets[path] = read_dataset(resolve_data(DataConfig(path=path)).source, store).records
    sets["all"] = [record for records in sets.values() for record in records]
    for name, records in sets.items():
        images = list(map(store.image, records))
        both = (results(model, dtype, images) for dtype in ("float32", "bfloat16"))
        labels = np.array([model.task.classes.index(record.label) for record in records])
        print(f"{name}: {int8.agreement(*both, labels)}", flush=True)


if __name__ == "__main__":
    main()
