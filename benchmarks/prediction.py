"""`attnjax predict` on one image, and the run's ONNX files in onnxruntime.

python benchmarks/prediction.py runs/ultrasound
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from measure import attnjax_command, calls_per_second, measure

from attnjax import runs
from attnjax.model import int8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    image = runs.read_records(run := parser.parse_args().run).records[0].path
    with tempfile.TemporaryDirectory() as scratch:
        command = attnjax_command("predict", run, image, f"--out={scratch}/out")
        _, *warm = (measure(command).seconds for _ in range(6))
        print(f"predict, one image: median {np.median(warm):.1f} s, slowest {max(warm):.1f} s")
        bare = [measure([sys.executable, "-c", "import jax, flax.linen"]).seconds for _ in range(5)]
        print(f"importing JAX and Flax: median {np.median(bare):.1f} s")
        print("export:", measure(attnjax_command("export", run, f"--out={scratch}/model.onnx")))
        file = Path(scratch, "model.onnx")
        forms = {"float32": file.read_bytes(), "int8": int8.quantised(file).SerializeToString()}
    for name, form in forms.items():
        session = onnxruntime.InferenceSession(form)
        given = {"images": np.zeros((1, *session.get_inputs()[0].shape[1:]), np.uint8)}
        rate = calls_per_second(lambda s=session, g=given: s.run(None, g), seconds=5)
        print(f"ONNX, {name}: {len(form) / 1e6:.0f} MB, {rate:.1f} images/s", flush=True)


if __name__ == "__main__":
    main()
