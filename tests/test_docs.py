"""The notebooks and the docs' example run as they are written."""

import re
import runpy
import shlex
from pathlib import Path

import jax
import nbclient
import nbformat
import nibabel
import numpy as np
import pytest
from PIL import Image

from attnjax.config import recipes
from attnjax.data.images import decode
from tests.samples import ROOT, command, ensemble_config, image


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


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
    book = nbformat.read(ROOT / "notebooks" / "tour.ipynb", as_version=4)
    (cell,) = (cell for cell in book.cells if "accelerator" in cell.metadata.get("tags", ()))
    with pytest.raises(RuntimeError, match="is tpu, but JAX runs on the"):
        exec(cell.source, {"ACCELERATOR": "tpu"})


@pytest.mark.slow
def test_the_tour_runs(data, tmp_path):
    book = nbformat.read(ROOT / "notebooks" / "tour.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in book.cells)
    recipes.write_config(ensemble_config(data), recipe := tmp_path / "tiny.json")
    for cell in book.cells:
        if "parameters" in cell.metadata.get("tags", ()):
            cell.source += (
                f"\nDATA, WORKDIR, RECIPE = {str(data), str(tmp_path / 'run'), str(recipe)}"
                "\nimport functools\nfrom attnjax.solving import outlines\n"
                "outlines.fit_decoder = functools.partial(outlines.fit_decoder, most_steps=10)"
                f"\nACCELERATOR = {jax.default_backend()!r}"
            )
    nbclient.execute(book, cwd=str(tmp_path), timeout=300, skip_cells_with_tag="install")
    outputs = [output for cell in book.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 6
    assert (tmp_path / "run" / "report.html").is_file()


@pytest.mark.usefixtures("shallow_densenet")
@pytest.mark.slow
def test_the_library_guide(cv_run):
    exec(
        re.sub('"runs/first"', repr(str(cv_run.workdir)), blocks("library.md", "python")),
        names := {},
    )
    assert set(names["terms"]) == {"loss", "classification", "localization", "entropy"}
    assert names["saliency"].any()


@pytest.mark.whole_report
@pytest.mark.slow
def test_the_tutorials_commands(tmp_path, monkeypatch):
    """On small synthetic sets, and with `best` on three random convolutions."""
    monkeypatch.chdir(tmp_path)
    recipes.write_config(ensemble_config("my_data"), Path("tiny.json"))
    runpy.run_path(str(ROOT / "docs" / "make_lesions.py"))["main"](count=80)
    script = blocks("tutorial.md", "sh").replace("=best", "=tiny.json")
    commands = [shlex.split(line)[1:] for line in script.splitlines() if line[:8] == "attnjax "]
    commands = [arguments for arguments in commands if "scans" not in " ".join(arguments)]
    assert len(commands) >= 5
    for arguments in commands:
        assert arguments[0] == "serve" or command(*arguments) == 0, arguments
    text = (ROOT / "docs" / "tutorial.md").read_text()
    for written in re.findall(r"`((?:runs|predictions|paper[\w-]*)/[^`]+)`", text):
        assert Path(written).exists(), written


def test_the_tutorials_mask_lies_on_the_tumour(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "docs" / "make_scans.py"))["main"](Path("scans"), count=20)
    recipes.write_config(ensemble_config("scans"), Path("tiny.json"))
    for line in blocks("tutorial.md", "sh").replace("=fast", "=tiny.json").splitlines():
        if line.startswith("attnjax ") and "scans" in line:
            assert command(*shlex.split(line)[1:]) == 0, line
    exec(blocks("tutorial.md", "python"), names := {})
    truth = nibabel.as_closest_canonical(nibabel.load("scans/new_truth.nii.gz")).get_fdata()
    assert 2 * (truth * names["mask"]).sum() / (truth + names["mask"]).sum() > 0.5
    assert Path("outlined/overlay.png").is_file()


def test_the_api_page_is_made_from_todays_docstrings():
    made = runpy.run_path(str(ROOT / "docs" / "make_api.py"))["page"]()
    assert made == (ROOT / "docs" / "api.md").read_text(), "Run: python docs/make_api.py"


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_each_link_leads_to_a_heading_or_a_file(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in (re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings)
