"""What attnjax prints: lines, tables and progress, in a terminal, a notebook or a log."""

import contextlib
import contextvars
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from rich import box, progress
from rich.console import Console
from rich.table import Table

T = TypeVar("T")
Listener = Callable[[str, int, int | None], None]  # A stage, how much is done, and of how much.
_SECONDS_BETWEEN_LINES = 30
_LISTENER = contextvars.ContextVar[Listener | None]("listener", default=None)


def say(text: str = "") -> None:
    print(printable(text), flush=True)


def printable(text: str) -> str:
    """Users' text, without control codes or characters that the output cannot encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = re.sub(r"[\x00-\x08\x0b-\x1f\x7f]", "?", text)
    return text.encode(encoding, "backslashreplace").decode(encoding)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    grid = Table(*map(printable, header), box=box.SIMPLE_HEAD, show_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    for row in rows:
        grid.add_row(*(printable(str(cell)) for cell in row))
    _console().print(grid)


@contextlib.contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """This thread's progress goes to the listener, which may stop the work by raising."""
    before = _LISTENER.set(listener)
    try:
        yield
    finally:
        _LISTENER.reset(before)


def report(stage: str, done: int = 0, total: int | None = None) -> None:
    if listener := _LISTENER.get():
        listener(stage, done, total)


def progress_bar() -> progress.Progress:
    """A bar whose tasks may set a `note`. In a log it draws nothing."""
    console = _console()
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[note]}", markup=False),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=2,
        disable=bool(_LISTENER.get()) or not (console.is_terminal or console.is_jupyter),
    )


def track(items: Iterable[T], total: int | None, description: str) -> Iterator[T]:
    """Shows progress as a bar or, in a log, as a line now and then."""
    with progress_bar() as bar:
        task = bar.add_task(printable(description), total=total, note="")
        said_at = time.monotonic()
        report(description, 0, total)
        for done, item in enumerate(items, start=1):
            yield item
            bar.advance(task)
            report(description, done, total)
            if bar.disable and total and time.monotonic() - said_at > _SECONDS_BETWEEN_LINES:
                say(f"{description}: {done} of {total}")
                said_at = time.monotonic()


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)
