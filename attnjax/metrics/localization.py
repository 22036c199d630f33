"""Does a map look at the lesion? Each measure comes with two baselines that know nothing."""

import numpy as np

MEASURES = ("pointing", "attention_in_box", "pixel_ap")
KEYS = tuple(f"{name}{suffix}" for name in MEASURES for suffix in ("", "_chance", "_centre"))


def localization(attention: np.ndarray, lesion: np.ndarray) -> dict[str, float]:
    """For one [h, w] map and its boolean mask."""
    down, across = (np.square(np.linspace(-0.5, 0.5, size)) for size in lesion.shape)
    centre = np.exp(-(down[:, None] + across[None]) / (2 * 0.25**2))
    results = {f"{name}_chance": float(lesion.mean()) for name in MEASURES}
    for suffix, values in (("", attention), ("_centre", centre)):
        scores = _scores(values.ravel().astype(np.float64), lesion.ravel())
        results |= {f"{name}{suffix}": score for name, score in zip(MEASURES, scores, strict=True)}
    return results


def _scores(values: np.ndarray, lesion: np.ndarray) -> tuple[float, float, float]:
    if values.min() == values.max():  # A flat map points nowhere and weighs all pixels alike.
        return 0.0, float(lesion.mean()), float(lesion.mean())
    # Each lesion pixel's precision, from two plain sorts: they are far quicker than an argsort.
    inside = np.sort(values[lesion])
    true, flagged = (len(s) - np.searchsorted(s, inside) for s in (inside, np.sort(values)))
    return (
        float(lesion[values.argmax()]),
        float(values[lesion].sum() / values.sum()),
        float(np.mean(true / flagged)),
    )
