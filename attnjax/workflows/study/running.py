"""`attnjax study`: trains what is missing, then tabulates whatever is finished."""

from pathlib import Path

import jax

from attnjax.config import StudyConfig, flags
from attnjax.errors import InputError, some
from attnjax.runtime import console, storage
from attnjax.workflows.study import outcomes, tables
from attnjax.workflows.study.plan import plan
from attnjax.workflows.train import train


def run_study(study: StudyConfig, workdir: Path, job: int = 0, jobs: int = 1) -> dict[str, str]:
    """Returns why each of this job's failed runs failed."""
    if not 0 <= job < jobs:
        raise InputError(f"--job is {job}; it must be from 0 to {jobs - 1}, one less than --jobs.")
    study = flags.typed(StudyConfig, study, "config")
    trials, failures = plan(study), {}
    storage.mark_output(workdir)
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
