"""The result of `summary`."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from rooftop.display.formatting import format_count, format_list
from rooftop.display.notebook import render_notebook_html
from rooftop.display.tables import Table
from rooftop.summaries import tables
from rooftop.summaries.run_summary import RunSummary


@dataclass(frozen=True)
class Summary:
    """The distinct `runs`, each with its scores, and the `file` that was written. Tables number the runs from 1."""

    runs: tuple[RunSummary, ...]
    file: Path | None = None

    @property
    def headline(self) -> str:
        """One sentence that counts the runs in each state."""
        status_counts = Counter(run.status for run in self.runs)
        phrases = [f"{status_counts.pop('complete', 0):,} complete with a passed audit"]
        phrases += (f"{count:,} {status}" for status, count in sorted(status_counts.items()))
        if failed_count := sum(bool(run.failed_controls) for run in self.runs):
            return f"{format_count(len(self.runs), 'run')}: {format_list(phrases)}. {failed_count:,} failed a control."
        return f"{format_count(len(self.runs), 'run')}: {format_list(phrases)}."

    @cached_property
    def scores(self) -> list[dict[str, Any]]:
        """The rows of `scores[]`: one for each run, model and measure."""
        return [row for run in self.runs for row in run.serialize_scores()]

    @cached_property
    def score_tables(self) -> list[Table]:
        return tables.build_score_tables(self.runs)

    @property
    def score_note(self) -> str:
        return tables.describe_scores(self.runs)

    @property
    def run_table(self) -> Table:
        return tables.build_run_table(self.runs)

    @property
    def problems(self) -> list[str]:
        """A sentence for each run without scores, and for each model that failed a control."""
        return [
            f"Run {number}: {text}" for number, run in enumerate(self.runs, 1) for text in tables.iter_problems(run)
        ]

    def to_json(self) -> dict[str, Any]:
        return {
            "scores": self.scores,
            "runs": [run.to_json() for run in self.runs],
            "file": str(self.file) if self.file else None,
        }

    def _repr_html_(self) -> str:
        all_tables = (*self.score_tables, self.run_table)
        return render_notebook_html("Summary", (self.headline, self.score_note), all_tables, self.problems)
