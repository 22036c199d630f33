"""Does a map look at the lesion? Each measure comes with two baselines that know nothing."""

import functools

import numpy as np

MEASURES = ("pointing", "attention_in_box", "pixel_ap")
KEYS = tuple(f"{name}{suffix}" for name in MEASURES for suffix in ("", "_chance", "_centre"))


def localization(attention: np.ndarray, lesion: np.ndarray) -> dict[str, float]:
    """For one [h, w] map and its boolean mask."""
    results = {f"{name}_chance": float(lesion.mean()) for name in MEASURES}
    maps = {
        "": (attention.ravel(), np.sort(attention, axis=None)),
        "_centre": _centre(lesion.shape),
    }
    for suffix, (values, ordered) in maps.items():
        scores = _scores(values, ordered, lesion.ravel())
        results |= {f"{name}{suffix}": score for name, score in zip(MEASURES, scores, strict=True)}
    return results


@functools.lru_cache(4)
def _centre(shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    down, across = (np.square(np.linspace(-0.5, 0.5, size)) for size in shape)
    bell = np.exp(-(down[:, None] + across[None]) / (2 * 0.25**2))
    return bell.ravel(), np.sort(bell, axis=None)


def _scores(values: np.ndarray, ordered: np.ndarray, lesion: np.ndarray) -> tuple[float, ...]:
    if ordered[0] == ordered[-1]:  # A flat map points nowhere and weighs all pixels alike.
        return 0.0, float(lesion.mean()), float(lesion.mean())
    # Each lesion pixel's precision, from two plain sorts: they are far quicker than an argsort.
    inside = np.sort(values[lesion])
    starts = np.flatnonzero(np.diff(inside, prepend=-np.inf))  # Of each run of equal values.
    true = len(inside) - starts
    flagged = len(ordered) - np.searchsorted(ordered, inside[starts])
    return (
        float(lesion[values.argmax()]),
        float(inside.sum(dtype=np.float64) / values.sum(dtype=np.float64)),
        float(np.diff(starts, append=len(inside)) @ (true / flagged) / len(inside)),
    )
