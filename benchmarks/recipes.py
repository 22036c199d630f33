"""The times of whole runs of `fast` and `best`, report included, beside those of a plain script.

    python benchmarks/recipes.py ultrasound --workdir=runs/timing

Each time is kept in the folder, so the same command resumes. Any --config flag goes to the runs.
"""

import argparse
import contextlib
import json
import os
import shutil
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

from huggingface_hub import hf_hub_download
from measure import attnjax_command, measure

import attnjax
from attnjax import runs

# Each case's flags, and its cache: only the second run of `fast` finds one that is not empty.
CASES = {
    "fast": (["--config=fast"], "fast"),
    "fast_again": (["--config=fast", "--config.seed=1"], "fast"),
    "best": (["--config=best"], "best"),
}
SCRIPT = "plain_script"
REFIT = "fit_again"


def of_script(data: Path) -> dict[str, float]:
    found = measure([sys.executable, str(Path(__file__).with_name(f"{SCRIPT}.py")), str(data)])
    return {"seconds": found.seconds, "gigabytes": found.gigabytes, "accuracy": float(found.output)}


def of_run(case: str, data: Path, workdir: Path, more_flags: list[str]) -> dict[str, float]:
    flags, recipe = CASES[case]
    cache = workdir / f"cache-{recipe}"
    for stale in (workdir / case, *([] if case == "fast_again" else [cache])):
        shutil.rmtree(stale, ignore_errors=True)
    os.environ["ATTNJAX_CACHE"] = str(cache)
    places = f"--config.data.path={data}", f"--workdir={workdir / case}"
    found = measure(attnjax_command("train", *flags, *places, *more_flags))
    metrics = json.loads((workdir / case / "metrics.json").read_bytes())
    images = metrics["test"]["images"]["value"] + metrics["cv"]["images"]["value"]
    cached = sum(file.stat().st_size for file in (cache / "arrays").iterdir())
    return {
        "seconds": found.seconds,
        "seconds_to_the_figures": found.seconds_until("Results on"),
        "gigabytes": found.gigabytes,
        "cached_megabytes_an_image": cached / images / 1e6,
        "accuracy": metrics["test"]["accuracy"]["value"],
    }


def of_refit(workdir: Path) -> dict[str, float]:
    """`attnjax.fit` again in one process, on the images of `fast`, after one label has changed."""
    os.environ["ATTNJAX_CACHE"] = str(workdir / "cache-fast")
    records = runs.read_records(workdir / "fast").development
    images = [record.path for record in records]
    labels = [record.label for record in records]
    masks = [record.masks[0] if record.masks else None for record in records]
    groups = [record.group for record in records]
    seconds = []
    # A picture that has a copy would be left out, since the two labels would differ.
    sizes = Counter(record.cluster for record in records)
    for changed in [row for row, each in enumerate(records) if sizes[each.cluster] == 1][:4]:
        labels[changed] = next(label for label in labels if label != labels[changed])
        start = time.perf_counter()
        with contextlib.redirect_stdout(None):
            attnjax.fit(images, labels, masks, groups, recipe="fast")
        seconds.append(time.perf_counter() - start)
    return {"seconds": statistics.median(seconds[1:])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--only", default=",".join([SCRIPT, *CASES, REFIT]), help="%(default)s")
    arguments, flags = parser.parse_known_args()
    (workdir := arguments.workdir.resolve()).mkdir(parents=True, exist_ok=True)
    hf_hub_download("facebook/dinov2-small", "model.safetensors")  # No case pays for it.
    file = workdir / "results.json"
    results = json.loads(file.read_text()) if file.is_file() else {}
    for case in arguments.only.split(","):
        if case in results:
            continue
        if case == SCRIPT:
            results[case] = of_script(arguments.data)
        elif case == REFIT:
            results[case] = of_refit(workdir)
        else:
            results[case] = of_run(case, arguments.data.resolve(), workdir, flags)
        file.write_text(json.dumps(results))
    print(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
