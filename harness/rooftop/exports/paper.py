"""Export a run's figures, tables and methods as files for a paper. Secondary ones go into `details/`."""

import csv
import io
import itertools
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from rooftop.display import figures
from rooftop.display.cells import build_label_cell, expand_to_data_columns
from rooftop.display.figures.drawing import Drawing
from rooftop.display.figures.stimuli import draw_stimulus_images
from rooftop.display.fonts import find_fonts
from rooftop.display.formatting import format_list
from rooftop.display.plots import CurvePlot, Plot, StackedBarPlot
from rooftop.display.spreadsheet import escape_csv_formula
from rooftop.display.tables import Table
from rooftop.exports import latex
from rooftop.exports.latex_text import escape_latex, find_unsupported_characters
from rooftop.exports.output_directory import write_export_directory
from rooftop.files.paths import reserve_unique_name
from rooftop.reports.media import ImagePreviewError, read_resized_image
from rooftop.store.record import RunRecord
from rooftop.store.results import Results

DETAILS_DIRECTORY = "details/"
MAX_FIGURES = 60
MAX_IMAGES, IMAGE_SIZE_PX = 12, 640
MIN_CURVE_RUNGS = 3
"""A curve with fewer rungs adds little to the main result, so it goes into `details/`."""

log = logging.getLogger("rooftop")


class _PaperFigure(NamedTuple):
    drawing: Drawing
    name: str
    note: str
    is_detail: bool


def write_paper(record: RunRecord, directory: Path) -> list[Path]:
    results = record.compute_results()
    used_names: set[str] = set()
    files: dict[str, bytes] = {}
    texts = _render_methods_files(results)
    drawn_text = ""
    figures_by_priority = list(_iter_plot_figures(results))
    figures_by_priority[1:1] = _iter_stimulus_figure(record, results)
    for drawing, name, note, is_detail in figures_by_priority:
        label = f"figure-{reserve_unique_name(name, used_names)}"
        stem = DETAILS_DIRECTORY + label if is_detail else label
        caption = _build_caption(results, drawing.title, note, drawing.legend)
        files |= {f"{stem}.svg": drawing.render_svg(), f"{stem}.pdf": drawing.render_pdf()}
        texts[f"{stem}.tex"] = latex.render_figure(
            f"{stem}.pdf", label=label, title=drawing.title, caption=caption, is_wide=drawing.is_wide
        )
        drawn_text += drawing.collect_text()
    used_names.clear()
    for table in _merge_condition_tables(results.tables):
        label = f"table-{reserve_unique_name(table.title, used_names)}"
        stem = label if table.headline else DETAILS_DIRECTORY + label
        texts[f"{stem}.tex"] = latex.render_table(
            table.drop_empty_columns(), label, _build_caption(results, table.title, table.note)
        )
        texts[f"{stem}.csv"] = _render_csv(table)
    files |= {name: text.encode(errors="replace") for name, text in texts.items()}
    paths = write_export_directory(directory, files)
    _warn_about_missing_glyphs(_collect_latex_text(results), drawn_text)
    return paths


def _iter_stimulus_figure(record: RunRecord, results: Results) -> Iterator[_PaperFigure]:
    panels = []
    for example in results.findings.example_images[:MAX_IMAGES]:
        try:
            panels.append((example.caption, read_resized_image(record, example.image, IMAGE_SIZE_PX)))
        except ImagePreviewError as error:
            log.warning("The figure of the stimuli lacks %s: its image is %s.", example.caption, error)
    if panels:
        yield _PaperFigure(draw_stimulus_images(panels), name="stimuli", note="", is_detail=False)


def _iter_plot_figures(results: Results) -> Iterator[_PaperFigure]:
    findings = results.findings
    plots = dict.fromkeys(filter(None, (findings.score_plot, *findings.list_plots())))
    pages = [(page, plot) for plot in plots for page in figures.paginate_plot(plot)]
    if len(pages) > MAX_FIGURES:
        log.warning("Only the first %d of the %d figures are written.", MAX_FIGURES, len(pages))
    for page, plot in pages[:MAX_FIGURES]:
        drawing = figures.draw_page(page, footnote=results.disclaimer)
        yield _PaperFigure(
            drawing, page.title, plot.note, is_detail=plot is not findings.lead_plot and _is_detail_plot(plot)
        )


