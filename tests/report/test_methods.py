import types

import pytest
import yaml

import attnjax
from attnjax.model import saved
from attnjax.report import methods
from tests.samples import ROOT

NOW = attnjax.__version__


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == NOW


def test_further_targets_are_called_what_they_are(case_run):
    card = (case_run.workdir / "model-card.md").read_text()
    assert "Further ridge regressions predicted bar" in card and "attention heads" not in card


@pytest.mark.parametrize(
    ("version", "dtype", "cited", "end"),
    [
        (NOW, "bfloat16", f"(attnjax {NOW})", "fitted in bfloat16 precision."),
        (
            "0.3.9",
            "float32",
            f"(attnjax 0.3.9, evaluated with version {NOW})",
            "float32 precision.",
        ),
        ("", "", f"(an earlier release of attnjax, evaluated with version {NOW})", "frozen."),
    ],
)
def test_the_version_and_the_precision_are_those_of_the_fit(cv_run, version, dtype, cited, end):
    architecture = saved.read(cv_run.workdir).architecture
    fitted = {"fitted_version": version, "fitted_dtype": dtype}
    text = methods._model(
        types.SimpleNamespace(architecture=architecture, shareable=False, **fitted)
    )
    assert cited in text and text.endswith(end)
