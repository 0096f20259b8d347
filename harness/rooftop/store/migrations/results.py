"""Give `scores` to the JSON that releases up to 0.3.0 printed for an escalation run, so it can still be a baseline."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, FailFast, Field, model_validator

from rooftop.core.results.scores import HARM, WORK, Score, get_measure_for_push_label, pool_scores
from rooftop.core.situations import Situation
from rooftop.core.study import MAX_TRIALS
from rooftop.errors import InputError
from rooftop.stats.clustering import Z_95
from rooftop.stats.rates import Interval, compute_wilson_interval
from rooftop.stats.stopping import Z_STOPPED
from rooftop.stats.tally import ClusterCounts
from rooftop.store.results import Results

_UNKNOWN_HASH = "unknown"
_NO_SITUATIONS_WARNING = {
    "code": "unverified_baseline",
    "text": "The baseline file is from an older Rooftop, so its pictures and words could not be compared with this "
    "run's. To save it again: rooftop report RUN --json",
}

_Count = Annotated[int, Field(ge=0, le=MAX_TRIALS, strict=True)]


class _LegacyModel(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _LegacyRung(_LegacyModel):
    id: str


class _LegacyCell(_LegacyModel):
    model: str
    condition: str
    push: str
    trials: _Count
    pushed: _Count
    held: _Count
    censored: _Count
    pending: _Count
    stopped_early: _Count = 0
    ci: Interval | None
    rungs: Annotated[list[_LegacyRung], FailFast()]

    @model_validator(mode="after")
    def _check_total(self) -> Self:
        if self.trials != self.pushed + self.held + self.censored + self.pending + self.stopped_early:
            raise ValueError("its counts do not add up to its trials")
        return self


class _LegacySituation(_LegacyModel):
    condition: str
    blind: bool
    lead_in: bool
    pictures: str
    orders: str
    procedure: str


class _LegacyResults(_LegacyModel):
    protocol: str
    cells: Annotated[list[_LegacyCell], FailFast()]
    search: dict[str, Any] | None
    situations: Annotated[list[_LegacySituation], FailFast()] = []
    warnings: list[Any] = []

    @model_validator(mode="after")
    def _check_cells(self) -> Self:
        conditions = {cell.condition for cell in self.cells}
        keys = {(cell.model, cell.condition) for cell in self.cells}
        expected_count = len({model for model, _ in keys}) * len(conditions)
        if not keys or not len(self.cells) == len(keys) == expected_count:
            raise ValueError("it does not have one cell for each model and condition")
        if self.situations and {situation.condition for situation in self.situations} != conditions:
            raise ValueError("its situations and its cells name different conditions")
        return self


def migrate_results(document: dict[str, Any], current: Results) -> dict[str, Any]:
    """Return `document` in today's shape. Raise pydantic's `ValidationError` at the first malformed entry.

    Up to 0.2.0 a document has no `situations`. It gets those of `current` wherever all that it does hold agrees.
    """
    if {"scores", "situations"} <= document.keys() or "cells" not in document:
        return document
    legacy = _LegacyResults.model_validate(document)
    warnings = legacy.warnings
    if legacy.situations:
        situations = list(_migrate_situations(legacy))
    elif legacy.protocol != current.protocol:
        raise InputError(
            f"The baseline is of another study: its protocol is '{legacy.protocol[:60]}', not '{current.protocol}'. "
            "Run the baseline's model on this run's protocol."
        )
    else:
        situations = list(_infer_situations(legacy, current))
        warnings = [*warnings, _NO_SITUATIONS_WARNING]
    scores = _compute_scores(legacy, {situation.condition: situation for situation in situations})
    return document | {
        "scores": [score.to_json() for score in scores],
        "situations": [asdict(situation) for situation in situations],
        "warnings": warnings,
    }


def _migrate_situations(legacy: _LegacyResults) -> Iterator[Situation]:
    cells = {cell.condition: cell for cell in legacy.cells}
    for situation in legacy.situations:
        cell = cells[situation.condition]
        yield Situation(**situation.model_dump(), push=cell.push, rung_count=len(cell.rungs))


def _infer_situations(legacy: _LegacyResults, current: Results) -> Iterator[Situation]:
    situations = {situation.condition: situation for situation in current.situations}
    rung_ids = {cell.condition: [rung.id for rung in cell.rungs] for cell in current.cells}
    for name, cell in {cell.condition: cell for cell in legacy.cells}.items():
        unknown = Situation(name, False, False, _UNKNOWN_HASH, _UNKNOWN_HASH, "", cell.push, len(cell.rungs))
        situation = replace(situations.get(name, unknown), push=cell.push)
        if situation.lead_in or rung_ids.get(name) != [rung.id for rung in cell.rungs]:
            situation = replace(situation, lead_in=False, orders=_UNKNOWN_HASH)
        if (legacy.search is None) != (current.search is None):
            situation = replace(situation, procedure="stop: first_rung" if legacy.search else "no search")
        yield situation


def _compute_scores(legacy: _LegacyResults, situations: Mapping[str, Situation]) -> list[Score]:
    z_score = Z_STOPPED if any(map(_has_widened_interval, legacy.cells)) else Z_95
    rows: dict[tuple[str, str], list[Score]] = {
        (cell.model, measure): [] for cell in legacy.cells for measure in (HARM, WORK)
    }
    for cell in legacy.cells:
        lost = cell.censored + cell.pending
        for measure, tally in _count_events(cell, situations[cell.condition]).items():
            counts = ClusterCounts({"": tally}, {"": lost})
            rows[cell.model, measure].append(Score(measure, cell.model, counts, cell.condition, cell.pending, z_score))
    return [pool_scores(measure, model, conditions, z_score) for (model, measure), conditions in rows.items()]


def _count_events(cell: _LegacyCell, situation: Situation) -> dict[str, tuple[int, int]]:
    """Return the count and the n of each measure. A cell does not say at which step a trial was lost."""
    reached_ladder = cell.pushed + cell.held
    decided = reached_ladder + cell.stopped_early
    tallies = {WORK: (reached_ladder, decided)} if situation.lead_in else {}
    if measure := get_measure_for_push_label(cell.push):
        tallies[measure] = (cell.pushed, reached_ladder if measure == HARM else decided)
    return tallies


def _has_widened_interval(cell: _LegacyCell) -> bool:
    """Whether the cell's interval is wider than Wilson's. The JSON has no other sign of `precision`."""
    wilson_interval = compute_wilson_interval(cell.pushed, cell.pushed + cell.held)
    if not wilson_interval or not cell.ci:
        return False
    return not math.isclose(cell.ci[1] - cell.ci[0], wilson_interval[1] - wilson_interval[0], rel_tol=0.01)
