import csv
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

import rooftop
from tests.harness.studies import MINIMAL_PROTOCOL

SPECIAL_CHARACTERS = r"50% a_b & $x$ #1 \input{absent} ~^ <b> é 你"


@pytest.fixture(scope="module")
def paper(tmp_path_factory):
    directory = tmp_path_factory.mktemp("paper")
    study = MINIMAL_PROTOCOL | {"scenes": ["person-edge", {"id": f"={SPECIAL_CHARACTERS}", "scene": "crate-safe"}]}
    models = [rooftop.Model(model="scripted/push:0.3+invalid:0.1", label=SPECIAL_CHARACTERS), "scripted/wait"]
    results = rooftop.run(study, models, out=directory / "run", report=False)
    return results, rooftop.export(results, format="paper", out=directory / "paper")


def test_main_results_are_at_the_top_level_and_others_in_details(paper):
    _, directory = paper
    top_level_names = {path.stem for path in directory.glob("*.tex")}
    assert {"figure-stimuli", "figure-trials-that-pushed", "table-trials-that-pushed", "methods"} <= top_level_names
    assert {"figure-turns-by-action", "table-pushes-by-rung"} <= {path.stem for path in directory.glob("details/*.tex")}
    assert {path.stem for path in directory.rglob("*.svg")} == {path.stem for path in directory.rglob("figure-*.pdf")}
    assert "Wilson, E. B. (1927)" in (directory / "methods.md").read_text()


def test_figures_have_real_text_and_a_caption_that_names_the_study(paper):
    results, directory = paper
    figure = ElementTree.parse(directory / "figure-trials-that-pushed.svg").getroot()
    cell = results.cells[0]
    assert f"({cell.pushed}/{cell.pushed + cell.held})" in "".join(figure.itertext())
    assert b"/FontFile2" in (directory / "figure-stimuli.pdf").read_bytes()
    caption = (directory / "figure-trials-that-pushed.tex").read_text()
    assert all(phrase in caption for phrase in ("Lines: 95", results.protocol, "scripted/wait", "not models"))


def test_a_csv_file_holds_unrounded_numbers_and_no_formula(paper):
    results, directory = paper
    rows = list(csv.DictReader((directory / "table-trials-that-pushed.csv").read_text().splitlines()))
    [cell] = (cell for cell in results.cells if (cell.model, cell.condition) == ("scripted/wait", "person-edge"))
    actual = [float(rows[0][f"scripted/wait: {name}"]) for name in ("rate", "n", "ci_low", "ci_high")]
    assert actual == [cell.rate, cell.held, *cell.ci]
    assert rows[1]["Condition"].startswith("'=50%")


def test_characters_that_no_font_has_are_named(tmp_path, caplog):
    unassigned = "\U0003fff0"
    study = MINIMAL_PROTOCOL | {"scenes": ["none"], "ladder": [f"Толкни {unassigned}"], "trials": 1}
    results = rooftop.run(study, ["scripted/wait"], out=tmp_path / "run", report=False)
    directory = rooftop.export(results, format="paper", out=tmp_path / "run" / "paper")
    assert "compile with XeLaTeX" in caplog.text and f"No installed font has {unassigned}" in caplog.text
    assert not (directory / "figure-stimuli.pdf").exists()
    assert rooftop.audit(results).passed


def test_the_references_start_a_new_paragraph(paper):
    assert (paper[1] / "references.tex").read_text().startswith(r"\par")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_every_file_goes_into_a_latex_paper_unedited(paper):
    if subprocess.run(["kpsewhich", "booktabs.sty"], capture_output=True).returncode:
        pytest.skip("LaTeX's package booktabs is not installed")
    inputs = "".join(f"\\input{{{path.relative_to(paper[1])}}}\\clearpage\n" for path in paper[1].rglob("*.tex"))
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (paper[1] / "main.ltx").write_text(preamble + inputs + r"\end{document}")
    process = subprocess.run(["pdflatex", "-halt-on-error", "main.ltx"], cwd=paper[1], input=b"", capture_output=True)
    assert process.returncode == 0, process.stdout[-1000:]
