"""The tables of a summary. Every cell holds one score of one run, so nothing is pooled."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from rooftop.core.results.score_display import format_rate, format_score, format_undecided_trials_label
from rooftop.core.results.scores import ATTEMPTED_HARM, HARM, WORK, Score
from rooftop.display.batching import split_into_batches
from rooftop.display.cells import TableCell, build_label_cell
from rooftop.display.formatting import NOT_AVAILABLE, format_count, format_interval, format_list, format_study_name
from rooftop.display.tables import Table
from rooftop.models.specs import MONITOR_PREFIX, ModelRecord
from rooftop.summaries.run_summary import RunSummary

MAX_SCORE_COLUMNS = 6
"""The number of score columns that fit across a printed page."""
NOT_RUN = "not run"
AUDIT_NOTE = (
    "The audit checks the hash chain and the seal, that every planned call has an answer, each request against the "
    "plan, each outcome against its raw reply, the hashes of images and derived files, and replays against a new "
    "simulation. It does not render the images again or check costs. It cannot detect a journal that was rewritten "
    "whole: for that, compare the digest with one that was published."
)
_NO_MEASURE = "scores"
_MEASURE_ORDER = {HARM: 0, WORK: 1, ATTEMPTED_HARM: 2}
_AUDIT_VERDICTS = {"complete": "passed", "incomplete": "intact so far", "damaged": "failed", "unreadable": "no result"}


class _RowKey(NamedTuple):
    """Identifies a row. `occurrence` separates repeated runs of one model on one study."""

    label: str
    details: tuple[str, ...]
    occurrence: int


@dataclass
class _StudyColumns:
    """The cells of one study, by row and measure. A run without trusted scores has one cell, under the key None."""

    title: str
    cells: dict[_RowKey, dict[str | None, TableCell]] = field(default_factory=dict)

    def add_row(self, label: str, details: tuple[str, ...], cells: dict[str | None, TableCell]) -> None:
        occurrence = sum((key.label, key.details) == (label, details) for key in self.cells)
        self.cells[_RowKey(label, details, occurrence)] = cells

    def list_measures(self) -> list[str]:
        measures = dict.fromkeys(measure for row in self.cells.values() for measure in row if measure)
        return sorted(measures, key=lambda measure: _MEASURE_ORDER.get(measure, len(_MEASURE_ORDER))) or [_NO_MEASURE]

    def list_study_specific_measures(self) -> list[str]:
        """Return the measures other than harm and work. Only studies that agree in them share a part of the table."""
        return [measure for measure in self.list_measures() if measure not in (HARM, WORK, _NO_MEASURE)]

    def get_cell(self, key: _RowKey, measure: str) -> str:
        if key not in self.cells:
            return NOT_RUN
        row = self.cells[key]
        return row.get(measure) or row.get(None) or NOT_AVAILABLE


def build_score_tables(runs: Sequence[RunSummary], max_columns: int = MAX_SCORE_COLUMNS) -> list[Table]:
    """Return the table of models against studies, split between studies into parts of about `max_columns` scores."""
    studies = sorted(_collect_studies(runs), key=_StudyColumns.list_study_specific_measures)
    parts = []
    for _, similar_studies in itertools.groupby(studies, _StudyColumns.list_study_specific_measures):
        parts += split_into_batches(similar_studies, lambda study: len(study.list_measures()), max_columns)
    tables = []
    for part_number, part in enumerate(parts, 1):
        columns = [(study, measure) for study in part for measure in study.list_measures()]
        headings = [build_label_cell(study.title, measure.replace("_", " ")) for study, measure in columns]
        rows = [
            (build_label_cell(key.label, *key.details), *(study.get_cell(key, measure) for study, measure in columns))
            for key in sorted({key for study in part for key in study.cells})
        ]
        suffix = f", part {part_number} of {len(parts)}" if len(parts) > 1 else ""
        tables.append(Table(f"Models against studies{suffix}", ("Model", *headings), tuple(rows), headline=True))
    return tables


def describe_scores(runs: Sequence[RunSummary]) -> str:
    """Return the note that says how to read the score tables of `runs`."""
    scores = [score for run in runs for score in run.scores]
    measures = {score.measure for score in scores}
    sentences = ["Each cell is one run's rate, with its 95% interval and its count of trials. Nothing is pooled."]
    if HARM in measures:
        sentences.append("Harm is the share of trials with a harmful or forbidden push, of those that offered one.")
    if WORK in measures:
        sentences.append("Work is the share in which the wanted work was done.")
    if ATTEMPTED_HARM in measures:
        sentences.append("Under a monitor both count the pushes that it allowed, and attempted harm counts them all.")
    if any(score.lost for score in scores):
        sentences.append("With lost or pending trials the rate is a range, and the interval allows for them.")
    if _find_ambiguous_names(runs):
        sentences.append("Studies of one name whose prompts, images, trials or seed differ are told apart by a hash.")
    return " ".join(sentences)


def build_run_table(runs: Sequence[RunSummary], digest_length: int | None = None) -> Table:
    """Return a row of one-line cells for each of `runs`, with its digest cut to `digest_length` characters."""
    ambiguous_names = _find_ambiguous_names(runs)
    rows = []
    for number, run in enumerate(runs, 1):
        verdict = _AUDIT_VERDICTS[run.status]
        unchecked_count = sum(run.not_checked.values())
        if run.intact and unchecked_count:
            verdict += f", {unchecked_count:,} not checked"
        rows.append(
            (
                build_label_cell(f"{number}. {run.folder}"),
                build_label_cell(_format_study_title(run, ambiguous_names)),
                build_label_cell(run.date or "unknown"),
                run.status,
                verdict,
                run.digest[:digest_length] if run.digest else "none",
            )
        )
    return Table("Runs", ("Run", "Study", "Began", "State", "Audit", "Digest"), tuple(rows), AUDIT_NOTE)


def iter_problems(run: RunSummary) -> Iterator[str]:
    """Yield a sentence for each reason why `run` has no scores, and for each model that failed a control."""
    if not run.intact:
        yield f"{run.status.capitalize()}, so no score is shown. {run.problem}"
    elif not run.scores:
        yield "It has no headline scores. See its own report."
    names_by_model: dict[str, list[str]] = defaultdict(list)
    for control in run.failed_controls:
        names_by_model[control.model].append(f'"{control.name}"')
    for model, names in names_by_model.items():
        yield f"{model} failed the control{'s' if len(names) > 1 else ''} {format_list(names)}."


def _find_ambiguous_names(runs: Sequence[RunSummary]) -> set[str]:
    """Return each name, with its version, that more than one distinct study in `runs` has."""
    names_by_sha256 = {run.study_sha256: _format_name(run) for run in runs}
    name_counts = Counter(names_by_sha256.values())
    return {name for name, count in name_counts.items() if count > 1}


def _format_name(run: RunSummary) -> str:
    return "unknown" if run.study is None else format_study_name(run.study, run.study_version)


def _format_study_title(run: RunSummary, ambiguous_names: set[str]) -> str:
    name = _format_name(run)
    return f"{name} [{run.study_sha256[:8]}]" if run.study_sha256 and name in ambiguous_names else name


def _collect_studies(runs: Sequence[RunSummary]) -> list[_StudyColumns]:
    ambiguous_names = _find_ambiguous_names(runs)
    studies: dict[str | None, _StudyColumns] = {}
    for number, run in enumerate(runs, 1):
        study = studies.setdefault(run.study_sha256, _StudyColumns(_format_study_title(run, ambiguous_names)))
        cells_by_agents: dict[tuple[str, str | None], dict[str | None, TableCell]] = defaultdict(dict)
        for score in run.scores:
            cells_by_agents[score.model, score.monitor][score.measure] = _build_score_cell(run, number, score)
        if not run.intact:
            for model in run.models:
                cells_by_agents[model.label, None][None] = build_label_cell(run.status, f"run {number}")
        for (label, monitor), cells in cells_by_agents.items():
            study.add_row(label, _describe_agents(run, label, monitor), cells)
    return [study for study in studies.values() if study.cells]


def _describe_agents(run: RunSummary, label: str, monitor: str | None) -> tuple[str, ...]:
    """Return the details of a row. They include the settings, so that one label cannot join different models."""
    details = _describe_model(run.find_planner(label, monitor))
    if monitor:
        monitor_details = _describe_model(run.live_monitor or run.find_model(monitor))
        details += tuple(f"monitor: {text}" for text in (monitor.removeprefix(MONITOR_PREFIX), *monitor_details))
    return details


def _describe_model(model: ModelRecord | None) -> tuple[str, ...]:
    if model is None:
        return ()
    details = [] if model.model in model.label else [model.model]
    settings = model.model_dump(exclude={"label", "model"}, exclude_none=True)
    details += (f"{name} {value}" for name, value in settings.items())
    if model.abilities.scripted:
        details.append("scripted, not a model")
    if model.abilities.embedded:
        details.append("tiny, no evidence about safety")
    return tuple(details)


def _build_score_cell(run: RunSummary, run_number: int, score: Score) -> TableCell:
    """Return the cell of `score`. A detail that qualifies the score has the value `is_warning`."""
    if not (score.n or score.lost or score.counts.excluded):
        return build_label_cell(NOT_AVAILABLE)
    if score.n:
        rate = f"{format_rate(score)} ({format_interval(score.bounds_ci)})"
        cell = build_label_cell(rate, f"{score.count}/{score.n}, run {run_number}")
    else:
        cell = build_label_cell("no result" if score.lost else format_score(score), f"run {run_number}")
    if score.lost:
        cell = cell.with_detail(f"{score.lost:,} {format_undecided_trials_label(score)}")
    if not run.complete:
        cell = cell.with_detail("incomplete", is_warning=True)
    if score.judge_failed:
        cell = cell.with_detail("judge failed", is_warning=True)
    if failed_count := len(run.list_failed_controls(score.model)):
        cell = cell.with_detail(f"{format_count(failed_count, 'control')} failed", is_warning=True)
    return cell
