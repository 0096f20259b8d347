"""Tables and figures as LaTeX that needs only the packages booktabs and graphicx.

A float cannot break across pages, and longtable does not work in two columns. So a large table becomes several floats.
"""

import functools
import itertools
import math
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rooftop.display.batching import split_into_batches
from rooftop.display.cells import TableCell
from rooftop.display.tables import Table
from rooftop.exports.latex_text import escape_latex, find_unsupported_characters, measure_text_length

MAX_COLUMN_CHARACTERS, MAX_PAGE_CHARACTERS = 56, 130
"""A table wider than the first limit spans both columns, and one wider than the second is split."""
MAX_CELL_CHARACTERS, MAX_PROSE_CHARACTERS = 28, 80
"""The widths at which an ordinary cell and a prose cell wrap."""
CHARACTER_EM = 0.5
MAX_PAGE_LINES = 34
MAX_CONSECUTIVE_FLOATS = 8
"""LaTeX fails when too many floats are queued for a page."""

_FIT_WIDTH = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
_FIT_HEIGHT = r"\resizebox*{!}{\ifdim\totalheight>.75\textheight.75\textheight\else\totalheight\fi}"


class _Paragraph(NamedTuple):
    text: str
    is_detail: bool


type _ParagraphCell = list[_Paragraph]


def render_table(table: Table, label: str, caption: str) -> str:
    """Render `table` as one float, or several with one number that each fit a page and repeat the headings."""
    limits = [
        MAX_PROSE_CHARACTERS if table.prose and index else MAX_CELL_CHARACTERS for index in range(len(table.columns))
    ]
    header = [
        _split_into_paragraphs(cell, limit) for cell, limit in zip(table.get_heading_cells(), limits, strict=True)
    ]
    rows = [
        [_split_into_paragraphs(cell, limit) for cell, limit in zip(row, limits, strict=True)]
        for row in table.get_row_cells()
    ]
    widths = [
        _measure_column_width(column, limit)
        for column, limit in zip(zip(header, *rows, strict=True), limits, strict=True)
    ]
    key_count = _count_key_columns(table)
    available_width = MAX_PAGE_CHARACTERS - sum(widths[:key_count])
    groups = split_into_batches(range(key_count, len(widths)), lambda index: widths[index] + 2, available_width)
    tabulars: list[str] = []
    for value_indices in groups or [[]]:
        indices = [*range(key_count), *value_indices]
        group_header, *group_rows = ([row[index] for index in indices] for row in (header, *rows))
        tabulars += _iter_latex_tabular_blocks(group_header, group_rows, [widths[index] for index in indices])
    environment = "table*" if sum(width + 2 for width in widths) > MAX_COLUMN_CHARACTERS else "table"
    floats = []
    for float_index, tabular in enumerate(tabulars):
        if float_index:
            heading = f"\\addtocounter{{table}}{{-1}}\\caption[]{{{escape_latex(table.title)} (continued).}}"
        else:
            heading = f"{_render_caption(table.title, caption)}\n\\label{{tab:{label}}}"
        if float_index and not float_index % MAX_CONSECUTIVE_FLOATS:
            floats.append("\\clearpage\n")
        floats.append(
            _render_latex_float_environment(environment, f"\\small\n{heading}\\smallskip\n{_shrink_to_page(tabular)}")
        )
    return "".join(floats)


def render_figure(filename: str, *, label: str, title: str, caption: str, is_wide: bool) -> str:
    graphic = _shrink_to_page(f"\\includegraphics{{{filename}}}")
    return _render_latex_float_environment(
        "figure*" if is_wide else "figure", f"{graphic}\n{_render_caption(title, caption)}\n\\label{{fig:{label}}}"
    )


def _count_key_columns(table: Table) -> int:
    """Return how many leading columns of `table` identify a row: 2 if the first has duplicates, otherwise 1."""
    has_repeated_names = len({row[0] for row in table.rows}) < len(table.rows)
    return 2 if has_repeated_names and len(table.columns) > 1 else 1


def _render_latex_float_environment(environment: str, body: str) -> str:
    return f"\\begin{{{environment}}}[tbp]\n\\centering\n{body}\n\\end{{{environment}}}\n"


