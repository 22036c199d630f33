"""Small synthetic data, a small network, and ways to run the command line."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import attnjax
from attnjax import cli, fields
from attnjax.config import Config, DataConfig, ModelConfig, resolve
from attnjax.data.dataset import read_dataset
from attnjax.data.store import ImageStore
from attnjax.inference.model import Model
from attnjax.models import networks, weights

ROOT = Path(__file__).parents[1]
PLANTED = "Zephyrine"  # Stands for a patient's name: it is in paths, groups, a column and EXIF.
# Guided attention on the first block of the DenseNet: it compiles in seconds.
TINY = {
    "model.backbone": "densenet",
    "model.attention_layers": "1",
    "data.image_size": "32",
    "train.batch_size": "8",
    "train.epochs": "4",
    "train.learning_rate": "0.02",
}


def tiny_config(data, **overrides):
    config = attnjax.get_config("guided_resnet")
    for name, value in _settings(data, overrides).items():
        fields.assign(config, name, value)
    return config


def tiny_flags(data, **overrides):
    settings = _settings(data, overrides).items()
    return ["--config=guided_resnet", *(f"--config.{name}={value}" for name, value in settings)]


def _settings(data, overrides):
    """`train__epochs` stands for train.epochs."""
    named = {name.replace("__", "."): str(value) for name, value in overrides.items()}
    return TINY | {"data.path": str(data)} | named


def noise(seed, size=(48, 40)):
    return np.random.default_rng(seed).integers(40, 140, (size[1], size[0], 3), dtype=np.uint8)


def image(file, seed=None, size=(48, 40), **options):
    """Writes a picture that is like no other."""
    file.parent.mkdir(parents=True, exist_ok=True)
    seed = list(os.fsencode("/".join(file.parts[-3:]))) if seed is None else seed
    Image.fromarray(noise(seed, size)).save(file, **options)
    return file


def spot(seed):
    """Noise with a red square, and the square's box."""
    pixels, (x, y) = noise(seed), np.random.default_rng(seed).integers(2, 26, 2).tolist()
    pixels[y : y + 12, x : x + 12, 0] += 110
    return pixels, (x, y, x + 12, y + 12)


def spots(folder, splits=(("train", 48), ("val", 32), ("test", 24)), first_seed=0):
    """A manifest of `normal` and `spot` images, two to a patient."""
    (folder / PLANTED).mkdir(parents=True)
    exif = Image.Exif()
    exif[0x013B] = PLANTED
    rows = ["image,label,group,split,site,doctor,xmin,ymin,xmax,ymax"]
    for index, split in enumerate((s for s, count in splits for _ in range(count)), first_seed):
        pixels, box = spot(index) if index % 2 else (noise(index), ("",) * 4)
        name = f"{PLANTED}/{PLANTED}-{index:03}.png"
        Image.fromarray(pixels).save(folder / name, exif=exif)
        label, site = ("normal", "spot")[index % 2], ("north", "south")[index // 2 % 2]
        cells = (name, label, f"{PLANTED}{index // 2}", split, site, f"{PLANTED}{index % 3}", *box)
        rows.append(",".join(map(str, cells)))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def read(path, **settings):
    config = DataConfig(path=str(path), image_size=32, **settings)
    return read_dataset(config, ImageStore.for_config(config))


def findings(dataset):
    return {finding.kind: finding for finding in dataset.findings}


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def weights_of(workdir):
    return (workdir / "model" / "model.safetensors").read_bytes()


def untrained(size=32, **fields):
    """A model with random weights."""
    config = Config(model=ModelConfig(weights="random", **fields))
    config.data.image_size = max(size, 32)
    network = networks.build(resolve(config).model, 3)
    variables = weights.initial_variables(network, size, seed=0)
    return Model(network, variables, ("a", "b", "normal"), ("normal",), size, temperature=1.5)


def command(*arguments):
    """Runs the command line in this process, and returns its exit code."""
    return cli.main(list(map(str, arguments)))


def launch(*arguments, **options):
    """Starts launch/train.py as a real process."""
    return subprocess.Popen(
        [sys.executable, str(ROOT / "launch" / "train.py"), *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        **options,
    )


def wait_for(process, text):
    seen = []
    for line in process.stdout:
        if text in line:
            return
        seen.append(line)
    raise AssertionError(f"It ended without printing {text!r}:\n{''.join(seen)}")


def finish(process, code=0):
    try:
        output = process.communicate(timeout=300)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    return output
