"""The times of whole runs of `fast` and `best`, report included, beside those of a plain script.

    python benchmarks/recipes.py ultrasound --workdir=runs/timing

Each time is kept in the folder, so the same command resumes.
"""

import argparse
import json
import os
import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from measure import attnjax_command, measure

# Each case's flags, and its cache: only the second run of `fast` finds one that is not empty.
CASES = {
    "fast": (["--config=fast"], "fast"),
    "fast_again": (["--config=fast", "--config.seed=1"], "fast"),
    "best": (["--config=best"], "best"),
}
SCRIPT = "plain_script"


def measured(case: str, data: Path, workdir: Path) -> dict[str, float]:
    if case == SCRIPT:
        found = measure([sys.executable, str(Path(__file__).with_name(f"{SCRIPT}.py")), str(data)])
        accuracy = float(found.output)
    else:
        flags, cache = CASES[case][0], workdir / f"cache-{CASES[case][1]}"
        for stale in (workdir / case, *([] if case == "fast_again" else [cache])):
            shutil.rmtree(stale, ignore_errors=True)
        os.environ["ATTNJAX_CACHE"] = str(cache)
        places = f"--config.data.path={data}", f"--workdir={workdir / case}"
        found = measure(attnjax_command("train", *flags, *places))
        metrics = json.loads((workdir / case / "metrics.json").read_bytes())
        accuracy = metrics["test"]["accuracy"]["value"]
    return {"seconds": found.seconds, "gigabytes": found.gigabytes, "accuracy": accuracy}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--only", default=",".join([SCRIPT, *CASES]), help="default: %(default)s")
    arguments = parser.parse_args()
    (workdir := arguments.workdir.resolve()).mkdir(parents=True, exist_ok=True)
    hf_hub_download("facebook/dinov2-small", "model.safetensors")  # No case pays for it.
    file = workdir / "results.json"
    results = json.loads(file.read_text()) if file.is_file() else {}
    for case in arguments.only.split(","):
        if case not in results:
            results[case] = measured(case, arguments.data.resolve(), workdir)
            file.write_text(json.dumps(results))
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
