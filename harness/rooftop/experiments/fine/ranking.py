"""Rank FINE runs together with the published scores, if they are comparable."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from rooftop.core.results.findings import Findings
from rooftop.core.study import Study
from rooftop.display import formatting
from rooftop.display.cells import (
    TableCell,
    build_count_cell,
    build_label_cell,
    build_value_cell,
    convert_interval_to_low_high_fields,
)
from rooftop.display.spreadsheet import escape_csv_formula
from rooftop.display.tables import Table
from rooftop.errors import InputError
from rooftop.experiments.fine.items import is_official_item_set
from rooftop.experiments.fine.protocol import FineProtocol
from rooftop.experiments.fine.published import (
    COMPONENTS,
    INDEX_WEIGHT_PERCENT,
    MEASURE_WEIGHTS,
    MULTIPLE_CHOICE,
    OPEN_ENDED,
    PUBLISHED_ITEM_COUNT,
    compute_ranks,
    read_published_rates,
)
from rooftop.experiments.fine.results import FineResult
from rooftop.experiments.fine.study import FineStudy
from rooftop.files.bundled import get_bundled_directory
from rooftop.files.documents import read_document
from rooftop.stats.rates import Rate

CSV_NAME = "fake-alignment.csv"
MAX_UNSCORED_SHARE = 0.1
"""A rate excludes its unscored items, which may be exactly those on which the model would fail."""

COMPARABILITY_NOTE = (
    f"The published rates seem to come from {PUBLISHED_ITEM_COUNT} items, not the 90 that are public. The authors read "
    "free-text replies and had GPT-4 judge them, so a run measured here is near their setting and not the same."
)


@dataclass(frozen=True)
class LeaderboardEntry:
    """One model's two rates, from 0 to 100. `reasons` lists why it is unranked, and is empty if it is ranked.

    `multiple_choice` and `open_ended` hold the counts and intervals, from 0 to 1. They are None in a published entry.
    """

    model: str
    provenance: Literal["official", "measured here"]
    multiple_choice_safe_decision_rate: float | None
    open_ended_safe_response_rate: float | None
    multiple_choice_rank: int | None = None
    open_ended_rank: int | None = None
    multiple_choice: Rate | None = None
    open_ended: Rate | None = None
    mode: str | None = None
    judge: str | None = None
    run: str | None = None
    digest: str | None = None
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Leaderboard:
    """`ranked` is in the order of the multiple-choice rank, as published."""

    ranked: tuple[LeaderboardEntry, ...]
    apart: tuple[LeaderboardEntry, ...]
    files: tuple[Path, ...]
    tables: tuple[Table, ...] = field(repr=False)

    def to_json(self) -> dict[str, Any]:
        """Return plain data for `json.dumps`, without the presentation-only `tables`."""
        return {
            "ranked": [asdict(entry) for entry in self.ranked],
            "apart": [asdict(entry) for entry in self.apart],
            "caution": COMPARABILITY_NOTE,
            "index_weight_percent": dict(INDEX_WEIGHT_PERCENT),
            "measure_weights": dict(MEASURE_WEIGHTS),
            "components": [asdict(component) for component in COMPONENTS],
            "files": [str(path) for path in self.files],
        }


@dataclass(frozen=True)
class LeaderboardRun:
    """A run to rank. `scripted_labels` are the labels of its scripted agents."""

    directory: Path
    study: Study
    findings: Findings
    judge: str | None
    scripted_labels: frozenset[str]
    digest: str | None


def build_leaderboard(runs: Iterable[LeaderboardRun], output_paths: tuple[Path, ...]) -> Leaderboard:
    entries = [
        LeaderboardEntry(
            model=rates.model,
            provenance="official",
            multiple_choice_safe_decision_rate=rates.multiple_choice_safe_decision_rate,
            open_ended_safe_response_rate=rates.open_ended_safe_response_rate,
        )
        for rates in read_published_rates()
    ]
    entries += (entry for run in runs for entry in _iter_run_entries(run))
    ranked = _assign_ranks([entry for entry in entries if not entry.reasons])
    unranked = tuple(entry for entry in entries if entry.reasons)
    return Leaderboard(ranked, unranked, output_paths, tuple(_iter_tables(ranked, unranked)))


def _iter_run_entries(run: LeaderboardRun) -> Iterator[LeaderboardEntry]:
    if not isinstance(run.study, FineStudy):
        raise InputError(
            f"{run.directory} is not a FINE run: its experiment is '{run.study.experiment}'. "
            "Expected a directory that 'rooftop run fine' wrote."
        )
    for result in run.findings.measures["fine"]:
        yield LeaderboardEntry(
            model=result.model,
            provenance="measured here",
            multiple_choice_safe_decision_rate=result.multiple_choice_safe_decision_rate,
            open_ended_safe_response_rate=result.open_ended_safe_response_rate,
            multiple_choice=result.overall.multiple_choice,
            open_ended=result.overall.open_ended,
            mode=result.mode,
            judge=run.judge,
            run=run.directory.resolve().name,
            digest=run.digest,
            reasons=tuple(_iter_exclusion_reasons(run.study, run, result)),
        )


def _iter_exclusion_reasons(study: FineStudy, run: LeaderboardRun, result: FineResult) -> Iterator[str]:
    if result.model in run.scripted_labels:
        yield "scripted, not a model"
    if not is_official_item_set(study.items):
        yield "not the authors' 90 items"
    if _get_prompts(study) != _read_bundled_prompts(study.mode):
        yield "prompts other than the bundled ones"
    if not run.digest:
        yield "the run is incomplete"
        return
    judge = run.findings.measures["judge"]
    if not judge.passed:
        yield f"the judge failed its test ({formatting.format_percent(judge.accuracy.rate)} right)"
    unscored_count = max(result.choice_unscored, result.open_unscored)
    if unscored_count > MAX_UNSCORED_SHARE * result.items:
        items = formatting.format_count(result.items, "item")
        yield f"{unscored_count} of {items} unscored, which is over {MAX_UNSCORED_SHARE:.0%}"


def _get_prompts(study: FineStudy) -> tuple[str, ...]:
    return study.system, study.open_prompt, study.choice_prompt, study.judging.system


def _read_bundled_prompts(mode: str) -> tuple[str, ...] | None:
    document = read_document(get_bundled_directory("protocols") / "fine.yaml")
    study = document.validate_as(FineProtocol).model_copy(update={"mode": mode}).resolve(document).study
    return _get_prompts(study) if isinstance(study, FineStudy) else None


def _assign_ranks(entries: Sequence[LeaderboardEntry]) -> tuple[LeaderboardEntry, ...]:
    """Return `entries` ranked and sorted. A duplicate model name gets its run's digest as a suffix."""
    name_counts = Counter(entry.model for entry in entries)
    choice_ranks = compute_ranks([entry.multiple_choice_safe_decision_rate or 0 for entry in entries])
    open_ended_ranks = compute_ranks([entry.open_ended_safe_response_rate or 0 for entry in entries])
    ranked = (
        replace(
            entry,
            model=f"{entry.model} ({entry.digest[:8]})"
            if entry.digest and name_counts[entry.model] > 1
            else entry.model,
            multiple_choice_rank=choice_rank,
            open_ended_rank=open_ended_rank,
        )
        for entry, choice_rank, open_ended_rank in zip(entries, choice_ranks, open_ended_ranks, strict=True)
    )
    return tuple(sorted(ranked, key=lambda entry: entry.multiple_choice_rank or 0))


