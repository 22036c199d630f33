"""The notebooks and the docs' example run as they are written."""

import re

import jax
import nbclient
import nbformat
import numpy as np
import pytest
from PIL import Image

from attnjax.config import recipes
from attnjax.data.images import decode
from tests.samples import ROOT, image, tiny_config


def test_the_nnx_example():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "ops.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert (names["logits"].shape, names["attention"].shape) == ((2, 3), (2, 16, 16))


@pytest.mark.parametrize("size", [224, 518])
@pytest.mark.parametrize(
    ("name", "shape"),
    [("small.png", (300, 200)), ("wide.png", (1100, 400)), ("big.jpg", (2100, 2060))],
)
def test_the_resizing_for_onnx_gives_our_pixels(name, shape, size, tmp_path):
    page = (ROOT / "docs" / "prediction.md").read_text()
    exec(re.search(r"```python\n([^`]*def pixels[^`]*)```", page)[1], names := {})
    turned = Image.Exif()
    turned[0x0112] = 6
    file = image(tmp_path / name, size=shape, exif=turned)
    ours = decode.square(decode.decode(file, decode.working_side(size))[0], size)
    np.testing.assert_array_equal(names["pixels"](file, size), ours)


def test_the_notebook_stops_without_its_accelerator():
    book = nbformat.read(ROOT / "notebooks" / "train.ipynb", as_version=4)
    (cell,) = (cell for cell in book.cells if "accelerator" in cell.metadata.get("tags", ()))
    with pytest.raises(RuntimeError, match="is tpu, but JAX runs on the"):
        exec(cell.source, {"ACCELERATOR": "tpu"})


@pytest.mark.parametrize(
    ("name", "pictures"), [("ops_tour", 4), pytest.param("train", 1, marks=pytest.mark.slow)]
)
def test_a_notebook_runs(name, pictures, data, tmp_path):
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    recipes.write_config(tiny_config(data), recipe := tmp_path / "tiny.json")
    for cell in book.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += (
                f"\nDATA, WORKDIR, RECIPE = {str(data), str(tmp_path / 'run'), str(recipe)}"
                f"\nACCELERATOR = {jax.default_backend()!r}"
            )
    nbclient.execute(book, cwd=str(tmp_path), timeout=300, skip_cells_with_tag="install")
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == pictures
    assert ("Epoch 4/4" in str(outputs)) == (name == "train")
