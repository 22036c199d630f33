"""One random flip, rotation, scaling and shift, shared by an image and its mask; and a new tone."""

import cv2
import numpy as np

from attnjax.config.settings import Augmentation


def augment(
    image: np.ndarray, mask: np.ndarray, config: Augmentation, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    size = len(image)
    flips = np.where(random.random(2) < 0.5, -1, 1)
    flips[{"none": 0, "horizontal": 1, "both": 2}[config.flips] :] = 1
    angle = np.radians(random.uniform(-1, 1) * config.rotation)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = random.uniform(1 - config.scale, 1 + config.scale) * rotation * flips
    centre = np.full(2, (size - 1) / 2)
    shift = random.uniform(-config.shift, config.shift, 2) * size
    matrix = np.column_stack([linear, centre + shift - linear @ centre])
    if config.contrast:
        image = _retoned(image, config.contrast, random)
    return cv2.warpAffine(image, matrix, (size, size)), cv2.warpAffine(mask, matrix, (size, size))


def _retoned(image: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """With another gamma, gain and sharpness, as other settings of a scanner would give."""
    gamma, gain = np.exp(random.uniform(-strength, strength, 2))
    levels = 255 * np.sqrt(gain) * np.linspace(0, 1, 256) ** gamma
    toned = cv2.LUT(image, levels.round().clip(0, 255).astype(np.uint8))
    sharpening = min(4 * strength, 1) * random.uniform(-1, 1)
    return cv2.addWeighted(
        toned, 1 + sharpening, cv2.GaussianBlur(toned, (3, 3), 0), -sharpening, 0
    )
