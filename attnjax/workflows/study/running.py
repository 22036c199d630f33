"""`attnjax.study`: trains what is missing, then tabulates whatever is finished."""

import dataclasses
import os
from pathlib import Path

import jax

from attnjax.config import StudyConfig, flags, recipes
from attnjax.data.readers import frames
from attnjax.errors import InputError, some
from attnjax.runtime import console, storage
from attnjax.workflows.study import outcomes, tables
from attnjax.workflows.study.plan import plan
from attnjax.workflows.train import train


def study(
    config: str | StudyConfig,
    workdir: str | os.PathLike[str],
    *,
    data: str | os.PathLike[str] | frames.DataFrame | None = None,
    job: int = 0,
    jobs: int = 1,
) -> dict[str, str]:
    """Compares variants over seeds and folds, and writes the tables. Called again, it resumes.

    Args:
        config: A `StudyConfig`, a shipped study's name, or a Python file that defines one.
        workdir: The folder for the runs and the tables.
        data: A path or a pandas DataFrame, in place of `config.base.data.path`.
        job: This job's number, from 0.
        jobs: How many jobs share the runs.

    Returns:
        The name of each of this job's runs that failed, with the cause.
    """
    if not 0 <= job < jobs:
        raise InputError(f"--job is {job}; it must be from 0 to {jobs - 1}, one less than --jobs.")
    workdir = Path(workdir).expanduser()
    config = config if isinstance(config, StudyConfig) else recipes.get_study(config)
    reading, frame = frames.separated(config.base.data, data)
    base = dataclasses.replace(config.base, data=reading)
    config = flags.typed(StudyConfig, dataclasses.replace(config, base=base), "config")
    if frame:
        config.base.data.path = str(workdir / frames.STORED)
    trials = plan(config)
    storage.mark_output(workdir)
    if frame:
        frame.store(workdir)
    failures = {}
    own = trials[job::jobs]
    for number, trial in enumerate(own, start=1):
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
        tables.write_tables(config, finished, missing, workdir)
    if failures:
        console.say(f"These runs failed: {some(failures, 20)}. The same command tries them again.")
    return failures
