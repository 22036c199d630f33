"""The loop around the step: batches in, and validation, checkpoints and progress out."""

import dataclasses
import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from attnjax.config.settings import Training
from attnjax.errors import InputError, some
from attnjax.nn.objective import Batch
from attnjax.nn.step import State, Step
from attnjax.nn.weights import Variables
from attnjax.runtime import allocator, console, hosts, sharding
from attnjax.training.checkpoints import Checkpoints, Progress
from attnjax.training.interruption import Interrupted, StopRequest
from attnjax.training.monitor import Monitor
from attnjax.training.pipeline import Arrays, Pipeline

Validate = Callable[[Variables], dict[str, float | None]]


@dataclasses.dataclass
class Loop:
    """Trains from the newest checkpoint in `workdir`, or from the given state."""

    step: Step
    pipeline: Pipeline
    validate: Validate
    mesh: Mesh
    training: Training
    workdir: Path

    def __post_init__(self) -> None:
        self._checkpoints = Checkpoints(self.workdir / "checkpoints")
        self._stop = StopRequest()
        self._unread: deque[tuple[int, Any, Any]] = deque()

    def run(self, initial: State) -> tuple[Variables, Progress]:
        """The weights that `train.select` picks, and the record of the run."""
        self._resume(initial)
        epochs = self.training.epochs
        progress = self._progress
        per_epoch = self.pipeline.steps_per_epoch
        batches = self.pipeline.batches(
            progress.step, epochs * per_epoch, jax.process_index(), jax.process_count()
        )
        self._monitor = Monitor(
            self.workdir, progress.step, epochs, per_epoch, self.training.batch_size
        )
        with closing(self._stop), closing(batches), closing(self._monitor):
            while len(progress.history) < epochs:
                self._train_until((len(progress.history) + 1) * per_epoch, batches)
                self._end_epoch()
        return self._best or _to_host(self._state).variables, progress

    def _resume(self, initial: State) -> None:
        best = {} if self.training.select == "last" else initial.variables
        restored = self._checkpoints.restore((initial, best)) if hosts.is_leader() else None
        arrays, progress = restored or ((initial, best), Progress())
        if restored:
            console.say(f"Resuming from step {progress.step}.")
        self._best: Variables
        state, self._best = hosts.arrays_from_leader(arrays)
        self._progress = Progress(**hosts.json_from_leader(dataclasses.asdict(progress)))
        self._state = sharding.replicate(state, self.mesh)
        self._saved_at = time.monotonic()

    def _train_until(self, last: int, batches: Iterator[Arrays]) -> None:
        while self._progress.step < last:
            batch: Any = sharding.shard(next(batches), self.mesh)
            self._state, terms = self.step(self._state, Batch(*batch))
            self._stop.listen()  # Not earlier: while the step compiles, there is nothing to save.
            self._progress.step += 1
            self._unread.append((self._progress.step, terms, self._requests()))
            stop, due = self._read(leave=steps_in_flight())
            if stop or (due and self._progress.step < last):
                self._read(leave=0)
                self._save(_to_host(self._state), stop)
        self._read(leave=0)

    def _requests(self) -> Any:
        """A signal, and whether the clock asks for a checkpoint. All processes get one answer."""
        due = time.monotonic() - self._saved_at > 60 * self.training.checkpoint_minutes
        return hosts.largest([self._stop.number, due], self.mesh)

    def _read(self, leave: int) -> tuple[int, int]:
        requests = (0, 0)
        while len(self._unread) > leave:
            step, terms, requests = jax.device_get(self._unread.popleft())
            terms = {name: float(value) for name, value in terms.items()}
            if not math.isfinite(terms["loss"]):
                raise self._diverged(step, "The loss is")
            for name, value in terms.items():
                self._progress.sums[name] = self._progress.sums.get(name, 0) + value
            self._monitor.step(step, terms)
        # Alone, a process need not wait for its own request to come back.
        return self._requests() if jax.process_count() == 1 else requests

    def _end_epoch(self) -> None:
        progress = self._progress
        state = _to_host(self._state)
        self._check_finite(state)
        row: dict[str, float | None] = {
            f"train/{name}": total / self.pipeline.steps_per_epoch
            for name, total in progress.sums.items()
        }
        row |= {f"val/{name}": value for name, value in self.validate(state.variables).items()}
        progress.history.append(row)
        progress.sums = {}
        if self._best:
            value = row.get(f"val/{self.training.select}")
            merit = -value if value and self.training.select == "loss" else value
            if progress.best is None or (merit is not None and merit > progress.best):
                self._best = state.variables
                progress.best = merit
        self._monitor.epoch(len(progress.history), row)
        self._save(state, int(np.asarray(self._requests())[0]))

    def _save(self, state: State, stop: int) -> None:
        self._check_finite(state)
        if hosts.is_leader():
            self._checkpoints.save((state, self._best), self._progress)
        self._saved_at = time.monotonic()
        allocator.release_memory()  # Or holes pile up, as the step's buffers move about the heap.
        if stop:
            hosts.total(np.zeros(1))  # No process may leave before the leader has saved.
            raise Interrupted(int(stop), self._progress.step)

    def _check_finite(self, state: State) -> None:
        if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state)):
            raise self._diverged(self._progress.step, "The weights are")

    def _diverged(self, step: int, subject: str) -> InputError:
        names = some((record.name for record in self.pipeline.records_at(step - 1)), 16)
        return InputError(
            f"{subject} not finite at step {step}, on {names}. Nothing since the last checkpoint "
            "was saved. Try a lower config.train.learning_rate, in a new --workdir."
        )


def steps_in_flight() -> int:
    """Reading a loss waits for its step, so losses are read late and an accelerator stays busy."""
    # On a CPU, each step in flight would hold its own activations.
    return 0 if jax.default_backend() == "cpu" else 4


def _to_host(state: State) -> State:
    # A copy: on a CPU, a view would share the buffers that the next step reuses.
    return jax.tree.map(np.array, jax.device_get(state))
