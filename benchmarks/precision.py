"""Whether a run's results stay put in bfloat16, on its test split and on other labelled data.

python benchmarks/precision.py runs/ultrasound ultrasound-uclm
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

from attnjax import runs
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.dataset import read_dataset
from attnjax.data.records import Record
from attnjax.data.store import ImageStore
from attnjax.model import batching, int8, saved
from attnjax.model.core import Model
from attnjax.model.scorer import Scorer
from attnjax.runtime import allocator

CACHING = resolve_data(DataConfig()).caching


def results(model: Model, dtype: str, records: Sequence[Record]) -> int8.Results:
    scorer = Scorer(model.in_dtype(dtype), CACHING)
    images = ((record, scorer.images.pixels(record)) for record in records)
    answers = scorer.score(images, lambda record: record.metadata)
    made = batching.stacked([answer.decisions for _, answer in answers])
    return int8.Results(made.probabilities, made.decision)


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
        both = (results(model, dtype, records) for dtype in ("float32", "bfloat16"))
        labels = model.labels.indices(record.label for record in records)
        print(f"{name}: {int8.agreement(*both, labels)}", flush=True)


if __name__ == "__main__":
    main()
