"""Plants altered copies in a data set, and counts those that the audit joins to their original."""

import argparse
import io
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from attnjax.config import DataConfig
from attnjax.config.resolution import resolve_data
from attnjax.data.audit.duplicates import find_duplicates
from attnjax.data.dataset import read_dataset
from attnjax.data.store import ImageStore

_OF_EACH_KIND = 30


def reencoded(picture: Image.Image) -> Image.Image:
    content = io.BytesIO()
    picture.save(content, "JPEG", quality=30)
    return Image.open(content)


def cropped(picture: Image.Image) -> Image.Image:
    width, height = picture.size
    return picture.crop((0.15 * width, 0.05 * height, 0.95 * width, 0.85 * height))


CHANGES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "mirrored": ImageOps.mirror,
    "quarter-turned": lambda picture: picture.rotate(90, expand=True),
    "halved": lambda picture: picture.reduce(2),
    "re-encoded": reencoded,
    "tilted by 10°": lambda picture: picture.rotate(10, Image.Resampling.BILINEAR),
    "cropped to 80%": cropped,
}


def main(path: str, scratch: Path) -> None:
    settings = resolve_data(DataConfig(path=path))
    store = ImageStore(32, settings.caching)
    data = read_dataset(settings.source, store)
    sizes = np.bincount(data.likeness.near)
    print(f"{path}: {sizes[sizes > 1].sum()} of {len(data.records)} images are joined to another")

    shape = len(CHANGES), _OF_EACH_KIND
    originals = np.random.default_rng(0).choice(len(data.records), shape, replace=False)
    for change, rows in zip(CHANGES.values(), originals, strict=True):
        for row in rows:
            change(store.picture(data.records[row])).save(scratch / f"{row}.png")
    planted = [store.inspect(scratch / f"{row}.png") for row in originals.flat]
    near = find_duplicates(
        np.stack([store.sketch(each) for each in (*data.records, *planted)]),
        np.concatenate([data.thumbnails, [each.thumbnail for each in planted]]),
        [each.digest for each in (*data.records, *planted)],
    ).near
    found = near[originals] == near[len(data.records) :].reshape(shape)
    for name, hits in zip(CHANGES, found, strict=True):
        print(f"  {name}: {hits.sum()} of {len(hits)} found", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", help="data sets of 180 images or more")
    for each in parser.parse_args().data:
        with tempfile.TemporaryDirectory() as folder:
            main(each, Path(folder))
