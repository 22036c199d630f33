"""Small synthetic data, a small network, and ways to run the command line."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from PIL import Image

import attnjax
from attnjax import cli
from attnjax.config import Config, DataConfig, ModelConfig
from attnjax.config.flags import overridden
from attnjax.config.resolution import resolve_data
from attnjax.config.settings import Caching
from attnjax.data.dataset import read_dataset
from attnjax.data.store import ImageStore
from attnjax.decisions.labels import Labels
from attnjax.decisions.policy import Policy
from attnjax.model.core import Model
from attnjax.nn import factory, weights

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
    return overridden(attnjax.get_config("guided_resnet"), _settings(data, overrides).items())


def ensemble_config(data, **overrides):
    """`best` on three random convolutions, which stay frozen."""
    frozen = {"model.backbone": "vgg19", "model.weights": "random", "model.frozen": "3"}
    settings = _settings(data, {"model.attention_layers": 3} | frozen | overrides)
    return overridden(attnjax.get_config("best"), settings.items())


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


def two_kinds(folder, count=108, first_seed=0, tint=0):
    """A manifest of `normal`, `red` and `blue` images, three to a patient. A third is for tests."""
    rows = ["image,label,group,split,site,xmin,ymin,xmax,ymax"]
    folder.mkdir(parents=True)
    for index in range(count):
        label, seed, patient = ("normal", "red", "blue")[index % 3], first_seed + index, index // 3
        pixels, box = (noise(seed), ("",) * 4) if label == "normal" else spot(seed)
        pixels = pixels[..., ::-1] if label == "blue" else pixels
        tinted = np.clip(pixels + np.array([tint, 0, 0]), 0, 255).astype(np.uint8)
        Image.fromarray(tinted).save(folder / f"{PLANTED}-{index:03}.png")
        split, site = ("train", "val", "test")[patient % 3], ("north", "South")[patient % 2]
        cells = (f"{PLANTED}-{index:03}.png", label, f"{PLANTED}{seed // 3}", split, site, *box)
        rows.append(",".join(map(str, cells)))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def edited(kinds, folder, edit):
    """A copy whose manifest's rows, as lists of cells, went through `edit`."""
    manifest = shutil.copytree(kinds, folder / "data") / "manifest.csv"
    header, *lines = manifest.read_text().splitlines()
    table = edit([line.split(",") for line in lines])
    manifest.write_text("\n".join([header, *map(",".join, table)]))
    return manifest


def whole_cases(folder, count=144):
    """A spot is ill only in a smoker. A dark bar is marked in `bar`, but for some blanks."""
    rows = ["image;label;split;Smoker;age;ward;bar;xmin;ymin;xmax;ymax"]
    folder.mkdir(parents=True)
    for index in range(count):
        has_spot, smokes, has_bar = (index >> bit & 1 for bit in range(3))
        pixels, box = spot(index) if has_spot else (noise(index), ("",) * 4)
        pixels[32:38, index % 20 : index % 20 + 24] *= np.uint8(1 - has_bar)
        Image.fromarray(pixels).save(folder / f"{index:03}.png")
        label, split = ("normal", "ill")[has_spot & smokes], "test" if index < 32 else "train"
        age = f"{30 + index * 7 % 41},5" if index % 9 else "not available"
        ward = PLANTED if index == 40 else ("east", "West & east")[index % 7 % 2]
        bar = ("no", "Yes")[has_bar] if index % 5 else ""
        cells = (f"{index:03}.png", label, split, ("NO", "yes")[smokes], age, ward, bar, *box)
        rows.append(";".join(map(str, cells)))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def exam_slices(seed, count, is_ill):
    """Noise, with a spot in two neighbouring slices if it is ill. Each has its box or None."""
    first = np.random.default_rng(seed).integers(count - 1)
    return [
        spot(100 * seed + n)
        if is_ill and first <= n <= first + 1
        else (noise(100 * seed + n), None)
        for n in range(count)
    ]


