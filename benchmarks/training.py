"""TALA-Net trained from synthetic files: start-up, an epoch against the bare step, and memory."""

import os
import struct
import tempfile
import time
from pathlib import Path

import contenders
from data import write_images
from measure import attnjax_command, calls_per_second, measure
from tensorboardX.proto.event_pb2 import Event

from attnjax.runtime import allocator

_EPOCHS = 2


def step_times(run: Path) -> list[float]:
    """When each step's loss arrived, from the run's TensorBoard events."""
    content, times = next(run.glob("tensorboard/*")).read_bytes(), {}
    while content:  # A record is a length, a checksum, the event and another checksum.
        end = 12 + struct.unpack_from("<Q", content)[0]
        event, content = Event.FromString(content[12:end]), content[end + 4 :]
        if any(value.tag == "train/loss" for value in event.summary.value):
            times[event.step] = event.wall_time
    return list(times.values())


def main(root: Path) -> None:
    os.environ["ATTNJAX_CACHE"] = str(root / "own-cache")
    allocator.tune()
    case = contenders.CASES["tala_step"]
    step = contenders.ours(case, "float32")
    rates = [calls_per_second(step)]

    os.environ["ATTNJAX_CACHE"] = str(root / "cache")
    images = write_images(root / "images", 700, (320, 320))
    flags = ["--config=tala", f"--config.data.path={images}", f"--config.train.epochs={_EPOCHS}"]
    for kind in ("cold", "warm"):
        start = time.time()
        result = measure(attnjax_command("train", *flags, f"--workdir={root / kind}"))
        rates.append(calls_per_second(step))
        times = step_times(root / kind)
        last_epoch = times[-len(times) // _EPOCHS :]
        rate, bare = (len(last_epoch) - 1) / (last_epoch[-1] - last_epoch[0]), sum(rates[-2:]) / 2
        print(
            f"{kind}: first step after {times[0] - start:.0f} s, peak {result.gigabytes:.2f} GB; "
            f"{rate * case.batch:.1f} images/s, {rate / bare:.0%} of the bare step's",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
