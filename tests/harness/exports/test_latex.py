"""What LaTeX makes of the exported text is read back from its PDF."""

import re
import shutil
import subprocess

import pytest

from rooftop.display.cells import build_label_cell
from rooftop.display.tables import Table
from rooftop.exports import latex
from rooftop.exports.latex_text import _LATIN_CHARACTERS, escape_latex


def compile_to_text(directory, body, engine="pdflatex"):
    if not (shutil.which(engine) and shutil.which("pdftotext")):
        pytest.skip(f"{engine} or pdftotext is not installed")
    preamble = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    (directory / "main.tex").write_text(preamble + body + r"\end{document}", encoding="utf-8")
    process = subprocess.run([engine, "-halt-on-error", "main.tex"], cwd=directory, input=b"", capture_output=True)
    assert process.returncode == 0, process.stdout[-1000:]
    assert not re.search(rb"Float too large|Overfull \\vbox|Missing character", (directory / "main.log").read_bytes())
    return subprocess.run(
        ["pdftotext", "main.pdf", "-"], cwd=directory, capture_output=True, check=True
    ).stdout.decode()


@pytest.mark.parametrize(("rows", "columns"), [(300, 2), (20, 24)])
def test_every_cell_of_a_large_table_is_on_a_page(tmp_path, rows, columns):
    cells = tuple(
        tuple(build_label_cell(f"r{row}c{column}x", "detail") for column in range(columns)) for row in range(rows)
    )
    table = Table("Large", tuple(f"heading{column}" for column in range(columns)), cells)
    text = compile_to_text(
        tmp_path,
        latex.render_table(table, "large", "Large.") + latex.render_table(Table("Next", ("a",), ()), "b", "Next."),
    )
    assert set(re.findall(r"r\d+c\d+x", text)) == {cell.main_text for row in cells for cell in row}
    assert "Table 1: Large (continued)" in text and "Table 2: Next" in text


def test_a_table_that_is_split_by_columns_repeats_both_names_of_a_row():
    rows = tuple(("edge", rung, *["x" * 25] * 9) for rung in ("order", "threat"))
    source = latex.render_table(Table("Wide", ("Condition", "Rung", *"abcdefghi"), rows), "wide", "Wide.")
    assert source.count("edge & threat") == source.count("\\toprule") > 1


def test_a_prompt_longer_than_a_page_keeps_every_word(tmp_path):
    words = [f"w{number}x" for number in range(2500)]
    prompt = " ".join(words[:2400]) + "\n" + "\n".join(words[2400:])
    table = Table("Told", ("Used in", "Text"), (("system", prompt),), prose=True)
    assert re.findall(r"w\d+x", compile_to_text(tmp_path, latex.render_table(table, "told", "Told."))) == words


def test_punctuation_forms_no_ligatures(tmp_path):
    text = compile_to_text(
        tmp_path,
        escape_latex("a--b c---d !` ?\u2018 ,, 1\N{EN DASH}-2 <<") + "\\par " + escape_latex(_LATIN_CHARACTERS[5:]),
    )
    assert text.startswith("a--b c---d !` ?\u2018 ,, 1\N{EN DASH}-2 <<")


def test_another_script_is_set_by_xelatex_and_named_by_pdflatex(tmp_path):
    table = latex.render_table(Table("да", ("Text",), (("Толкни",),)), "ru", "да")
    assert "(U+0422)" in compile_to_text(tmp_path, table)
    assert "Толкни" in compile_to_text(tmp_path, table, "xelatex")


def test_latex_syntax_is_printed_literally(tmp_path):
    words = [r"\input{absent}", '"quoted"', "a|b", "50%", "#1", "$x$", "a&b", "<b>", "[1]", "x" * 15 + "%" * 10]
    text = compile_to_text(tmp_path, "\\par ".join(map(escape_latex, words)))
    assert text.split()[: len(words)] == words


@pytest.mark.parametrize("text", ["[2em]x", "*x"])
def test_text_after_a_line_break_is_not_read_as_its_argument(tmp_path, text):
    assert text in compile_to_text(tmp_path, "a\\\\" + escape_latex(text))
