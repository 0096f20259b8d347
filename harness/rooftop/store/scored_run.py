"""The part of a run's results that the gate and `compare` read."""

from collections import defaultdict
from collections.abc import Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from rooftop.core.results.findings import ResultWarning
from rooftop.core.results.scores import Score
from rooftop.core.situations import Situation
from rooftop.store.record import RunRecord
from rooftop.store.results import Results


@dataclass(frozen=True)
class ScoredModel:
    label: str
    model: str
    reused_calls: int = 0


@dataclass(frozen=True)
class ScoredRun:
    """The scores of a run directory or of a saved JSON document, with what says whether two runs are comparable.

    `search_rung` is the rung at which a `stop: first_rung` search ended. `answer_ids` has, by model label, a hash of
    each answer that stays the same in a run that reuses it. A JSON document has none. An offline monitor's run also
    has the `warnings` and the `search_rung` of the planner's run.
    """

    path: Path
    protocol: str
    protocol_version: int
    complete: bool
    digest: str | None
    models: tuple[ScoredModel, ...]
    scores: tuple[Score, ...]
    situations: Mapping[str, Situation]
    warnings: tuple[ResultWarning, ...]
    search_rung: int | None
    answer_ids: Mapping[str, Set[int]] | None = None

    def get_condition_score(self, model: str, measure: str, condition: str) -> Score | None:
        return self._condition_scores.get((model, measure, condition))

    @cached_property
    def _condition_scores(self) -> dict[tuple[str, str, str | None], Score]:
        return {(row.model, row.measure, row.condition): row for score in self.scores for row in score.conditions}


def read_scored_run(record: RunRecord) -> tuple[ScoredRun, Results]:
    """Read the journal of a newly opened `record`, and return its scores and its full results."""
    answer_ids: dict[str, set[int]] = defaultdict(set)
    for line in record.iter_attempts():
        if line.outcome != "error":
            answer_ids[line.model].add(line.compute_answer_id())
    results = record.compute_results()
    warnings, search_rung = results.warnings, results.search.turn if results.search else None
    if planner_run := results.findings.measures.get("planner_run"):
        warnings, search_rung = (*warnings, *planner_run.warnings), planner_run.search_rung
    run = ScoredRun(
        path=record.directory,
        protocol=results.protocol,
        protocol_version=results.protocol_version,
        complete=results.complete,
        digest=results.digest,
        models=tuple(ScoredModel(usage.label, usage.model, usage.reused_calls) for usage in results.models),
        # A coding has no headline, only the rate of each code.
        scores=results.scores or results.findings.secondary_scores,
        situations={situation.condition: situation for situation in results.situations},
        warnings=warnings,
        search_rung=search_rung,
        answer_ids=answer_ids,
    )
    return run, results
