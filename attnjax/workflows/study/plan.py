"""The runs that a study consists of."""

import re
import shlex
from typing import NamedTuple

from attnjax.config import Config, StudyConfig
from attnjax.config.flags import overridden
from attnjax.errors import InputError, suggestion
from attnjax.nn import factory


class Trial(NamedTuple):
    variant: str
    repeat: str  # The seed and the fold. Runs that share it are compared.
    config: Config

    @property
    def name(self) -> str:
        return f"{self.variant}/{self.repeat}"


def plan(study: StudyConfig) -> list[Trial]:
    """Every run, validated. Seeds come outermost, so that all variants advance together."""
    for name in (*study.only, *study.branches):
        if name not in study.variants:
            raise InputError(f"The study has no variant {name}. {suggestion(name, study.variants)}")
    if not (study.variants and study.seeds and study.folds >= 1):
        raise InputError("A study needs a variant, a seed and a fold at least.")
    return [
        Trial(
            name,
            f"seed-{seed}" + f"-fold-{fold}" * (study.folds > 1),
            _configured(study, name, seed, fold),
        )
        for seed in dict.fromkeys(study.seeds)
        for fold in range(study.folds)
        for name in dict.fromkeys(study.only or study.variants)
    ]


def _configured(study: StudyConfig, variant: str, seed: int, fold: int) -> Config:
    if not re.fullmatch(r"\w[\w+-]*", variant):
        raise InputError(
            f"The variant {variant!r} names a folder: use letters, digits, _, + and -."
        )
    repeat = {"name": variant, "seed": seed, "data.folds": study.folds, "data.fold": fold}
    try:
        changes = [change.partition("=")[::2] for change in shlex.split(study.variants[variant])]
        config = overridden(study.base, [*repeat.items(), *changes])
        factory.settle(config)
    except ValueError as error:
        raise InputError(f"In the variant {variant}: {error}") from None
    return config
