"""Draws the tutorial's synthetic lesions into my_data, other_hospital and new_images.

    python docs/make_lesions.py

They only resemble breast ultrasound. The ages and the reader's grades are drawn at random too.
"""

import csv
from pathlib import Path

import numpy as np
import scipy
from PIL import Image

from attnjax.data.synthetic import LESIONS_FOLDER

SIDE = 160
GRADES = ("2", "3", "4a", "4b", "4c", "5")
GRADE_CUTS = (-0.8, 0.0, 0.8, 1.6, 2.4)
CANCERS = 0.4  # Their share of the lesions.


def draw(random: np.random.Generator, menace: float, gain: float) -> tuple[np.ndarray, np.ndarray]:
    """Speckle with a dark lesion, and its mask. With `menace` it grows tall, spiky and shadowed."""
    severity = scipy.special.expit(menace - 1)
    rows, columns = np.mgrid[:SIDE, :SIDE]
    centre = random.uniform(55, 105, 2)
    radius = random.uniform(16, 28)
    down = (rows - centre[0]) / (radius * (0.55 + 0.6 * severity))
    across = (columns - centre[1]) / radius
    angle = np.arctan2(down, across)
    spikes = sum(np.sin(count * angle + random.uniform(0, 7)) for count in (3, 7, 11))
    mask = np.hypot(down, across) < 1 + 0.14 * severity * spikes
    layers = scipy.ndimage.zoom(random.standard_normal((16, 5)), (SIDE / 16, SIDE / 5))
    behind = (down > 0) * np.exp(-(across**4))
    echo = (120 + 22 * layers) * (1 + (0.25 - 0.7 * severity) * behind)
    echo *= 1 - 0.75 * scipy.ndimage.gaussian_filter(mask.astype(float), 1.5)
    speckle = scipy.ndimage.gaussian_filter(random.rayleigh(0.8, (SIDE, SIDE)), (0.5, 1))
    gain *= random.uniform(0.7, 1.3)  # Or the mean brightness would tell the class.
    return (gain * echo * speckle).clip(0, 255).astype(np.uint8), mask


def hospital(folder: Path, count: int, seed: int, gain: float) -> None:
    random = np.random.default_rng(seed)
    for each in (folder, folder / LESIONS_FOLDER, folder / "masks"):
        each.mkdir()  # It stops at a folder that is there, which may hold real data.
    rows = []
    for number in range(count):
        is_cancer = random.uniform() < CANCERS
        menace = random.normal(2.4 * is_cancer)
        pixels, mask = draw(random, menace, gain)
        name = f"synthetic-{number:03}.png"
        Image.fromarray(pixels).save(folder / LESIONS_FOLDER / name)
        Image.fromarray(mask).save(folder / "masks" / name)
        age = round(random.normal(50 + 8 * is_cancer, 11))
        opinion = menace + random.normal(0, 0.8)
        rows.append(
            {
                "image": f"{LESIONS_FOLDER}/{name}",
                "label": "malignant" if is_cancer else "benign",
                "group": f"{folder.name}-{number}",
                "mask": f"masks/{name}",
                "age": age if random.uniform() > 0.1 else "",
                "birads": GRADES[np.digitize(opinion, GRADE_CUTS)],
            }
        )
    with (folder / "manifest.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main(count: int = 250) -> None:
    hospital(Path("my_data"), count, seed=0, gain=1)
    hospital(Path("other_hospital"), count // 2, seed=1, gain=0.85)
    Path("new_images").mkdir()
    for menace in range(4):
        pixels, _ = draw(np.random.default_rng([2, menace]), menace, gain=1)
        Image.fromarray(pixels).save(f"new_images/synthetic-{menace}.png")


if __name__ == "__main__":
    main()
