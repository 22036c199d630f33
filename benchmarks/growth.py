"""Time per image and peak memory of `fast`, on a data set and on ten altered copies of it.

    python benchmarks/growth.py ultrasound [--config.FIELD=VALUE ...]

Each run starts with an empty cache. A copy's images are cropped by a few pixels, so that none of
them finds another's stored features. Its exams are new ones, of the same patients.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image


def copies(data: Path, folder: Path, count: int) -> int:
    """Writes a manifest with its images, and returns how many there are."""
    with (data / "manifest.csv").open(newline="") as stream:
        rows = list(csv.DictReader(stream))
    files = [column for column in ("image", "mask") if column in rows[0]]
    names = {row[column] for row in rows for column in files} - {""}
    own = [*files, *rows[0].keys() & {"exam"}]
    with (folder / "manifest.csv").open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0])
        writer.writeheader()
        for copy in range(count):
            for row in rows:
                writer.writerow(row | {key: f"{copy}/{row[key]}" for key in own if row[key]})
            for name in names:
                (file := folder / str(copy) / name).parent.mkdir(parents=True, exist_ok=True)
                with Image.open(data / name) as image:
                    image.crop((0, 0, image.width - copy, image.height)).save(file)
    return count * len({row["image"] for row in rows})


def main(data: str, *flags: str) -> None:
    for count in (1, 10):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := Path(scratch) / "data").mkdir()
            images, start = copies(Path(data), folder, count), time.perf_counter()
            places = [f"--config.data.path={folder}", f"--workdir={scratch}/run"]
            process = subprocess.Popen(
                [sys.executable, "-m", "attnjax", "train", "--config=fast", *places, *flags],
                env=os.environ | {"ATTNJAX_CACHE": f"{scratch}/cache"},
                stdout=sys.stderr,
            )
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit("The run failed.")
            each = 1000 * (time.perf_counter() - start) / images
            print(
                f"{images} images: {each:.0f} ms each, {usage.ru_maxrss / 1e6:.1f} GB", flush=True
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
