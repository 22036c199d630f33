"""Whole runs of `fast` and `best`, report included, against release 1's `best` on this machine.

    python benchmarks/recipes.py ultrasound --workdir=runs/timing

It needs a git checkout, from which it takes release 1. Each time is kept in the folder, so the
same command resumes.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from huggingface_hub import hf_hub_download

ROOT, RELEASE_1 = Path(__file__).parents[1], "bbc37ff"
# Each case's flags, and its cache: only the second run of `fast` finds one that is not empty.
CASES = {
    "release_1_best": (["--config=best"], "release_1"),
    "fast": (["--config=fast"], "fast"),
    "fast_again": (["--config=fast", "--config.seed=1"], "fast"),
    "best": (["--config=best"], "best"),
}


def release_1(workdir: Path) -> Path:
    (source := workdir / "source").mkdir(exist_ok=True)
    archive = subprocess.check_output(["git", "archive", RELEASE_1], cwd=ROOT)
    subprocess.run(["tar", "x", "-C", source], input=archive, check=True)
    return source


def seconds(case: str, data: Path, workdir: Path) -> float:
    flags, cache = CASES[case][0], workdir / f"cache-{CASES[case][1]}"
    for stale in (workdir / case, *([] if case == "fast_again" else [cache])):
        shutil.rmtree(stale, ignore_errors=True)
    flags = [*flags, f"--config.data.path={data}", f"--workdir={workdir / case}"]
    source = release_1(workdir) if case == "release_1_best" else ROOT
    with (workdir / f"{case}.log").open("w") as log:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "attnjax", "train", *flags],
            cwd=source,  # `-m` looks here first.
            env=os.environ | {"ATTNJAX_CACHE": str(cache)},
            stdout=log,
            check=True,
        )
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--only", default=",".join(CASES), help="default: %(default)s")
    arguments = parser.parse_args()
    (workdir := arguments.workdir.resolve()).mkdir(parents=True, exist_ok=True)
    hf_hub_download("facebook/dinov2-small", "model.safetensors")  # No case pays for it.
    file = workdir / "seconds.json"
    times = json.loads(file.read_text()) if file.is_file() else {}
    for case in arguments.only.split(","):
        if case not in times:
            times[case] = seconds(case, arguments.data.resolve(), workdir)
            file.write_text(json.dumps(times))
    baseline = times.get("release_1_best")
    speedup = {case: baseline / taken for case, taken in times.items() if baseline}
    print(json.dumps({"seconds": times, "speedup": speedup}, indent=1))


if __name__ == "__main__":
    main()
