"""The time and peak memory of a command, run as a user would, and a call's rate. Linux only."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    gigabytes: float
    lines: list[tuple[float, str]]  # Of its output, each with the second at which it came.

    @property
    def output(self) -> str:
        return "".join(line for _, line in self.lines)

    def seconds_until(self, start: str) -> float:
        return next(seconds for seconds, line in self.lines if line.startswith(start))

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def attnjax_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "attnjax", *map(str, arguments)]


def measure(command: list[str]) -> Measured:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        lines = [(time.perf_counter() - start, line) for line in child.stdout]
        _, status, usage = os.wait4(child.pid, 0)
    measured = Measured(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, lines)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{measured.output}")
    return measured


def calls_per_second(call: Callable[[], object], seconds: float = 15) -> float:
    call()  # It may compile.
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        call()
        calls += 1
    return calls / (time.perf_counter() - start)
