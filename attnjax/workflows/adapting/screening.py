"""Keeps other kinds of picture out of what `adapt` learns from."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from attnjax.data.records import Notice
from attnjax.decisions.familiarity import MOST_OUTLIERS, Vectors
from attnjax.errors import InputError, some
from attnjax.model.core import Model


def screen(model: Model, names: Sequence[str], vectors: Vectors) -> tuple[np.ndarray, list[Notice]]:
    """A mask of the images to adapt to, and what to say of the rest. Raises if many are wrong."""
    if not model.familiarity:
        return np.ones(len(names), bool), []
    outliers = model.familiarity.outliers(vectors)
    left_out = tuple(compress(names, outliers))
    found = (
        f"{len(left_out)} of {len(names)} images are another kind of picture than the model "
        "learned from, or far less sharp"
    )
    if outliers.mean() > MOST_OUTLIERS:
        raise InputError(
            f"{found}: {some(left_out)}. A model cannot be adapted to such unfamiliar images. "
            "Take them out, or train a new model on them."
        )
    notices = []
    if left_out:
        notices.append(Notice("adaptation", "info", f"{found}, and were left out.", left_out))
    if distant := int((model.familiarity.is_unfamiliar(vectors) & ~outliers).sum()):
        message = (
            f"{distant} images seem to be the right kind of picture, but are unfamiliar. Adapting "
            "makes no image familiar: for decisions on such images, train a model on them too."
        )
        notices.append(Notice("adaptation", "info", message))
    return ~outliers, notices
