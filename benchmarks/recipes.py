"""The times of whole runs of `fast` and `best`, report included.

    python benchmarks/recipes.py ultrasound --workdir=runs/timing

Each time is kept in the folder, so the same command resumes.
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

# Each case's flags, and its cache: only the second run of `fast` finds one that is not empty.
CASES = {
    "fast": (["--config=fast"], "fast"),
    "fast_again": (["--config=fast", "--config.seed=1"], "fast"),
    "best": (["--config=best"], "best"),
}


def seconds(case: str, data: Path, workdir: Path) -> float:
    flags, cache = CASES[case][0], workdir / f"cache-{CASES[case][1]}"
    for stale in (workdir / case, *([] if case == "fast_again" else [cache])):
        shutil.rmtree(stale, ignore_errors=True)
    flags = [*flags, f"--config.data.path={data}", f"--workdir={workdir / case}"]
    with (workdir / f"{case}.log").open("w") as log:
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "attnjax", "train", *flags],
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
    print(json.dumps({"seconds": times}, indent=1))


if __name__ == "__main__":
    main()
