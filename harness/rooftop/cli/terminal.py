"""Terminal output. Text from a user or a model is never parsed as markup, and its control characters are escaped."""

import contextlib
import json
import logging
import os
import re
import shlex
import sys
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TextIO

import typer
lazy from rich import box
lazy from rich.console import Console
lazy from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
lazy from rich.table import Table as RichTable
lazy from rich.text import Text

from rooftop.errors import InputError, RooftopError
lazy from rooftop.display.cells import TableCell
lazy from rooftop.display.tables import Table

MAX_COLUMN_WIDTH = 22
COMPACT_TABLE_WIDTH = 100
LOG_INTERVAL_S = 30

_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_json_stream: TextIO | None = None


def escape_control_characters(text: object) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def create_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):
        stream.reconfigure(errors="replace")
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=None if stream.isatty() else 120)


def print_line(text: object = "", style: str | None = None, stderr: bool = False) -> None:
    create_console(stderr).print(escape_control_characters(text), style=style, soft_wrap=True)


def print_paragraph(prose: str, style: str | None = None) -> None:
    """Print `prose`, wrapped between words on a terminal and unwrapped in a file or a pipe."""
    console, lines = create_console(), escape_control_characters(prose).split("\n")
    if console.is_terminal:
        lines = [textwrap.fill(line, console.width, break_long_words=False, break_on_hyphens=False) for line in lines]
    print_line("\n".join(lines), style)


def print_hint(*command: object, reason: str) -> None:
    print_line(f"hint: {shlex.join(['rooftop', *map(str, command)])}    # {reason}", "cyan")


def reserve_stdout_for_json() -> None:
    """Redirect all output of this process and its children to standard error, except that of `print_json`."""
    global _json_stream
    _json_stream = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=1), file=_json_stream, flush=True)


def print_table(table: Table) -> None:
    """Print a table, in several parts where its columns are too many for the terminal."""

    def format_cell(cell: TableCell) -> Text:
        return Text.assemble(
            escape_control_characters(cell.main_text),
            *((f"\n{escape_control_characters(detail)}", "dim") for detail in cell.details),
        )

    console, rows = create_console(), table.get_row_cells()
    widths = [
        3 + min(MAX_COLUMN_WIDTH, max(len(line.text) for cell in column for line in cell.lines))
        for column in zip(table.get_heading_cells(), *rows, strict=True)
    ]
    has_multiline_rows = table.prose or any(cell.details for row in rows for cell in row)
    print_line(f"\n{table.title}", "bold")
    for column_group in _split_columns_by_width(widths, console.width + MAX_COLUMN_WIDTH // 2):
        grid = RichTable(box=box.HORIZONTALS, show_lines=has_multiline_rows, pad_edge=False, border_style="dim")
        for column in column_group:
            grid.add_column(Text(escape_control_characters(table.columns[column])), overflow="fold")
        for row in rows:
            grid.add_row(*(format_cell(row[column]) for column in column_group))
        console.print(grid)
    if table.note:
        print_paragraph(table.note, "dim")


def _split_columns_by_width(widths: Sequence[int], max_width: int) -> list[list[int]]:
    """Split the column indices into groups of total width at most `max_width`. Each group repeats column 0."""
    groups = [[0]]
    for column in range(1, len(widths)):
        total_width = sum(widths[index] for index in (*groups[-1], column))
        if len(groups[-1]) > 1 and total_width > max_width:
            groups.append([0])
        groups[-1].append(column)
    return groups


def print_compact_tables(tables: Sequence[Table]) -> None:
    """Print `tables` of one-line cells under each other, without borders and with aligned columns."""
    grid = RichTable.grid(padding=(0, 2))
    for _ in range(max(len(table.columns) for table in tables)):
        grid.add_column(overflow="fold")
    for table in tables:
        grid.add_row(*(Text(escape_control_characters(heading), "bold") for heading in table.columns))
        for row in table.rows:
            grid.add_row(*(Text(escape_control_characters(cell)) for cell in row))
    console = create_console()
    console.print(grid, width=None if console.is_terminal else COMPACT_TABLE_WIDTH)
    print_paragraph(" ".join(table.note for table in tables).strip(), "dim")


@contextlib.contextmanager
def handle_user_errors(as_json: bool = False, interrupted: str = "Interrupted.") -> Iterator[None]:
    """Convert a user error in the block to a message and an exit status. `interrupted` is the message for Ctrl-C."""
    try:
        yield
    except KeyboardInterrupt:
        message, status = interrupted, 130
    except RooftopError as error:
        message = str(error)
        status = 2 if isinstance(error, InputError) else 1
    except BrokenPipeError:
        raise
    except OSError as error:
        message, status = f"{error.filename or 'The system'}: {error.strerror or error}.", 2
    else:
        return
    print_line(message if status == 130 else f"error: {message}", "red", stderr=True)
    if as_json:
        print_json({"error": message})
    raise typer.Exit(status)


class _ConsoleLogHandler(logging.Handler):
    def __init__(self, on_stage: Callable[[str], None], console: Console) -> None:
        super().__init__()
        self._on_stage, self._console = on_stage, console

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno > logging.INFO:
            self._console.print(escape_control_characters(record.getMessage()), style="yellow")
        else:
            self._on_stage(record.getMessage())


@contextlib.contextmanager
def show_progress(title: str) -> Iterator[Callable[..., None]]:
    """Yield a function of (done, total, description) that updates a progress bar on standard error.

    If that is not a terminal, it prints a line every LOG_INTERVAL_S seconds, and whenever `force_log` is true.
    """
    console = create_console(stderr=True)
    is_terminal = console.is_terminal
    columns = (
        TextColumn(title),
        BarColumn(24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}"),
    )
    bar = Progress(*columns, console=console, refresh_per_second=4, redirect_stdout=False, disable=not is_terminal)
    task = bar.add_task("", total=None)
    logged_count, next_line_s, last_description = -1, time.monotonic() + LOG_INTERVAL_S, ""

    def update_progress(done: int, total: int, description: str, force_log: bool = False) -> None:
        nonlocal logged_count, next_line_s, last_description
        last_description = description
        # The bar starts late, so that a download's own bars have the terminal until then.
        if is_terminal:
            bar.start()
            bar.update(task, completed=done, total=total, description=description)
        elif force_log or (done != logged_count and (done == total or time.monotonic() >= next_line_s)):
            logged_count, next_line_s = done, time.monotonic() + LOG_INTERVAL_S
            console.print(f"{title} {done}/{total}  {description}".replace("\n", ", ", 1).replace("\n", " ").rstrip())

    def show_stage(name: str) -> None:
        if is_terminal:
            bar.start()
            bar.update(task, description=f"{name}...")

    log, handler = logging.getLogger("rooftop"), _ConsoleLogHandler(show_stage, console)
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield update_progress
    finally:
        log.removeHandler(handler)
        if bar.live.is_started:
            bar.update(task, description=last_description)
            bar.stop()
