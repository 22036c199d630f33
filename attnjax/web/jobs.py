"""Long work, in the background, which tells its progress and can be cancelled."""

import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

from attnjax.errors import InputError
from attnjax.runtime import console


class _CancelledError(Exception):
    pass


class Job:
    """`state` is running, then done, failed or cancelled. With a `queue`, it waits its turn."""

    def __init__(
        self, work: Callable[..., object], *arguments: object, queue: Executor | None = None
    ) -> None:
        self.state = "running"
        self.error = ""
        self._progress: tuple[str, int, int | None] = "Waiting", 0, None
        self._is_cancelled = False
        self._ended = threading.Event()
        if queue:
            queue.submit(self._run, work, *arguments)
        else:
            threading.Thread(target=self._run, args=(work, *arguments), daemon=True).start()

    @property
    def is_running(self) -> bool:
        return self.state == "running"

    def cancel(self) -> None:
        """The work stops when it next reports progress."""
        self._is_cancelled = True

    def wait(self, seconds: float | None = None) -> None:
        self._ended.wait(seconds)

    def described(self) -> dict[str, Any]:
        stage, done, total = ("Stopping", 0, None) if self._is_cancelled else self._progress
        return {"state": self.state, "error": self.error, "stage": stage, "done": done, "of": total}

    def _run(self, work: Callable[..., object], *arguments: object) -> None:
        try:
            with console.reporting_to(self._note):
                console.report("Starting")
                work(*arguments)
            self.state = "done"
        except _CancelledError:
            self.state = "cancelled"
        except Exception as error:  # The page must hear of it, whatever it is.
            self.error = in_words(error)
            self.state = "failed"
        finally:
            self._ended.set()

    def _note(self, stage: str, done: int, total: int | None) -> None:
        if self._is_cancelled:
            raise _CancelledError
        self._progress = stage, done, total


def in_words(error: Exception) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename or 'The disk'}: {error.strerror or error}."
    traceback.print_exception(error)
    return f"attnjax failed with {type(error).__name__}. The terminal that runs it has the details."
