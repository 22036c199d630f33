import json
import types
from collections import Counter

import pytest
import yaml

import attnjax
from attnjax.model import saved
from attnjax.report.methods import model
from tests.samples import ROOT

NOW = attnjax.__version__


def test_the_citation_has_the_packages_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == NOW


def test_each_kind_of_run_counts_what_it_fitted_on_and_what_it_scored(each_run):
    kind, run = each_run
    text = (run.workdir / "methods.md").read_text()
    records = json.loads((run.workdir / "records.json").read_text())["records"]
    sizes = Counter({row["exam"] or row["name"]: row["split"] for row in records}.values())
    unit = "exams" if kind == "exam_run" else "images"
    assert f"development data had {sizes['train'] + sizes['val']} {unit} (" in text
    assert f"test split had {run.metrics['test'][unit]['value']} {unit} (" in text
    is_trained = kind == "run"
    held = f"trained on {sizes['train']} of them, and {sizes['val']} served for validation"
    assert (held in text, "epochs" in text) == (is_trained, is_trained)
    assert ("fitted on all of them" in text, "5-fold" in text) == (not is_trained, not is_trained)
    assert ("drawn at random, stratified" in text, "age was missing" in text) == (
        False,
        kind == "case_run",
    )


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
    text = model.network(
        types.SimpleNamespace(architecture=architecture, shareable=False, **fitted)
    )
    assert cited in text and text.endswith(end)
