"""Says how to turn a file of arrays, as MedMNIST publishes them, into class folders."""

from pathlib import Path

_SCRIPT = """
import numpy, pathlib, PIL.Image
file = pathlib.Path({file!r})
arrays = numpy.load(file, allow_pickle=False)
for split in [key.removesuffix("_images") for key in arrays if key.endswith("_images")]:
    for n, (pixels, label) in enumerate(zip(arrays[split + "_images"], arrays[split + "_labels"])):
        folder = file.with_suffix("") / split / str(label.item())
        folder.mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(pixels).save(folder / (split + str(n) + ".png"))"""


def how_to_unpack(file: Path) -> str:
    return (
        f"{file} holds arrays, and attnjax reads image files. If they are 2-D images with one "
        "class each, named as MedMNIST's train_images and train_labels are, convert them with "
        f"this Python program. Then give {file.with_suffix('')} as the data.\n"
        + _SCRIPT.format(file=str(file))
    )
