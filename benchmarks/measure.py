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
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def attnjax_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "attnjax", *map(str, arguments)]


def measure(command: list[str]) -> Measured:
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed:\n{output}")
    return Measured(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output)


def calls_per_second(call: Callable[[], object], seconds: float = 15) -> float:
    call()  # It may compile.
    start, calls = time.perf_counter(), 0
    while time.perf_counter() - start < seconds:
        call()
        calls += 1
    return calls / (time.perf_counter() - start)
