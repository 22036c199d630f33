"""Outlines from fewer marks: `best` from the boxes alone, and from twenty masks alone.

python benchmarks/outlines.py ultrasound --workdir=runs/outlines
"""

import argparse
import contextlib
import dataclasses
import io
from pathlib import Path

import attnjax
from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.dataset import training_dataset
from attnjax.data.store import ImageStore
from attnjax.review import manifest
from attnjax.runtime import allocator, storage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="a set that has both masks and boxes")
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--disk-cache-mb", type=int, default=DataConfig().disk_cache_mb)
    options = parser.parse_args()
    allocator.tune()
    settings = resolve_data(DataConfig(path=options.data, disk_cache_mb=options.disk_cache_mb))
    data = training_dataset(settings, ImageStore(224, settings.caching))
    outlined = sorted((r for r in data.part("train") if r.masks), key=lambda r: r.digest)
    variants = {
        "boxes": [dataclasses.replace(r, masks=()) for r in data.development],
        "twenty-masks": [
            dataclasses.replace(r, boxes=(), masks=r.masks * (r in outlined[:20]))
            for r in data.development
        ],
    }
    for name, records in variants.items():
        storage.make_folder(folder := options.workdir / name)
        rows = manifest.rows(records + data.part("test"), data.split, {}, (), folder)
        storage.write_csv(file := folder / "manifest.csv", rows)
        config = attnjax.get_config("best")
        config.data.path, config.data.disk_cache_mb = str(file), options.disk_cache_mb
        with contextlib.redirect_stdout(io.StringIO()):
            found = attnjax.train(config, folder / "run").metrics["test"]
        for key in ("dice", "diameter_error"):
            print(
                name, key, "{value:.3f} ({low:.2f} to {high:.2f})".format(**found[key]), flush=True
            )


if __name__ == "__main__":
    main()
