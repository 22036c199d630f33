"""`attnjax predict --masks` on a synthetic CT of 512 × 512 × 300, against encoding its slices.

    python benchmarks/volume.py runs/scans

The run is the tutorial's. The command's time includes starting Python, and the encoder's does not.
"""

import collections
import multiprocessing
import runpy
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import attnjax_command, measure

from attnjax.model import saved
from attnjax.model.scorer import Scorer
from attnjax.runtime import allocator

SHAPE = (512, 512, 300)
ROUNDS = 3


def encoding_seconds(scorer: Scorer, count: int) -> float:
    size = scorer.model.image_size
    slices = np.random.default_rng(0).integers(256, size=(count, size, size, 3), dtype=np.uint8)
    start = time.perf_counter()
    collections.deque(scorer.features.patches(enumerate(slices)), 0)
    return time.perf_counter() - start


def draw(file: Path) -> None:
    scans = runpy.run_path(str(Path(__file__).parents[1] / "docs" / "make_scans.py"))
    scans["save"](scans["draw"](0, True, SHAPE)[0], file, voxel_mm=(0.7, 0.7, 1.0))


def main(run: str, folder: Path) -> None:
    allocator.tune()
    file = folder / "synthetic.nii.gz"
    # Not in this process, whose peak memory would count as the command's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(draw, [file])
    command = attnjax_command("predict", run, file, "--masks", f"--out={folder / 'out'}")
    scorer = Scorer(saved.read(run))
    # Each compiles once.
    measure(command)
    encoding_seconds(scorer, 8)
    for _ in range(ROUNDS):
        encoding = encoding_seconds(scorer, SHAPE[2])
        result = measure(command)
        print(
            f"predict: {result}; {result.seconds / encoding:.2f} times {encoding:.1f} s", flush=True
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
