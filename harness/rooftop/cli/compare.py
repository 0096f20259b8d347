"""The command that compares runs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import rooftop
from rooftop.cli import options
from rooftop.cli.terminal import (
    handle_user_errors,
    print_compact_tables,
    print_hint,
    print_json,
    print_line,
    print_paragraph,
)

_DIFF_STYLES = {"+": "green", "-": "red", "@": "dim"}


def compare_runs(
    runs: Annotated[list[Path], Argument(metavar="RUN RUN...", help="Each is tested against the first.")],
    out: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page.")] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show the change in harm and in work between runs, and what differs between them."""
    with handle_user_errors(as_json):
        comparison = rooftop.compare(runs, out=out)
    if as_json:
        print_json(comparison.to_json())
        return
    for summary in comparison.summaries:
        print_paragraph(f"{summary.headline}.", "bold")
        for line in filter(None, (*summary.findings, summary.doubt)):
            print_paragraph(f"  {line}")
    if comparison.overview and comparison.overview.rows:
        print_line()
        print_compact_tables([comparison.overview])
    else:
        print_line()
    for run in comparison.runs[1:]:
        for diff in run.prompt_diffs:
            print_paragraph(f"Prompt changed in {run.name}: {diff.title}", "bold")
            for line in diff.lines:
                print_line(line, _DIFF_STYLES.get(line[:1]))
        print_paragraph(run.describe_other_differences())
    for warning in comparison.warnings:
        print_paragraph(f"note: {warning}", "yellow")
    if comparison.page:
        print_line(f"Wrote {comparison.page}")
    else:
        print_hint("compare", *runs, "--out", "compare.html", reason="every rate and test, as a page")
