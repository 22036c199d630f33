"""High dynamic range video, as an ordinary screen shows it (ITU-R BT.2100 and BT.2408)."""

import functools

import numpy as np

PQ = 16  # A transfer characteristic, as H.273 numbers them.
HLG = 18
_WHITE_NITS = 203
_KNEE = 0.8  # Of white. Brighter light is squeezed into what is left.
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def to_srgb(signal: np.ndarray, transfer: int) -> np.ndarray:
    """uint16 [h, w, 3] in BT.2020's primaries, to uint8."""
    light = _light(transfer)[signal]
    if transfer == HLG:  # It stores the scene's light, to which a screen applies a gamma of 1.2.
        light *= 1000 * (light @ _LUMINANCE)[..., None] ** 0.2
    light = np.maximum(light @ _BT2020_TO_BT709.T / _WHITE_NITS, 0)
    light = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh(light / _KNEE - 1))
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * encoded).round().astype(np.uint8)


@functools.cache
def _light(transfer: int) -> np.ndarray:
    """For each 16-bit value: PQ's nits, or HLG's scene light from 0 to 1."""
    signal = np.linspace(0, 1, 2**16)
    if transfer == HLG:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright).astype(np.float32)
    root = signal ** (1 / 78.84375)
    ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
    return (10_000 * ratio ** (1 / 0.1593017578125)).astype(np.float32)
