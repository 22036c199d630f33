"""`attnjax predict` on a synthetic video as long as a capsule exam, against the bare network."""

import argparse
import tempfile
from pathlib import Path

import av
import cv2
import jax
import numpy as np
from measure import attnjax_command, calls_per_second, measure

from attnjax.data import synthetic
from attnjax.model import saved
from attnjax.model.core import Model
from attnjax.model.forward import forward
from attnjax.runtime import allocator


def write_video(file: Path, count: int) -> Path:
    """336 px frames, in scenes of 20. One scene in ten has a lesion."""
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", rate=2, options={"qmax": "4"})
        stream.codec_context.width = stream.codec_context.height = 336
        for scene in range(count // 20):
            pixels = synthetic.draw_frame(3 * scene + (scene % 10 == 0) * (1 + scene // 10 % 2))[0]
            pixels = cv2.resize(pixels, (336, 336))
            for shift in range(20):
                frame = av.VideoFrame.from_ndarray(np.roll(pixels, shift // 4, 0), format="rgb24")
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return file


def bare_rate(model: Model) -> float:
    variables = jax.device_put(model.variables)
    images = jax.numpy.zeros((8, model.image_size, model.image_size, 3), np.uint8)
    running = jax.block_until_ready(forward(*model.program, variables, images))

    def next_batch() -> None:
        # Two batches in flight, as in `attnjax predict`: one alone leaves a core partly idle.
        nonlocal running
        finished, running = running, forward(*model.program, variables, images)
        jax.block_until_ready(finished)

    return len(images) * calls_per_second(next_batch)


def main(run: str, frames: int, root: Path) -> None:
    allocator.tune()
    model = saved.read(run)
    rates = [bare_rate(model)]
    for count in (frames // 10, frames):
        video = write_video(root / f"{count}.mp4", count)
        result = measure(attnjax_command("predict", run, video, f"--out={root / 'out'}"))
        rates.append(bare_rate(model))
        rate, bare = count / result.seconds, np.mean(rates[-2:])
        print(
            f"{count} frames at {model.image_size} px: {result}; {rate:.1f} frames/s, "
            f"{rate / bare:.0%} of the bare network's {bare:.1f}, start-up included",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a trained TALA-Net")
    parser.add_argument("--frames", type=int, default=55_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(options.run, options.frames, Path(scratch))
