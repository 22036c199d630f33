"""Reading at scale, on synthetic files: many images, large photos, streaming and augmentation."""

import os
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from measure import attnjax_command, measure

from attnjax.config.settings import Augmentation
from attnjax.data.images.augment import augment

# Fails if anything is decoded.
_WITHOUT_DECODER = """
import sys
from attnjax import cli
from attnjax.data.images import decode
del decode.decode
sys.exit(cli.main(sys.argv[1:]))
"""
# A small network, so that the images are most of the memory.
_SMALL = {
    "model.backbone": "vgg19",
    "model.weights": "random",
    "model.attention_layers": 1,
    "train.map_weight": 0,
    "train.epochs": 1,
    "data.image_size": 128,
    "data.memory_cache_mb": 16,
    "data.test_fraction": 0.01,
    "data.val_fraction": 0.01,
}


def write_images(folder: Path, count: int, size: tuple[int, int]) -> Path:
    for index in range(count):
        coarse = np.random.default_rng(index).integers(256, size=(16, 16, 3), dtype=np.uint8)
        (file := folder / "ab"[index % 2] / f"{index}.jpg").parent.mkdir(
            parents=True, exist_ok=True
        )
        cv2.imwrite(str(file), cv2.resize(coarse, size))
    return folder


def main(root: Path) -> None:
    os.environ["ATTNJAX_CACHE"] = str(root / "cache")
    out = f"--out={root / 'check'}"
    for count in (5_000, 50_000):
        folder = write_images(root / f"small-{count}", count, (64, 64))
        print(
            f"check, {count} images: {measure(attnjax_command('check', folder, out))}", flush=True
        )

    photos = write_images(root / "photos", 200, (4000, 3000))
    print(f"check, 200 photos of 12 MP: {measure(attnjax_command('check', photos, out))}")
    again = measure([sys.executable, "-c", _WITHOUT_DECODER, "check", str(photos), out])
    print(f"again, with the decoder removed: {again}", flush=True)

    for count in (1_000, 5_000):
        settings = _SMALL | {"data.path": write_images(root / f"train-{count}", count, (128, 128))}
        flags = [f"--config.{name}={value}" for name, value in settings.items()]
        flags += ["--config=guided_resnet", f"--workdir={root / f'run-{count}'}"]
        result = measure(attnjax_command("train", *flags))
        print(f"train, {count * 3 * 128**2 >> 20} MB of pixels, 16 MB cached: {result}", flush=True)

    cv2.setNumThreads(1)
    usual = Augmentation(flips="horizontal", rotation=14, scale=0.15, shift=0.06)
    for size in (128, 224):
        random, start = np.random.default_rng(0), time.perf_counter()
        image = random.integers(256, size=(size, size, 3), dtype=np.uint8)
        for _ in range(2000):
            augment(image, image[..., 0].copy(), usual, random)
        print(f"augment, {size} px: {2000 / (time.perf_counter() - start):.0f} images/s on a core")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
