"""Fits how clinical inputs add to the image's out-of-fold predictions."""

import numpy as np
from scipy.special import log_softmax

from attnjax.data.columns import clinical
from attnjax.decisions.calibration import fit_temperature
from attnjax.model.fusion import FARTHEST, TabularFusion, standardised
from attnjax.solving.regression import regress

_PENALTIES = (1000.0, 100.0, 10.0, 1.0)  # The strongest leaves a column of noise no say.


def fit_fusion(
    columns: tuple[clinical.Column, ...],
    values: np.ndarray,
    probabilities: np.ndarray,
    labels: np.ndarray,
    groups: np.ndarray,
) -> TabularFusion:
    """`probabilities` are each row's from the image alone, with its group held out."""
    logits = np.log(probabilities + 1e-37)
    is_number = np.array([c.kind == clinical.NUMBER for c in columns for _ in c.slots], bool)
    is_category = np.array([bool(c.categories) for c in columns for _ in c.slots], bool)
    own = np.ma.masked_invalid(values)
    inner = np.unique(groups, return_inverse=True)[1] % 4
    holds = np.where(is_category, own.filled(0) == 1, ~np.ma.getmaskarray(own))
    is_common = [len(set(groups[slot])) >= clinical.FEWEST_GROUPS for slot in holds.T]
    centre = own.mean(axis=0).filled(0) * is_common
    # Switches share one scale, so that a rare one is held back the most.
    spread = np.where(is_number, own.std(axis=0).filled(0), 0.5)
    scale = np.divide(is_common, spread, out=np.zeros(len(spread)), where=spread > 0)
    inputs = standardised(values, centre, scale, FARTHEST)
    slope, bias, matrix = _best(logits, inputs, labels, inner)
    _, alone_bias, alone_matrix = _best(0 * logits, inputs, labels, inner)
    fitted = {
        "centre": centre,
        "scale": scale,
        "slope": slope,
        "bias": bias,
        "matrix": matrix,
        "alone_bias": alone_bias,
        "alone_matrix": alone_matrix,
        "temperature": fit_temperature(labels, probabilities).value,
    }
    return TabularFusion(
        columns, {name: np.array([value], np.float32) for name, value in fitted.items()}
    )


def _best(
    logits: np.ndarray, inputs: np.ndarray, labels: np.ndarray, inner: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The regression whose penalty does best on the `inner` folds."""

    def loss(penalty: float) -> float:
        total = 0.0
        for held in (inner == fold for fold in np.unique(inner) if (inner != fold).any()):
            slope, bias, matrix = regress(
                logits[~held], inputs[~held], labels[~held], penalty, (0, 5)
            )
            found = log_softmax(slope * logits[held] + bias + inputs[held] @ matrix, 1)
            total -= found[np.arange(len(found)), labels[held]].sum()
        return total

    return regress(logits, inputs, labels, min(_PENALTIES, key=loss), (0, 5))