def exams(folder, count=48, first_seed=0):
    """A manifest of `normal` and `cancer` exams, two to a patient, of 4 to 7 slices each."""
    rows = ["image,label,exam,group,split,xmin,ymin,xmax,ymax"]
    folder.mkdir(parents=True)
    for index in range(count):
        seed, label = first_seed + index, ("normal", "cancer")[index % 2]
        split = "test" if index >= 0.75 * count else "train"
        for n, (pixels, box) in enumerate(exam_slices(seed, 4 + index // 2 % 4, index % 2)):
            Image.fromarray(pixels).save(folder / f"e{seed}_{n}.png")
            cells = (
                f"e{seed}_{n}.png",
                label,
                f"e{seed}",
                f"p{seed // 2}",
                split,
                *(box or ("",) * 4),
            )
            rows.append(",".join(map(str, cells)))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def with_findings(seed):
    """Noise with any of a red Mass, a blue Nodule and a dark Line, and the boxes of those."""
    pixels, random, boxes = noise(seed), np.random.default_rng([seed, 1]), {}
    sides = random.permutation([2, 28])
    for bit, (name, channel) in enumerate((("Mass", 0), ("Nodule", 2))):
        if seed >> bit & 1:
            x, y = sides[bit] + random.integers(6), random.integers(2, 18)
            pixels[y : y + 12, x : x + 12, channel] += 110
            boxes[name] = (x, y, x + 12, y + 12)
    if seed >> 2 & 1:
        pixels[33:38, 10:36] = 0
        boxes["Line"] = ("",) * 4
    return pixels, boxes


def findings(folder, count=112, first_seed=0):
    """A manifest with a row for each finding. For every seventh image, the Line is unknown."""
    rows = ["image,label,group,split,xmin,ymin,xmax,ymax"]
    folder.mkdir(parents=True)
    for index in range(count):
        seed = first_seed + index
        pixels, boxes = with_findings(seed)
        Image.fromarray(pixels).save(folder / f"{seed}.png")
        if index % 7 == 6:
            boxes = {name: box for name, box in boxes.items() if name != "Line"}
            boxes["Line?"] = ("",) * 4
        split = "test" if index < 32 else "train"
        for label, box in (boxes or {"No Finding": ("",) * 4}).items():
            cells = f"{seed}.png", label, f"p{seed // 2}", split, *box
            rows.append(",".join(map(str, cells)))
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def data_settings(**fields):
    return resolve_data(DataConfig(**fields))


def store(size=32, memory_mb=0, disk_mb=0, **more):
    return ImageStore(size, Caching(memory_cache_mb=memory_mb, disk_cache_mb=disk_mb), **more)


def read(path, **fields):
    return read_dataset(data_settings(path=str(path), **fields).source, store())


def notices(dataset):
    return {notice.kind: notice for notice in dataset.notices}


def write(file, content):
    """Text, bytes, or anything else as JSON."""
    file.parent.mkdir(parents=True, exist_ok=True)
    content = content if isinstance(content, str | bytes) else json.dumps(content)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return file


def images(folder, *names):
    for name in names:
        image(folder / name)
    return folder


def labels(dataset):
    return {record.name: record.label for record in dataset.records}


def warned(dataset):
    """All that the warnings and errors say and name."""
    loud = (notice for notice in dataset.notices if notice.severity != "info")
    return "\n".join(line for f in loud for line in (f.message, *f.images, *f.details))


def rows(file):
    with file.open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def weights_of(workdir):
    return (workdir / "model" / "model.safetensors").read_bytes()


def _built(size, field_of_view, fields):
    data = DataConfig(image_size=size, field_of_view=field_of_view)
    model = ModelConfig(**{"weights": "random"} | fields)
    settings, backbone = factory.settle(Config(data=data, model=model))
    return settings.architecture, factory.network(settings.architecture, backbone, 3)


def network(size=32, field_of_view="full", **fields):
    """For three classes, and with random weights unless others are named."""
    return _built(size, field_of_view, fields)[1]


def variables(network, size, seed=0):
    return weights.pretrained(network, weights.random_variables(network, size, seed))


def untrained(size=32, field_of_view="full", **fields):
    architecture, built = _built(size, field_of_view, fields)
    known = Labels(("a", "b", "normal"), ("normal",))
    return Model(architecture, built, variables(built, size), known, Policy(temperature=1.5))


def ensemble(size=32, **fields):
    """A solved model of all members, with every head's weight drawn at random."""
    members = ("attention", "patches", "locator", "zoom")
    frozen = {"backbone": "vgg19", "frozen": 3, "attention_layers": (2, 3), "members": members}
    model, random = untrained(size, **frozen | fields), np.random.default_rng(0)
    fitted = model.variables["params"]
    fitted |= {name: zeros for name, zeros in model.network.unfitted().items() if name in fitted}
    for weight in [*jax.tree.leaves(fitted["heads"]), fitted["locator"]]:
        weight += random.normal(0, 0.1, weight.shape)
    return model


def command(*arguments):
    """Runs the command line in this process, and returns its exit code."""
    return cli.main(list(map(str, arguments)))


# Like a user's, the process has no PyTorch, which tensorboardX would import. It draws no charts.
_BRIEFLY = """
import runpy, sys

class NoTorch:
    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, NoTorch())
import attnjax.workflows.reporting
attnjax.workflows.reporting.draw_charts = lambda *_: {}
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def launch(*arguments, **options):
    """Starts launch/train.py as a real process."""
    return subprocess.Popen(
        [sys.executable, "-c", _BRIEFLY, str(ROOT / "launch" / "train.py"), *map(str, arguments)],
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
