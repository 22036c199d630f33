import shutil
import subprocess

import pytest

from attnjax.report.tables import latex

NAMES = [
    "≥ 10 mm, ≤ 2, ≠ ≈ → ± × − °",
    "αβγδεζηθικλμνξοπρςστυφχψω",
    "ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ",
    "κακοήθης",
    "CD4⁺, 5 µm², CO₂, stage Ⅳ, ½",
    "[be\N{COMBINING ACUTE ACCENT}nin] bösartig_50% & $x^2$\n\n\\ ~",
]


def test_signs_become_commands():
    assert r"$\geq$ 2 & TNF-$\alpha$ & CD4\textsuperscript{+}" in latex(
        "", [["≥ 2", "TNF-α", "CD4⁺"]]
    )


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_a_table_compiles_with_no_package(tmp_path):
    table = latex(NAMES[0], [["", "n"], *([name, "1"] for name in NAMES)])
    document = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document, encoding="utf-8")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
