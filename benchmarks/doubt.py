"""The share of each kind of picture that a model calls unfamiliar.

    python benchmarks/doubt.py RUN capsule

Blurred pictures are made from the run's test images. Photographs are crops of the three that
come with scikit-learn and Matplotlib. Of each folder, a sample is taken.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import cbook
from PIL import Image, ImageFilter
from sklearn.datasets import load_sample_images

import attnjax
from attnjax import runs
from attnjax.data.files import given

RANDOM = np.random.default_rng(0)


def photographs(count: int) -> list[Image.Image]:
    whole = [*map(Image.fromarray, load_sample_images().images)]
    whole.append(Image.open(cbook.get_sample_data("grace_hopper.jpg")))
    crops = []
    for index in range(count):
        picture, side = whole[index % len(whole)], RANDOM.uniform(0.3, 1)
        corner = RANDOM.uniform(0, 1 - side, 2)
        crops.append(picture.crop(tuple(np.r_[corner, corner + side] * np.tile(picture.size, 2))))
    return crops


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("folders", nargs="*")
    arguments = parser.parse_args()
    scans = [Image.open(record.path) for record in runs.read_records(arguments.run).part("test")]
    shapes = [(side, side, channels) for side in (112, 224, 320, 640) for channels in (1, 3)]
    kinds = {
        "photographs": photographs(40),
        "blank": [np.full((64, 64), level, np.uint8) for level in range(0, 256, 51)],
        "noise": [RANDOM.integers(256, size=shape, dtype=np.uint8) for shape in shapes],
    }
    for share in (0.01, 0.02):
        blurred = [s.filter(ImageFilter.GaussianBlur(share * max(s.size))) for s in scans[::5]]
        kinds[f"blurred by {share:.0%} of the side"] = blurred
    for folder in arguments.folders:
        kinds[folder] = list(RANDOM.permutation(given.gather([folder]).files)[:150])
    model = attnjax.load(arguments.run)
    for name, pictures in kinds.items():
        print(f"{name}: {sum(model.predict(pictures).unfamiliar)} of {len(pictures)}", flush=True)


if __name__ == "__main__":
    main()