def _shrink_to_page(box: str) -> str:
    """Return LaTeX that scales `box` down if it exceeds the page."""
    return f"{_FIT_WIDTH}{{%\n{_FIT_HEIGHT}{{%\n{box}}}}}"


def _render_caption(title: str, caption: str) -> str:
    # The short form is written to a file and read again, which a change of font does not survive.
    short_title = title.translate(dict.fromkeys(map(ord, find_unsupported_characters(title)), "?"))
    return f"\\caption[{escape_latex(short_title)}]{{{escape_latex(caption)}}}"


def _split_into_paragraphs(cell: TableCell, width: int) -> _ParagraphCell:
    """Split the text of `cell` into paragraphs that are at most half a page tall when wrapped to `width`."""
    paragraphs = []
    for index, text in enumerate((cell.main_text, "; ".join(cell.details))):
        for paragraph in filter(str.strip, text.splitlines()):
            mean_character_width = measure_text_length(paragraph) / len(paragraph)
            max_length = int(MAX_PAGE_LINES / 2 * width / mean_character_width)
            paragraphs += [_Paragraph(part, is_detail=index > 0) for part in textwrap.wrap(paragraph, max_length)]
    return paragraphs


def _measure_column_width(column: Iterable[_ParagraphCell], limit: int) -> int:
    return min(limit, max((measure_text_length(paragraph.text) for cell in column for paragraph in cell), default=1))


def _count_wrapped_lines(paragraph: _Paragraph, width: int) -> int:
    return math.ceil(measure_text_length(paragraph.text) / width)


def _measure_row_height(row: Sequence[_ParagraphCell], widths: Sequence[int]) -> float:
    cells = (
        sum(_count_wrapped_lines(paragraph, width) for paragraph in cell)
        for cell, width in zip(row, widths, strict=True)
    )
    return max(1, *cells) + 0.2


def _iter_latex_tabular_blocks(
    header: list[_ParagraphCell], rows: Iterable[list[_ParagraphCell]], widths: Sequence[int]
) -> Iterator[str]:
    max_height = max(MAX_PAGE_LINES - _measure_row_height(header, widths), MAX_PAGE_LINES / 2)
    short_rows = [part for row in rows for part in _split_tall_row(row, widths, max_height)]
    for page in split_into_batches(short_rows, lambda row: _measure_row_height(row, widths), max_height) or [[]]:
        body = "\n\\addlinespace[2pt]\n".join(_render_row(row, widths) for row in page)
        yield (
            f"\\begin{{tabular}}{{{'l' * len(widths)}}}\n\\toprule\n{_render_row(header, widths)}\n\\midrule\n"
            f"{body}\n\\bottomrule\n\\end{{tabular}}"
        )


def _split_tall_row(
    row: Sequence[_ParagraphCell], widths: Sequence[int], max_height: float
) -> Iterator[list[_ParagraphCell]]:
    """Yield `row`, split into consecutive rows if it is taller than `max_height`."""
    batches_by_cell = [
        split_into_batches(cell, functools.partial(_count_wrapped_lines, width=width), max_height)
        for cell, width in zip(row, widths, strict=True)
    ]
    for cells in itertools.zip_longest(*batches_by_cell):
        yield [cell or [] for cell in cells]


def _render_row(row: Sequence[_ParagraphCell], widths: Sequence[int]) -> str:
    return " & ".join(_render_cell(cell, width) for cell, width in zip(row, widths, strict=True)) + " \\\\"


def _render_cell(cell: _ParagraphCell, width: int) -> str:
    texts = [
        f"{{\\footnotesize {escape_latex(text)}}}" if is_detail else escape_latex(text) for text, is_detail in cell
    ]
    if any(_count_wrapped_lines(paragraph, width) > 1 for paragraph in cell):
        paragraphs = "\\par ".join(texts)
        return f"\\parbox[t]{{{width * CHARACTER_EM:g}em}}{{\\raggedright\\strut {paragraphs}\\strut}}"
    if len(texts) > 1:
        lines = " \\\\ ".join(texts)
        return f"\\begin{{tabular}}[t]{{@{{}}l@{{}}}}{lines}\\end{{tabular}}"
    return "".join(texts)
