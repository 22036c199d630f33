"""The time and memory of solving one model's heads, on synthetic descriptors of growing size."""

import sys
import tempfile
import time

import numpy as np
from measure import measure

from attnjax.nn.descriptors import Descriptors
from attnjax.solving.stacking import Question, fit_heads

_IMAGES, _WIDTH, _CLASSES = 571, 1920, 3  # As `fast` has them on the ultrasound set.


def solve(count: int) -> None:
    random, labels, described = np.random.default_rng(0), np.arange(count) % _CLASSES, {}
    descriptors = Descriptors.of_members(("attention", "patches", "locator"))
    for name, width in descriptors.widths(_WIDTH).items():
        with tempfile.TemporaryFile() as file:
            described[name] = np.memmap(file, np.float16, "w+", shape=(count, width))
        means = random.normal(0, 0.02, (_CLASSES, width))
        for rows in np.array_split(np.arange(count), count // _IMAGES):
            described[name][rows] = means[labels[rows]] + random.normal(size=(len(rows), width))
    start = time.perf_counter()
    rows = np.arange(count)
    ((_, held_out),) = fit_heads(described, rows, [Question(labels, _CLASSES)], rows)
    seconds, accuracy = time.perf_counter() - start, (held_out.argmax(axis=1) == labels).mean()
    print(f"{count} images: {seconds:.1f} s, held-out accuracy {accuracy:.2f}", file=sys.stderr)


if __name__ == "__main__":
    if sys.argv[1:]:
        solve(int(sys.argv[1]))
    else:
        for times in (1, 10, 100):
            print(f"  the process: {measure([sys.executable, __file__, str(times * _IMAGES)])}")