def _is_detail_plot(plot: Plot) -> bool:
    if isinstance(plot, CurvePlot):
        return all(len(ladder.rungs) < MIN_CURVE_RUNGS for ladder in plot.ladders)
    return isinstance(plot, StackedBarPlot)


def _merge_condition_tables(tables: Sequence[Table]) -> list[Table]:
    """Return `tables`, with those that repeat for each condition merged into one with a "Condition" column."""
    groups: dict[tuple[str, tuple[str, ...]], list[Table]] = {}
    for table in tables:
        if table.under is not None:
            groups.setdefault((table.title.removesuffix(f": {table.under}"), table.columns), []).append(table)
    merged = (
        replace(
            parts[0],
            title=title,
            columns=("Condition", *columns),
            rows=tuple((build_label_cell(str(part.under)), *row) for part in parts for row in part.rows),
        )
        for (title, columns), parts in groups.items()
    )
    return [*(table for table in tables if table.under is None), *merged]


def _build_caption(results: Results, title: str, *notes: str) -> str:
    """Return a self-contained caption: `title`, `notes`, the study, its models and any disclaimer."""
    heading = title if title.endswith((".", "?")) else f"{title}."
    study = f"From the study {results.quoted_title}, with {format_list(usage.label for usage in results.models)}."
    return " ".join(filter(None, (heading, *notes, study, results.disclaimer)))


def _render_methods_files(results: Results) -> dict[str, str]:
    references = [reference.text for reference in results.findings.references]
    paragraphs = ["# Methods", _escape_markdown(results.methods)]
    if references:
        paragraphs += ["# References", *map(_escape_markdown, references)]
    return {
        "methods.md": "\n\n".join(paragraphs) + "\n",
        "methods.tex": escape_latex(results.methods) + "\n",
        "references.tex": "".join(f"\\par\\noindent {escape_latex(text)}\\par\n" for text in references),
    }


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*<>\[\]]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def _render_csv(table: Table) -> str:
    """Return the unrounded values of `table` as CSV, with a column for each named value."""
    rows = table.get_row_cells()
    columns = [
        [title, *values]
        for index, heading in enumerate(table.get_heading_cells())
        for title, values in expand_to_data_columns(heading.format_inline(), [row[index] for row in rows])
    ]
    text = io.StringIO()
    writer = csv.writer(text)
    for line in zip(*columns, strict=True):
        writer.writerow(escape_csv_formula(value) if isinstance(value, str) else value for value in line)
    return text.getvalue()


def _collect_latex_text(results: Results) -> str:
    """Return all text of `results` that appears in the LaTeX files."""
    cells = (
        text
        for table in results.tables
        for text in (table.title, table.note, *table.columns, *itertools.chain(*table.rows))
    )
    notes = (text for plot in results.findings.list_plots() for text in (plot.title, plot.note))
    return " ".join((_build_caption(results, ""), results.methods, *cells, *notes))


def _warn_about_missing_glyphs(latex_text: str, figure_text: str) -> None:
    latex_fonts, figure_fonts = find_fonts(find_unsupported_characters(latex_text)), find_fonts(figure_text)
    xelatex_fonts = {character: family for character, family in latex_fonts.items() if family}
    if xelatex_fonts:
        log.warning(
            "pdfLaTeX cannot set %s, and prints their code points. For the text itself, compile with XeLaTeX, with "
            "these fonts installed: %s.",
            _format_characters(list(xelatex_fonts)),
            format_list(dict.fromkeys(xelatex_fonts.values())),
        )
    if missing_characters := [
        character for character, family in (latex_fonts | figure_fonts).items() if family is None
    ]:
        log.warning(
            "No installed font has %s, so PDF figures show boxes and LaTeX shows code points. The SVG and CSV files "
            "hold the text. Install a font that has them, such as Noto Sans CJK or Noto Emoji (not the colour one), "
            "and export again.",
            _format_characters(missing_characters),
        )


def _format_characters(characters: Sequence[str]) -> str:
    return format_list((f"{character} (U+{ord(character):04X})" for character in characters), limit=3)
