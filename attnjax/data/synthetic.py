"""The built-in synthetic set: seeded drawings that resemble capsule frames.

Every class shows the lesions' colours, in flushes, chyme, vessels, bubbles and glare, and each
frame has its own exposure and tint, so that a histogram does not give a lesion away.
"""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from attnjax.data.records import Box
from attnjax.runtime import cache, console, storage

LAYOUT = "the built-in synthetic set"
CLASSES = ("normal", "vascular", "inflammatory")
_VERSION = 1  # Raise it with any change to the drawing: the cache is kept by it.
_FOLDER = f"synthetic-{_VERSION}"
LESIONS_FOLDER = "synthetic-lesions"  # docs/make_lesions.py draws into it.
_SEED = 6  # The first with which no two frames happen to look like near-duplicates.
_SIZE = 128
_COUNTS = {"train": 900, "val": 150, "test": 300}
_RED = (0.55, 0.05, 0.1)
_PALE = (0.98, 0.95, 0.6)
_WHITE = (1.0, 1.0, 1.0)
_Y, _X = np.mgrid[:_SIZE, :_SIZE].astype(np.float32) + 0.5


def manifest() -> Path:
    """The set's manifest in the cache. The frames are drawn on first use."""
    folder = cache.folder(_FOLDER)
    splits = [split for split, count in _COUNTS.items() for _ in range(count)]
    file = folder / "manifest.csv"
    if file.is_file() and len(list(folder.glob("*.png"))) == len(splits):
        return file
    lines = ["image,label,split,xmin,ymin,xmax,ymax"]
    for index, split in enumerate(console.track(splits, len(splits), "Drawing")):
        name = f"synthetic-{index:04}.png"
        pixels, box = draw_frame(index)
        content = io.BytesIO()
        Image.fromarray(pixels).save(content, "PNG", compress_level=1)
        storage.write_bytes(folder / name, content.getvalue())
        lines.append(",".join(map(str, (name, CLASSES[index % 3], split, *(box or [""] * 4)))))
    storage.write_bytes(file, "\n".join(lines).encode())
    return file


def is_drawn(image: Path) -> bool:
    """Whether it is one of the set's frames or of the tutorial's lesions, whatever lists it."""
    return image.parent.name in (_FOLDER, LESIONS_FOLDER) and image.name.startswith("synthetic-")


def draw_frame(index: int) -> tuple[np.ndarray, Box | None]:
    """uint8 [128, 128, 3], and the box of its lesion. The classes take turns."""
    label = CLASSES[index % 3]
    random = np.random.default_rng([_SEED, index])
    frame = _mucosa(random)
    site = _place(random, 42)
    for colour in (_RED, _PALE):
        _paint(frame, _wash(site, random), colour)
    for _ in range(random.integers(1, 4)):
        _paint(frame, _vessel(random), _RED)
    for _ in range(random.integers(3)):  # Bubbles
        radius = random.uniform(4, 10)
        distance = _distance(*_place(random, 52))
        _paint(frame, 0.4 * np.exp(-np.square(distance - radius)), _WHITE)
    for _ in range(random.integers(3)):  # Glare
        _paint(frame, _disc(_distance(*_place(random, 52)), random.uniform(1, 2)), _WHITE)
    box = None if label == "normal" else _lesion(frame, label, site, random)

    from_centre = _distance(_SIZE / 2, _SIZE / 2)
    light = (1 - 0.2 * np.square(from_centre / 64)) * _disc(from_centre, 63)
    light *= random.uniform(0.83, 1.07) * (1 + 0.03 * _noise(random, 56))
    return (255 * (frame * light[..., None]).clip(0, 1)).astype(np.uint8), box


def _mucosa(random: np.random.Generator) -> np.ndarray:
    tint = np.array([0.8, 0.48, 0.36]) + random.uniform(-0.05, 0.05, 3)
    relief = 1 + 0.05 * np.sin(7 * _noise(random, 4)) + 0.05 * _noise(random, 9)
    lumen = 1 - random.uniform(0.1, 0.5) * np.exp(-np.square(_distance(*_place(random, 50)) / 20))
    return ((relief * lumen)[..., None] * tint).astype(np.float32)


def _wash(site: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A flush or chyme: broad, with no edge, and clear of where a lesion could be."""
    centre = site
    while np.hypot(*(centre - site)) < 36:
        centre = _place(random, 48)
    distance = _distance(*centre) * np.exp(0.12 * _noise(random, 7))
    return random.uniform(1.3, 3) * np.exp(-np.square(distance / random.uniform(11, 19)))


def _lesion(frame: np.ndarray, label: str, site: np.ndarray, random: np.random.Generator) -> Box:
    """A cherry-red patch if vascular; a pale ulcer in a red rim if inflammatory."""
    x, y = site
    angle = np.arctan2(_Y - y, _X - x)
    lobes = sum(np.sin(k * angle + random.uniform(0, 7)) for k in (2, 3, 5))
    distance = _distance(x, y) * (1.1 + 0.04 * lobes)
    radius = random.uniform(9.8, 11.2)
    outline = _disc(distance, radius)
    _paint(frame, outline, _RED)
    if label == "inflammatory":
        _paint(frame, _disc(distance, 0.72 * radius), _PALE)
    rows, columns = np.nonzero(outline > 0.5)
    return columns.min(), rows.min(), columns.max() + 1, rows.max() + 1


def _vessel(random: np.random.Generator) -> np.ndarray:
    heading = random.uniform(0, 7) + np.cumsum(random.normal(0, 0.3, 9))
    path = _place(random, 50) + np.cumsum(6 * np.stack([np.cos(heading), np.sin(heading)], 1), 0)
    canvas = np.zeros((_SIZE, _SIZE), np.uint8)
    cv2.polylines(canvas, [path.astype(np.int32)], False, 255, 1, cv2.LINE_AA)
    return canvas / 255 * random.uniform(0.2, 0.4)


def _place(random: np.random.Generator, reach: float) -> np.ndarray:
    angle = random.uniform(0, 2 * np.pi)
    radius = reach * np.sqrt(random.uniform())
    return _SIZE / 2 + radius * np.array([np.cos(angle), np.sin(angle)])


def _distance(x: float, y: float) -> np.ndarray:
    return np.hypot(_X - float(x), _Y - float(y))


def _disc(distance: np.ndarray, radius: float) -> np.ndarray:
    return np.clip((radius - distance) / 1.5 + 0.5, 0, 1)


def _noise(random: np.random.Generator, cells: int) -> np.ndarray:
    coarse = random.standard_normal((cells, cells), np.float32)
    return cv2.resize(coarse, (_SIZE, _SIZE), interpolation=cv2.INTER_CUBIC)


def _paint(frame: np.ndarray, opacity: np.ndarray, colour: tuple[float, float, float]) -> None:
    frame += opacity.clip(0, 1)[..., None] * (np.array(colour, np.float32) - frame)
