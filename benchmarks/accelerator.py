"""Checks a GPU against the CPU, then races PyTorch on it. It needs no network and no data.

Each job is a process of its own, so that a crash or a slow compiler costs only its own row.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

HERE = Path(__file__).resolve().parent
TARGET = 1.5


class Check(NamedTuple):
    size: int  # Of the images.
    tolerance: float  # The norm of the difference, over that of the CPU's result.


CHECKS = {
    "ops": Check(0, 1e-3),
    "guided": Check(64, 0.02),  # Rounding flips a few ReLUs, and with them their gradients.
    "tala": Check(64, 0.02),
    "resume": Check(64, 1e-3),
    "features": Check(112, 5e-3),  # They are stored in 8 bits, so a few land on the next step.
    "features_bfloat16": Check(112, 0.14),  # A cosine of 0.99 to float32.
}
BATCHES = {"features": 64, "guided_resnet": 16, "guided": 128, "tala": 8}  # As the recipes run.
SMALL_BATCHES = {"features": 2, "guided_resnet": 2}
_DESCRIBE = "import jax; print(jax.devices()[0].device_kind, 'with JAX', jax.__version__)"


class JobError(Exception):
    """Why a job gave no result."""


@dataclass(frozen=True)
class Jobs:
    platform: str
    deadline: float

    def run(self, *arguments: object, **variables: str) -> str:
        """The last line that Python prints, on one device."""
        environment = {
            "CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0],
            "HF_HUB_OFFLINE": "1",
            "JAX_PLATFORMS": self.platform,
            "PYTHONPATH": os.pathsep.join([str(HERE.parent), *sys.path]),
        }
        try:
            done = subprocess.run(
                [sys.executable, *map(str, arguments)],
                env=os.environ | environment | variables,
                capture_output=True,
                text=True,
                timeout=self.deadline - time.monotonic(),
            )
        except subprocess.TimeoutExpired:
            raise JobError("out of time") from None
        if done.returncode:
            print(done.stderr[-2000:], file=sys.stderr)
            raise JobError(f"exit code {done.returncode}")
        return done.stdout.strip().rpartition("\n")[2]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="rehearse on the CPU, with two races")
    parser.add_argument("--minutes", type=float, default=9.5, help="when to stop (default: 9.5)")
    parser.add_argument("--json", type=Path, metavar="FILE")
    options = parser.parse_args()
    jobs = Jobs("cpu" if options.small else "cuda", time.monotonic() + 60 * options.minutes)
    try:
        print(device := jobs.run("-c", _DESCRIBE), flush=True)
    except JobError:
        parser.error('JAX finds no GPU. Install ".[cuda12]", or rehearse with --small.')

    checks = {name: check(name, jobs) for name in CHECKS}
    batches = SMALL_BATCHES if options.small else BATCHES
    races = race(batches, ["eager"] if options.small else ["channels_last", "compile"], jobs)
    for case, seconds in races.items():
        print(f"{case}: {verdict(seconds, is_rehearsal=options.small)}")
    if options.json:
        results = {"device": device, "checks": checks, "batches": batches, "seconds": races}
        options.json.write_text(json.dumps(results, indent=1))
    all_ran = all(seconds["attnjax"] for seconds in races.values())
    return int(not (all_ran and all(row["passed"] for row in checks.values())))


def check(name: str, jobs: Jobs) -> dict[str, Any]:
    size, tolerance = CHECKS[name]
    flags = f"{os.environ.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true".strip()

    def arrays(side: str, **variables: str) -> dict[str, np.ndarray]:
        with tempfile.TemporaryDirectory() as folder:
            out = Path(folder, "arrays.npz")
            jobs.run(
                HERE / "agreement.py", name, size, side, out, ATTNJAX_CACHE=folder, **variables
            )
            with np.load(out) as stored:
                return dict(stored)

    try:
        with ThreadPoolExecutor() as pool:
            reference = pool.submit(arrays, "reference", JAX_PLATFORMS="cpu")
            found = arrays("device", **({"XLA_FLAGS": flags} if name == "resume" else {}))
            part, error = worst(found, reference.result())
        passed, detail = error <= tolerance, f"{error:.1e} at worst ({part}), {tolerance} allowed"
    except JobError as cause:
        passed, detail = False, str(cause)
    print(f"{name:18}{'agrees' if passed else 'FAILS'}: {detail}", flush=True)
    return {"passed": passed, "detail": detail}


def worst(found: Mapping[str, Any], reference: Mapping[str, Any]) -> tuple[str, float]:
    """The result that differs most, and its relative error. NaN counts as infinite."""
    errors = {
        name: np.linalg.norm(found[name] - wanted) / (np.linalg.norm(wanted) + 1e-12)
        for name, wanted in reference.items()
    }
    errors = {name: np.inf if np.isnan(error) else float(error) for name, error in errors.items()}
    return max(errors.items(), key=lambda item: item[1])


def race(
    batches: Mapping[str, int], modes: list[str], jobs: Jobs
) -> dict[str, dict[str, float | None]]:
    """Each contender's seconds. The slowest to compile come last, where time may run out."""
    races: dict[str, dict[str, float | None]] = {case: {} for case in batches}
    for who in ["attnjax", *modes]:
        for case, batch in batches.items():
            try:
                seconds = float(jobs.run(HERE / "stopwatch.py", case, batch, who, jobs.platform))
                detail = f"{1e3 * seconds:.1f} ms"
            except JobError as cause:
                seconds, detail = None, str(cause)
            races[case][who] = seconds
            print(f"{case:18}{who:14}{detail}", flush=True)
    return races


def verdict(seconds: Mapping[str, float | None], *, is_rehearsal: bool = False) -> str:
    peers = [taken for who, taken in seconds.items() if who != "attnjax" and taken]
    if not (peers and seconds["attnjax"]):
        return "not timed"
    ratio = min(peers) / seconds["attnjax"]
    if is_rehearsal:
        outcome = "a rehearsal, which says nothing about a GPU"
    elif ratio < TARGET:
        outcome = f"misses the target of {TARGET}×"
    elif None in seconds.values():
        outcome = "unsettled, since a peer is missing"
    else:
        outcome = f"meets the target of {TARGET}×"
    return f"{ratio:.2f}× PyTorch's speed; {outcome}"


if __name__ == "__main__":
    sys.exit(main())
