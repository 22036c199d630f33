"""The notebooks and the docs' example run as they are written."""

import re

import nbclient
import nbformat
import pytest

from attnjax.config import recipes
from tests.samples import ROOT, tiny_config


def test_the_nnx_example():
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "ops.md").read_text(), re.DOTALL)
    exec(code, names := {})
    assert (names["logits"].shape, names["attention"].shape) == ((2, 3), (2, 16, 16))


@pytest.mark.parametrize(("name", "pictures"), [("ops_tour", 4), ("train", 1)])
def test_a_notebook_runs(name, pictures, data, tmp_path):
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    recipes.write_config(tiny_config(data), recipe := tmp_path / "tiny.json")
    for cell in book.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += (
                f"\nDATA, WORKDIR, RECIPE = {str(data), str(tmp_path / 'run'), str(recipe)}"
            )
    nbclient.execute(book, cwd=str(tmp_path), timeout=300, skip_cells_with_tag="install")
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == pictures
    assert ("Epoch 4/4" in str(outputs)) == (name == "train")
