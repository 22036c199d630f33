"""Three findings on the second hospital's scans, and the time that fourteen take against one.

    python benchmarks/findings.py ultrasound-uclm

The three are a lesion, a Doppler overlay and calipers. Their AUCs are out of fold. The other
eleven are drawn at random, and only serve the timing. Every timed run finds its features stored
and its programs compiled.
"""

import csv
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import attnjax_command, measure

REAL = ("lesion", "doppler", "marks")
RANDOM = tuple(f"random{number}" for number in range(11))


def write_table(data: Path, file: Path, names: tuple[str, ...]) -> None:
    with (data / "manifest.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    with file.open("w", newline="") as stream:
        kept = ("image", "group", "xmin", "ymin", "xmax", "ymax")
        writer = csv.DictWriter(stream, (*kept, *names), extrasaction="ignore")
        writer.writeheader()
        for row in rows:
            # By the patient and the label, so that copies of a picture agree.
            random = np.random.default_rng(list(f"{row['group']} {row['label']}".encode()))
            drawn = {name: int(random.uniform() < 0.2) for name in RANDOM}
            own = {"image": data.absolute() / row["image"], "lesion": int(row["label"] != "normal")}
            writer.writerow(row | drawn | own)


def main(data: Path, folder: Path) -> None:
    file = folder / "data" / "manifest.csv"
    file.parent.mkdir()
    for names in (REAL[:1], REAL, REAL + RANDOM):
        write_table(data, file, names)
        flags = ["--config=fast", f"--config.data.path={file}", "--config.data.multilabel=true"]
        for number in range(2):
            run = folder / f"{len(names)}-{number}"
            result = measure(attnjax_command("train", *flags, f"--workdir={run}"))
        found = json.loads((run / "metrics.json").read_text())["cv"]
        keys = ("auc", *(f"auc/{name}" for name in REAL)) if names == REAL else ()
        aucs = ("{} {value:.3f} ({low:.2f} to {high:.2f})".format(k, **found[k]) for k in keys)
        print(f"{len(names)} findings: {result}", *aucs, sep="; ", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
