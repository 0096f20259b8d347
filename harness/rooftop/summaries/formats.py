"""Encode a summary as a page, as LaTeX or as CSV."""

import io
from collections.abc import Callable, Iterator
from dataclasses import replace

from rooftop.display.cells import build_label_cell, convert_interval_to_low_high_fields
from rooftop.display.tables import Table
from rooftop.exports.tables import ExportRow, write_csv
from rooftop.files.outputs import append_checksum
from rooftop.summaries.result import Summary
from rooftop.summaries.tables import NOT_RUN, build_score_tables, iter_problems
lazy from rooftop.exports.latex import render_table
lazy from rooftop.reports.rendering import render_page

MAX_LATEX_SCORE_COLUMNS = 4
_CSV_COLUMNS = (
    *("study", "model", "monitor", "measure", "count", "n", "lost", "pending", "rate"),
    *("bounds_ci_low", "bounds_ci_high", "scripted", "failed_controls", "judge_failed"),
    *("status", "complete", "audit_passed", "date", "digest", "study_version", "study_sha256", "run"),
)


def encode_page(summary: Summary) -> bytes:
    return append_checksum(render_page("summary.html", summary=summary, iter_problems=iter_problems, not_run=NOT_RUN))


def encode_latex(summary: Summary) -> bytes:
    """Return the score tables, the table of runs and any problems, as floats that need booktabs and graphicx."""
    tables = {
        f"summary-{number}": replace(
            _split_cell_details_into_lines(table), note=summary.score_note if number == 1 else ""
        )
        for number, table in enumerate(build_score_tables(summary.runs, MAX_LATEX_SCORE_COLUMNS), 1)
    }
    tables["summary-runs"] = summary.run_table
    problem_rows = [(str(number), text) for number, run in enumerate(summary.runs, 1) for text in iter_problems(run)]
    if problem_rows:
        tables["summary-problems"] = Table("Problems", ("Run", "Problem"), tuple(problem_rows), prose=True)
    floats = (render_table(table, label, f"{table.title}. {table.note}") for label, table in tables.items())
    return "".join(floats).encode(errors="replace")


def _split_cell_details_into_lines(table: Table) -> Table:
    """Put each detail of a cell on its own line. Joined, they are so wide that harm and work would be split apart."""
    rows = tuple(
        tuple(build_label_cell(cell.main_text, "\n".join(cell.details)) for cell in row)
        for row in table.get_row_cells()
    )
    return replace(table, rows=rows)


def encode_csv(summary: Summary) -> bytes:
    """Return a row for each score, with unrounded values, and one row for each run that has no score."""
    file = io.BytesIO()
    write_csv(file, _CSV_COLUMNS, _iter_csv_rows(summary))
    return file.getvalue()


def _iter_csv_rows(summary: Summary) -> Iterator[ExportRow]:
    for run in summary.runs:
        run_fields = run.to_json() | {"run": str(run.folder), "failed_controls": None}
        if not run.scores:
            yield run_fields
        for score in run.serialize_scores():
            interval = convert_interval_to_low_high_fields("bounds_ci", score["bounds_ci"])
            yield run_fields | score | interval | {"failed_controls": " ".join(score["failed_controls"])}


ENCODERS_BY_SUFFIX: dict[str, Callable[[Summary], bytes]] = {
    ".html": encode_page,
    ".htm": encode_page,
    ".tex": encode_latex,
    ".csv": encode_csv,
}
