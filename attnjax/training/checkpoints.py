"""Atomic Orbax checkpoints of host arrays, which therefore open on any devices."""

import hashlib
import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp

from attnjax.errors import InputError
from attnjax.metrics import History
from attnjax.runtime import console, storage

FORMAT_VERSION = 1
_KEPT = 2


@dataclass
class Progress:
    """What a run must remember besides its arrays."""

    step: int = 0
    history: History = field(default_factory=list)
    sums: dict[str, float] = field(default_factory=dict)  # Of the losses, in the current epoch.
    best: float | None = None


class Checkpoints:
    """For one process alone. Each step's folder appears whole, by a rename, or not at all."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()

    def save(self, arrays: Any, progress: Progress) -> None:
        # Orbax takes milliseconds for each array, and a DenseNet's state has 1,400 small ones.
        leaves = jax.tree.leaves(arrays)
        packed = {
            str(dtype): np.concatenate([leaf.ravel() for leaf in leaves if leaf.dtype == dtype])
            for dtype in {leaf.dtype for leaf in leaves}
        }
        notes = {"progress": asdict(progress), "layout": _layout(arrays)}
        partial = self._folder / "partial"
        final = self._folder / str(progress.step)
        replaced = self._folder / "partial-replaced"
        try:
            for stale in self._folder.glob("partial*"):
                shutil.rmtree(stale)
            storage.make_folder(partial)
            with _checkpointer() as checkpointer:
                checkpointer.save(partial / "state", args=ocp.args.StandardSave(packed))
            storage.make_private(partial)
            notes["digest"] = _digest(packed, notes)
            storage.write_versioned(partial / "checkpoint.json", notes, FORMAT_VERSION)
            if final.exists():  # A stop before this step's validation, or a damaged checkpoint.
                final.rename(replaced)
            partial.rename(final)
        except (OSError, ValueError) as error:  # TensorStore reports a full disk as a ValueError.
            shutil.rmtree(partial, ignore_errors=True)
            raise InputError(
                f"Could not write a checkpoint in {self._folder}: {_cause(error)}. "
                "The earlier ones are intact. If the disk is full, free some space and run "
                "the same command again."
            ) from error
        kept = [step for step in self._steps() if step <= progress.step][:_KEPT]
        for old in set(self._steps()) - set(kept):
            shutil.rmtree(self._folder / str(old), ignore_errors=True)
        shutil.rmtree(replaced, ignore_errors=True)

    def restore(self, like: Any) -> tuple[Any, Progress] | None:
        """The newest checkpoint that is intact, in the structure of `like`."""
        steps = self._steps()
        for step in steps:
            try:
                return self._read(self._folder / str(step), like)
            except storage.NewerFormatError:
                raise
            except Exception as error:  # Damage surfaces from Orbax as almost any exception.
                console.say(
                    f"Warning: checkpoint {step} is damaged ({_cause(error)}); "
                    "falling back to the one before."
                )
        if steps:
            raise InputError(
                f"Every checkpoint in {self._folder} is damaged. Delete that folder to start over."
            )
        return None

    def _read(self, folder: Path, like: Any) -> tuple[Any, Progress]:
        notes = storage.read_versioned(folder / "checkpoint.json", FORMAT_VERSION)
        with _checkpointer() as checkpointer:
            packed = checkpointer.restore(folder / "state", args=ocp.args.StandardRestore())
        if notes.pop("digest") != _digest(packed, notes):
            raise ValueError("its checksum is wrong")
        if [shape for _, *shape in notes["layout"]] != [shape for _, *shape in _layout(like)]:
            raise ValueError("it does not fit the model")

        def take(leaf: np.ndarray) -> np.ndarray:
            taken, packed[str(leaf.dtype)] = np.split(packed[str(leaf.dtype)], [leaf.size])
            return taken.reshape(leaf.shape)

        return jax.tree.map(take, like), Progress(**notes["progress"])

    def _steps(self) -> list[int]:
        """Newest first."""
        return sorted(
            (int(f.name) for f in self._folder.glob("*") if f.name.isdigit()), reverse=True
        )


def _checkpointer() -> ocp.Checkpointer:
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    return ocp.Checkpointer(
        ocp.StandardCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone
    )


def _layout(arrays: Any) -> list[list[Any]]:
    return [
        [jax.tree_util.keystr(path, simple=True, separator="/"), str(leaf.dtype), *leaf.shape]
        for path, leaf in jax.tree.leaves_with_path(arrays)
    ]


def _digest(packed: dict[str, np.ndarray], notes: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(notes).encode())
    for name in sorted(packed):
        digest.update(np.ascontiguousarray(packed[name]).data)
    return digest.hexdigest()


def _cause(error: Exception) -> str:
    if "No space left" in str(error):
        return "no space left on the disk"
    return getattr(error, "strerror", None) or str(error).partition("\n")[0][:120].rstrip(".")
