import shutil
import subprocess

import pandas as pd
import pytest

from diag_core.reports import html_report, table_to_csv, table_to_latex

TABLE = pd.DataFrame({"=label": ["=1+1", "<b>50%_a</b>", r"[1] \input{x}"], "shift": [-1.5, 0, 1]})


def test_csv_cells_are_no_formulas_and_numbers_stay_numbers():
    assert table_to_csv(TABLE).decode("utf-8-sig").splitlines()[:2] == ["'=label,shift", "'=1+1,-1.5"]


def test_latex_cells_are_no_commands():
    latex = table_to_latex(TABLE)
    assert r"50\%\_a" in latex and r"\input" not in latex and "\n{}[1]" in latex


def test_html_cells_and_headings_are_no_markup():
    body = html_report("<b>title", [("<b>heading", ["<b>words", TABLE])]).split("<body>")[-1]
    assert "<b>" not in body and body.count("&lt;b&gt;") == 4


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex with booktabs")
def test_latex_compiles_with_every_sign_that_our_tables_use(tmp_path):
    signs = TABLE.assign(**{"Δ (°) ± σ": ["a < b > c", "~^&#$ {x}", "−3 × 10² µm | Größe ≥ λ"]})
    latex = table_to_latex(signs)
    assert "a $<$ b $>$ c" in latex and r"$\Delta$" in latex
    document = rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{latex}\end{{document}}"
    (tmp_path / "table.tex").write_text(document, "utf-8")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "table.tex"], cwd=tmp_path, capture_output=True, input=b""
    )
    assert compiled.returncode == 0, compiled.stdout.decode(errors="replace")
