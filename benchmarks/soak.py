"""Kills a run at random moments, and compares its final weights with an undisturbed run's."""

import argparse
import random
import subprocess
import tempfile
import time
from pathlib import Path

from measure import attnjax_command, measure

# A small network that saves every third of a second, so that many kills land in mid-save.
_FLAGS = [
    "--config=guided_resnet",
    "--config.model.backbone=densenet",
    "--config.model.attention_layers=1",
    "--config.data.image_size=32",
    "--config.train.epochs=24",
    "--config.train.checkpoint_minutes=0.005",
]


def main(kills: int, root: Path) -> None:
    calm, rough, moments = root / "calm", root / "rough", random.Random(0)
    measure(attnjax_command("train", *_FLAGS, f"--workdir={calm}"))
    command = attnjax_command("train", *_FLAGS, f"--workdir={rough}")
    for kill in range(1, kills + 1):
        before = _newest(rough)
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as child:
            if kill % 4 == 1:  # While it starts up.
                time.sleep(moments.uniform(0, 5))
            else:
                while child.poll() is None and _newest(rough) == before:
                    time.sleep(0.01)
                time.sleep(moments.uniform(0, 0.7))
            child.kill()
        if child.returncode >= 0:
            raise SystemExit(f"The run ended by itself before kill {kill}.")
        saving = ", in mid-save" * any(rough.glob("checkpoints/partial*"))
        print(f"Kill {kill}: newest checkpoint {_newest(rough)}{saving}", flush=True)
    measure(command)
    if len({(run / "model" / "model.safetensors").read_bytes() for run in (calm, rough)}) > 1:
        raise SystemExit("The weights differ.")
    print(f"After {kills} kills the weights are bit-identical.")


def _newest(run: Path) -> int:
    return max((int(folder.name) for folder in run.glob("checkpoints/[0-9]*")), default=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().kills, Path(scratch))
