"""Runs a command as a user would, and measures its time and its peak memory. Linux only."""

import os
import subprocess
import sys
import time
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
