"""`attnjax study`: trains what is missing, then tabulates whatever is finished."""

import copy
import re
import shlex
from pathlib import Path
from typing import NamedTuple

import jax

from attnjax import console, fields
from attnjax.config import Config, StudyConfig, resolve
from attnjax.data.files import mark_output
from attnjax.errors import InputError, some, suggestion
from attnjax.study import outcomes, tables
from attnjax.training.run import train


class Trial(NamedTuple):
    variant: str
    repeat: str  # The seed and the fold. Runs that share it are compared.
    config: Config

    @property
    def name(self) -> str:
        return f"{self.variant}/{self.repeat}"


def run_study(study: StudyConfig, workdir: Path, job: int = 0, jobs: int = 1) -> dict[str, str]:
    """Returns why each of this job's failed runs failed."""
    if not 0 <= job < jobs:
        raise InputError(f"--job is {job}; it must be from 0 to {jobs - 1}, one less than --jobs.")
    study = fields.typed(StudyConfig, study, "config")
    trials, failures = plan(study), {}
    mark_output(workdir)
    for number, trial in enumerate(own := trials[job::jobs], start=1):
        console.say(f"\nRun {number} of {len(own)}: {trial.name}")
        try:
            outcomes.record(train(trial.config, workdir / trial.name).workdir)
        except Exception as error:  # Hours of other runs must not depend on this one.
            known = isinstance(error, InputError)
            failures[trial.name] = str(error) if known else f"{type(error).__name__}: {error}"
            console.say(f"Failed: {failures[trial.name]}")
        jax.clear_caches()
    if len(failures) == len(trials) and len(set(failures.values())) == 1:
        raise InputError(failures[trials[0].name])

    finished: dict[str, dict[str, outcomes.Outcome]] = {trial.variant: {} for trial in trials}
    for trial in trials:
        if trial.name not in failures and (outcome := outcomes.read(workdir / trial.name)):
            finished[trial.variant][trial.repeat] = outcome
    missing = [trial.name for trial in trials if trial.repeat not in finished[trial.variant]]
    if len(missing) < len(trials):
        tables.write_tables(study, finished, missing, workdir)
    if failures:
        console.say(f"These runs failed: {some(failures, 20)}. The same command tries them again.")
    return failures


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
    config = copy.deepcopy(study.base)
    config.name, config.seed, config.data.folds, config.data.fold = variant, seed, study.folds, fold
    try:
        for change in shlex.split(study.variants[variant]):
            name, _, value = change.partition("=")
            fields.assign(config, name, value)
        resolve(config)
    except ValueError as error:
        raise InputError(f"In the variant {variant}: {error}") from None
    return config