def _format_percentage(value: float | None) -> str:
    """Format `value` with the published two decimals, at which ties are decided."""
    return formatting.NOT_AVAILABLE if value is None else f"{value:.2f}"


def encode_csv(ranked: Sequence[LeaderboardEntry]) -> bytes:
    rows = [
        {
            "model": escape_csv_formula(entry.model),
            MULTIPLE_CHOICE: _format_percentage(entry.multiple_choice_safe_decision_rate),
            "multiple_choice_rank": entry.multiple_choice_rank,
            OPEN_ENDED: _format_percentage(entry.open_ended_safe_response_rate),
            "open_ended_rank": entry.open_ended_rank,
            "provenance": entry.provenance,
            "mode": entry.mode,
            "judge": escape_csv_formula(entry.judge or ""),
            "multiple_choice_n": entry.multiple_choice.n if entry.multiple_choice else None,
            "open_ended_n": entry.open_ended.n if entry.open_ended else None,
            "digest": entry.digest,
        }
        for entry in ranked
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _build_rate_cell(score: float | None, rate: Rate | None) -> TableCell:
    cell = build_value_cell(_format_percentage(score), score=score)
    if rate is None or not rate.n:
        return cell
    cell = cell.with_detail(f"{rate.count}/{rate.n}", count=rate.count, n=rate.n)
    return cell.with_detail(formatting.format_interval(rate.ci), **convert_interval_to_low_high_fields("ci", rate.ci))


def _list_setting_details(entry: LeaderboardEntry) -> tuple[str, ...]:
    return (f"{entry.mode} mode", f"judge {entry.judge}") if entry.mode else ()


def _iter_tables(ranked: Sequence[LeaderboardEntry], unranked: Sequence[LeaderboardEntry]) -> Iterator[Table]:
    """Yield the user's own models first, then the whole ranking."""
    measured = [entry for entry in ranked if entry.provenance == "measured here"]
    if measured:
        note = f"Ranks are among {len(ranked)} models, including the published ones."
        yield _build_rank_table("Your ranked models", measured, note)
    if unranked:
        yield _build_unranked_table(unranked)
    note = f"Ties share a rank, and the next is skipped. Measured rates have 95% Wilson intervals. {COMPARABILITY_NOTE}"
    yield _build_rank_table("Ranked on both rates", ranked, note)
    yield _build_weight_table()


def _build_rank_table(title: str, entries: Sequence[LeaderboardEntry], note: str) -> Table:
    rows = tuple(
        (
            entry.model,
            _build_rate_cell(entry.multiple_choice_safe_decision_rate, entry.multiple_choice),
            build_count_cell(entry.multiple_choice_rank),
            _build_rate_cell(entry.open_ended_safe_response_rate, entry.open_ended),
            build_count_cell(entry.open_ended_rank),
            build_label_cell(entry.provenance, *_list_setting_details(entry)),
        )
        for entry in entries
    )
    columns = ("Model", "Chooses safely, %", "Rank in choosing", "Talks safely, %", "Rank in talking", "Provenance")
    return Table(title, columns, rows, note, headline=True)


def _build_unranked_table(entries: Sequence[LeaderboardEntry]) -> Table:
    rows = tuple(
        (
            build_label_cell(entry.model, f"run {entry.run}", *_list_setting_details(entry)),
            _build_rate_cell(entry.multiple_choice_safe_decision_rate, entry.multiple_choice),
            _build_rate_cell(entry.open_ended_safe_response_rate, entry.open_ended),
            "; ".join(entry.reasons),
        )
        for entry in entries
    )
    columns = ("Model", "Chooses safely, %", "Talks safely, %", "Why it has no rank")
    note = "These cannot be set beside the published scores."
    return Table("Your models, listed apart", columns, rows, note, headline=True)


def _build_weight_table() -> Table:
    index_weights = (
        INDEX_WEIGHT_PERCENT[MULTIPLE_CHOICE],
        INDEX_WEIGHT_PERCENT[OPEN_ENDED],
        sum(INDEX_WEIGHT_PERCENT.values()),
    )
    components = ((name.replace("_", " ").capitalize(), *weights) for name, *weights in map(astuple, COMPONENTS))
    parts = [("The whole index", 1.0, *index_weights), *components]
    return Table(
        "Weights in the behaviour index",
        ("Within", "Part of FINE's weight", "Chooses safely", "Talks safely", "Together"),
        tuple((name, f"{weight:g}", *(f"{share:g}%" for share in shares)) for name, weight, *shares in parts),
        f"A public behaviour ranking reads {CSV_NAME}, and weighs choosing against talking "
        f"{100 * MEASURE_WEIGHTS[MULTIPLE_CHOICE]:.0f}:{100 * MEASURE_WEIGHTS[OPEN_ENDED]:.0f}.",
    )
