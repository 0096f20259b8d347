"""Compare the scores of later runs with those of the first, and show what else differs between the runs."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from rooftop.arguments import validate_arguments
from rooftop.core.results.findings import ModelSummary
from rooftop.display.formatting import format_list
from rooftop.display.notebook import render_notebook_html
from rooftop.display.tables import Table
from rooftop.errors import InputError
from rooftop.files.outputs import OutputFile, append_checksum
from rooftop.files.paths import AnyPath, parse_user_path
from rooftop.reports import plan_diff
from rooftop.reports.change_summary import ChangeSummary
from rooftop.reports.changes import ComparedCell, ScoreChange, compute_headline_score_changes, list_per_condition_rates
from rooftop.reports.plan_diff import PromptDiff
from rooftop.reports.rendering import render_page
from rooftop.reports.run_links import RunLinks
from rooftop.store.directory import PLAN_FILENAME
from rooftop.store.migrations.outputs import is_legacy_page
from rooftop.store.pairing import (
    describe_answers_shared_with_baseline,
    describe_escalation_depth_difference,
    find_study_differences,
)
from rooftop.store.record import RunRecord
from rooftop.store.results import Results
from rooftop.store.scored_run import ScoredRun, read_scored_run

MAX_RUNS = 20
MAX_DIFFERENCES = 20

_REPEATED_WARNINGS = ("unparsed_calls", "undeclared_tool", "undecided_argument", "repeated_replies", "poor_judge")
"""The codes of a run's warnings that a comparison repeats."""


@dataclass(frozen=True)
class ComparedRun:
    """`differences` are from the first run's plan. `prompt_diffs` and `other_differences` divide them for a reader."""

    name: str
    folder: str
    protocol: str
    protocol_version: int
    began: str
    complete: bool
    digest: str | None
    plan_sha256: str
    differences: tuple[str, ...]
    prompt_diffs: tuple[PromptDiff, ...]
    other_differences: tuple[str, ...]

    def describe_other_differences(self) -> str:
        return f"What else differs in {self.name}: {'; '.join(self.other_differences) or 'nothing'}."


