"""Turns SIGTERM and Ctrl-C into a request that the loop answers between two steps."""

import signal
import threading
from typing import Any


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, number: int, step: int) -> None:
        super().__init__(f"Stopped and saved at step {step}. The same command resumes.")
        self.number = number


class StopRequest:
    """From `listen` to `close`, `number` is the signal that has arrived, or 0."""

    def __init__(self) -> None:
        self.number = 0
        self._previous: dict[int, Any] = {}

    def listen(self) -> None:
        if not self._previous and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._note)

    def close(self) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _note(self, number: int, _: object) -> None:
        if self.number and number == signal.SIGINT:  # A second Ctrl-C does not wait.
            raise KeyboardInterrupt
        self.number = number
