"""The command that summarizes many runs."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rooftop
from rooftop.cli import options
from rooftop.cli.terminal import (
    create_console,
    handle_user_errors,
    print_compact_tables,
    print_hint,
    print_json,
    print_line,
    print_paragraph,
    print_table,
    show_progress,
)
lazy from rooftop.summaries.tables import build_run_table, build_score_tables

PROGRESS_DELAY_S = 2
MODEL_COLUMN_WIDTH, SCORE_COLUMN_WIDTH = 25, 21
PRINTED_DIGEST_LENGTH = 12


def summarize_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN|DIRECTORY...", help="Runs, or directories to search for them.")],
    out: Annotated[Path | None, Option(metavar="FILE", help="Also write FILE.html, FILE.tex or FILE.csv.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Audit many runs, and show one table of models against studies."""
    with handle_user_errors(as_json), _show_delayed_progress() as on_progress:
        result = rooftop.summary(runs, out=out, on_progress=on_progress)
    if as_json:
        print_json(result.to_json())
        return
    print_paragraph(result.headline, "bold")
    max_columns = (create_console().width - MODEL_COLUMN_WIDTH) // SCORE_COLUMN_WIDTH
    for table in build_score_tables(result.runs, max_columns):
        print_table(table)
    print_paragraph(result.score_note, "dim")
    print_line()
    print_compact_tables([build_run_table(result.runs, PRINTED_DIGEST_LENGTH)])
    for problem in result.problems:
        print_paragraph(problem, "yellow")
    if result.file:
        print_line(f"Wrote {result.file}")
    else:
        print_hint("summary", *runs, "--out", "summary.html", reason="a page to print, with every warning")


@contextlib.contextmanager
def _show_delayed_progress() -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) whose progress is displayed only after PROGRESS_DELAY_S."""
    counts = (0, 0)
    with show_progress("Auditing runs") as update_progress:
        timer = threading.Timer(PROGRESS_DELAY_S, lambda: update_progress(*counts, "", force_log=True))

        def record_progress(done: int, total: int) -> None:
            nonlocal counts
            counts = (done, total)
            if timer.finished.is_set():
                update_progress(done, total, "")

        timer.start()
        try:
            yield record_progress
        finally:
            timer.cancel()
            timer.join()