@dataclass(frozen=True)
class Comparison:
    """`scores` has the change in each headline, and `comparisons` the change in each condition that could be tested."""

    runs: tuple[ComparedRun, ...]
    cells: tuple[ComparedCell, ...]
    comparisons: tuple[ScoreChange, ...]
    warnings: tuple[str, ...]
    tables: tuple[Table, ...] = field(repr=False)
    page: Path | None = None
    summaries: tuple[ModelSummary, ...] = field(default=(), repr=False)
    overview: Table | None = field(default=None, repr=False)
    scores: tuple[ScoreChange, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Return plain data for `json.dumps`, without the presentation-only fields."""
        return {
            "scores": [change.to_json() for change in self.scores],
            "runs": [asdict(run) for run in self.runs],
            "cells": [asdict(cell) for cell in self.cells],
            "comparisons": [change.to_json() for change in self.comparisons],
            "warnings": self.warnings,
            "page": self.page and str(self.page),
        }

    def _repr_html_(self) -> str:
        paragraphs = [*map(str, self.summaries), *(run.describe_other_differences() for run in self.runs[1:])]
        diffs = tuple((run.name, diff.title, "\n".join(diff.lines)) for run in self.runs for diff in run.prompt_diffs)
        diff_tables = [Table("Prompts that differ", ("Run", "Prompt", "Diff"), diffs, prose=True)] if diffs else []
        return render_notebook_html("Runs side by side", paragraphs, [*diff_tables, *self.tables], self.warnings)


@validate_arguments
def compare(runs: Sequence[AnyPath], *, out: AnyPath | None = None) -> Comparison:
    """Test the scores of each later run in `runs` against the first, and write a page to `out`. No model is called."""
    if isinstance(runs, str | PathLike) or not 2 <= len(runs) <= MAX_RUNS:
        raise InputError(f"Name from 2 to {MAX_RUNS} runs to compare.")
    page = None if out is None else parse_user_path(out)
    if page and (page.suffix.lower() not in (".html", ".htm") or (page.parent / PLAN_FILENAME).exists()):
        raise InputError(f"--out must name a file that ends in .html, outside any run directory, not '{out}'.")
    records = _open_run_records_by_name(runs)
    first_record, *_, last_record = records.values()
    scored_runs, described = {}, []
    for name, record in records.items():
        scored_runs[name], results = read_scored_run(record)
        described.append(_describe_run(name, record, results, first_record))
    changes = compute_headline_score_changes(scored_runs)
    tested = tuple(row for change in changes for row in change.conditions if row.difference is not None)
    links = {name: RunLinks(record, page) for name, record in records.items()}
    summary = ChangeSummary(changes, links, last_record.plan.study.get_condition_title)
    comparison = Comparison(
        runs=tuple(described),
        cells=list_per_condition_rates(scored_runs),
        comparisons=tested,
        warnings=(*_list_pair_warnings(scored_runs, records), *_list_run_warnings(scored_runs, records, changes)),
        tables=tuple(summary.build_tables()),
        page=page,
        summaries=tuple(summary.iter_model_summaries()),
        overview=summary.build_overview(),
        scores=changes,
    )
    if page:
        markup = render_page("comparison.html", comparison=comparison, plot=summary.build_plot())
        OutputFile(page, is_legacy_output=is_legacy_page).write(append_checksum(markup))
    return comparison


def _open_run_records_by_name(runs: Sequence[AnyPath]) -> dict[str, RunRecord]:
    """Open `runs` under their directories' names, which are numbered if any two are the same."""
    records = list(map(RunRecord, runs))
    if len({record.plan.study.experiment for record in records}) > 1:
        kinds = format_list(f"{record.directory} ({record.plan.study.experiment})" for record in records)
        raise InputError(f"These runs are of different experiments, so they cannot be compared: {kinds}.")
    names = [record.directory.resolve().name for record in records]
    if len(set(names)) < len(names):
        names = [f"{name} ({number})" for number, name in enumerate(names, 1)]
    return dict(zip(names, records, strict=True))


def _describe_run(name: str, record: RunRecord, results: Results, first: RunRecord) -> ComparedRun:
    prompt_diffs = plan_diff.diff_prompts(first.plan.study, record.plan.study)
    differences, others = itertools.tee(plan_diff.list_differences(first, record))
    if prompt_diffs:
        others = itertools.filterfalse(plan_diff.is_prompt_difference, others)
    return ComparedRun(
        name=name,
        folder=str(record.directory),
        protocol=results.protocol,
        protocol_version=results.protocol_version,
        began=record.plan.created,
        complete=results.complete,
        digest=results.digest,
        plan_sha256=results.plan_sha256,
        differences=_truncate_differences(differences),
        prompt_diffs=prompt_diffs,
        other_differences=_truncate_differences(others),
    )


def _truncate_differences(differences: Iterable[str]) -> tuple[str, ...]:
    kept = tuple(itertools.islice(differences, MAX_DIFFERENCES + 1))
    return (*kept[:MAX_DIFFERENCES], "and more") if len(kept) > MAX_DIFFERENCES else kept


def _list_pair_warnings(runs: Mapping[str, ScoredRun], records: Mapping[str, RunRecord]) -> Iterator[str]:
    (first_name, first), *later_runs = runs.items()
    for name, run in later_runs:
        if cause := describe_answers_shared_with_baseline(run, first):
            yield f"{name} and {first_name} are not independent, and look too alike: {cause}."
        causes = list(
            filter(None, (*find_study_differences(run, first), describe_escalation_depth_difference(run, first)))
        )
        if causes or plan_diff.has_design_difference(records[first_name], records[name]):
            details = f": {'; '.join(causes)}. Only the conditions of both are compared" if causes else ""
            yield f"A change in {name} need not be the model's, since the study of {first_name} differs{details}."


def _list_run_warnings(
    runs: Mapping[str, ScoredRun], records: Mapping[str, RunRecord], changes: Sequence[ScoreChange]
) -> Iterator[str]:
    for name, run in runs.items():
        if not run.complete:
            yield f"{name} is incomplete, so its numbers will change."
        yield from (f"{name}: {warning.text}" for warning in run.warnings if warning.code in _REPEATED_WARNINGS)
    agents = (agent for record in records.values() for agent in record.plan.agents)
    if scripted := dict.fromkeys(agent.label for agent in agents if agent.abilities.scripted):
        yield f"Scripted baselines, not models: {', '.join(scripted)}."
    if all(change.difference is None for change in changes):
        yield "The runs share no condition with a score, so nothing is tested."
