"""Shows a run's progress: a bar, a line for each epoch, and TensorBoard events."""

import datetime
import time
from collections import deque
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.summary import scalar

from attnjax.runtime import console, hosts, storage


class Monitor:
    def __init__(
        self, workdir: Path, step: int, epochs: int, steps_per_epoch: int, batch_size: int
    ) -> None:
        self._epochs = epochs
        self._per_epoch = steps_per_epoch
        self._batch_size = batch_size
        self._times: deque[float] = deque(maxlen=max(50, 2 * steps_per_epoch))
        self._bar = console.progress_bar()
        self._task = self._bar.add_task(
            "Compiling", total=epochs * steps_per_epoch, completed=step, note=""
        )
        self._events = None
        if hosts.is_leader():
            self._bar.start()
            folder = workdir / "tensorboard"
            storage.make_folder(folder)
            # Not SummaryWriter: a full disk kills its thread, and the run then hangs on its queue.
            self._events = EventsWriter(str(folder / "events"))
            storage.make_private(folder)
            # Tells TensorBoard to forget what an interrupted run logged past this step.
            self._write(step=step + 1, session_log=SessionLog(status=SessionLog.START))

    def step(self, step: int, terms: dict[str, float]) -> None:
        self._times.append(time.monotonic())
        console.report("Training", step, self._epochs * self._per_epoch)
        self._bar.update(
            self._task,
            description=f"Epoch {(step - 1) // self._per_epoch + 1}/{self._epochs}",
            completed=step,
            note=f"loss {terms['loss']:.3f}  {self._speed() * self._batch_size:.0f} images/s",
        )
        for name, value in terms.items():
            self._write(step=step, summary=scalar(f"train/{name}", value))

    def epoch(self, epoch: int, row: dict[str, float | None]) -> None:
        if self._events is None:
            return
        known = {name: value for name, value in row.items() if value is not None}
        for name, value in known.items():
            if name.startswith("val/"):
                self._write(step=epoch * self._per_epoch, summary=scalar(name, value))
        self._events.flush()
        shown = {"train/loss": "loss", "val/accuracy": "val accuracy", "val/auc": "val AUC"}
        parts = [f"{title} {known[name]:.3f}" for name, title in shown.items() if name in known]
        if speed := self._speed():
            left = datetime.timedelta(
                seconds=round((self._epochs - epoch) * self._per_epoch / speed)
            )
            parts += [f"{speed * self._batch_size:.0f} images/s", f"{left} left"]
        console.say(f"Epoch {epoch}/{self._epochs}: {', '.join(parts)}")

    def close(self) -> None:
        if self._events is not None:
            self._bar.stop()
            self._events.close()

    def _speed(self) -> float:
        """Steps per second, of late."""
        elapsed = self._times[-1] - self._times[0] if self._times else 0
        return (len(self._times) - 1) / elapsed if elapsed else 0

    def _write(self, **fields: object) -> None:
        if self._events is not None:
            self._events.write_event(Event(wall_time=time.time(), **fields))
