"""Render results as HTML for a notebook. All text from users and models is escaped."""

from collections.abc import Iterable
from html import escape

from rooftop.display.cells import TableCell
from rooftop.display.tables import Table

MAX_ROWS = 200


def render_notebook_html(
    title: str,
    sentences: Iterable[str],
    tables: Iterable[Table],
    notes: Iterable[str],
    first_table: Table | None = None,
) -> str:
    parts = [
        f"<h4>{escape(title)}</h4>",
        _render_table(first_table) if first_table else "",
        *(f"<p>{escape(sentence)}</p>" for sentence in sentences if sentence),
        *map(_render_table, tables),
        *(f"<p><small><b>Note:</b> {escape(note)}</small></p>" for note in notes),
    ]
    # Without these classes, Jupyter would set the text between two dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _render_table(table: Table) -> str:
    rows = "".join(_render_row("td", row) for row in table.get_row_cells()[:MAX_ROWS])
    truncation_note = f" The first {MAX_ROWS} of {len(table.rows):,} rows." if len(table.rows) > MAX_ROWS else ""
    return (
        f"<table><caption><b>{escape(table.title)}</b></caption>"
        f"<thead>{_render_row('th', table.get_heading_cells())}</thead>"
        f"<tbody>{rows}</tbody></table><p><small>{escape(table.note)}{truncation_note}</small></p>"
    )


def _render_row(tag: str, cells: Iterable[TableCell]) -> str:
    style = "text-align: left; white-space: pre-line"
    return "<tr>" + "".join(f'<{tag} style="{style}">{_render_cell(cell)}</{tag}>' for cell in cells) + "</tr>"


def _render_cell(cell: TableCell) -> str:
    return escape(cell.main_text) + "".join(f"<br><small>{escape(detail)}</small>" for detail in cell.details)
