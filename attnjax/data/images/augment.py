"""One random flip, rotation, scaling and shift, shared by an image and its mask."""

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
    return cv2.warpAffine(image, matrix, (size, size)), cv2.warpAffine(mask, matrix, (size, size))
