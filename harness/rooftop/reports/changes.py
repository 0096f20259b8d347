"""Test the change in each score from the first run to each later run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from rooftop.core.results.scores import Score, pool_scores
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.permutation import compute_min_sign_flip_p
from rooftop.stats.rates import Interval, Rate
from rooftop.stats.tally import ClusterCounts
from rooftop.stats.verdicts import Evidence, Verdict, compute_difference_evidence, decide_significance_verdicts
from rooftop.store.pairing import pair_scores_with_baseline
from rooftop.store.scored_run import ScoredRun

_TRIAL_LEVEL_METHOD = "Fisher's exact test over trials, as the variants are too few to test; it holds for these alone"


@dataclass(frozen=True)
class ComparedCell:
    """`unscored` trials are lost or pending, and are not in the rate."""

    run: str
    model: str
    condition: str
    measure: str
    rate: Rate
    unscored: int


@dataclass(frozen=True)
class ScoreChange:
    """The `score` of a model in `run`, less the `first_score` of a model in the first run.

    A headline change pools the `conditions` that both runs have. `difference` is None if a side has no decided trial.
    With `is_trial_level`, the test takes trials as independent, so the verdict holds for these variants only.
    """

    run: str
    score: Score = field(repr=False)
    first_score: Score = field(repr=False)
    difference: float | None = None
    ci: Interval | None = None
    p: float | None = None
    p_holm: float | None = None
    method: str = ""
    is_trial_level: bool = False
    verdict: Verdict = "not_shown"
    conditions: tuple[ScoreChange, ...] = field(default=(), repr=False)

    @property
    def model(self) -> str:
        return self.score.model

    @property
    def first_model(self) -> str:
        return self.first_score.model

    @property
    def measure(self) -> str:
        return self.score.measure

    @property
    def condition(self) -> str | None:
        return self.score.condition

    @property
    def judge_failed(self) -> bool:
        return self.score.judge_failed or self.first_score.judge_failed

    def to_json(self) -> dict[str, Any]:
        """Return a row of `scores[]`: the later run's counts, the first run's under `first`, and the test."""
        return {
            "run": self.run,
            "model": self.model,
            "first_model": self.first_model,
            "measure": self.measure,
            "condition": self.condition,
            **_serialize_score(self.score),
            "first": _serialize_score(self.first_score),
            "difference": self.difference,
            "ci": self.ci,
            "p": self.p,
            "p_holm": self.p_holm,
            "method": self.method,
            "verdict": self.verdict,
            "higher_is_better": self.score.higher_is_better,
            "judge_failed": self.judge_failed,
            "conditions": [change.to_json() for change in self.conditions],
        }


def list_per_condition_rates(runs: Mapping[str, ScoredRun]) -> tuple[ComparedCell, ...]:
    """Return the rate of every model, measure and condition in `runs`, which are keyed by name."""
    return tuple(
        ComparedCell(name, row.model, str(row.condition), row.measure, row.counts.compute_rate(row.z), row.lost)
        for name, run in runs.items()
        for score in run.scores
        for row in score.conditions
    )


def compute_headline_score_changes(runs: Mapping[str, ScoredRun]) -> tuple[ScoreChange, ...]:
    """Return the headline changes from the first of `runs`, each with the changes of its conditions.

    The headlines of one measure form one family for Holm's correction, and all conditions together form another.
    """
    headlines = list(_pair_headline_scores_across_runs(runs))
    is_complete = all(run.complete for run in runs.values())
    indices_by_measure = defaultdict(list)
    for index, headline in enumerate(headlines):
        indices_by_measure[headline.measure].append(index)
    tested: dict[int, ScoreChange] = {}
    for indices in indices_by_measure.values():
        family = _test_changes_with_holm_correction([headlines[index] for index in indices], is_complete)
        tested.update(zip(indices, family, strict=True))
    conditions = iter(
        _test_changes_with_holm_correction([row for headline in headlines for row in headline.conditions], is_complete)
    )
    return tuple(
        replace(tested[index], conditions=tuple(next(conditions) for _ in headline.conditions))
        for index, headline in enumerate(headlines)
    )


def _pair_headline_scores_across_runs(runs: Mapping[str, ScoredRun]) -> Iterator[ScoreChange]:
    """Yield each pair untested. A condition that one run lacks is left out, as it would move only that headline."""
    (_, first), *later_runs = runs.items()
    for name, run in later_runs:
        for score, first_score in pair_scores_with_baseline(run, first):
            first_rows = {row.condition: row for row in first_score.conditions}
            rows = [row for row in score.conditions if row.condition in first_rows]
            yield ScoreChange(
                run=name,
                score=_pool_conditions(score, rows),
                first_score=_pool_conditions(first_score, [first_rows[row.condition] for row in rows]),
                conditions=tuple(ScoreChange(name, row, first_rows[row.condition]) for row in rows),
            )


def _pool_conditions(score: Score, conditions: Sequence[Score]) -> Score:
    pooled = pool_scores(score.measure, score.model, conditions, score.z)
    return replace(score, counts=pooled.counts, pending=pooled.pending, conditions=pooled.conditions)


def _test_changes_with_holm_correction(changes: Sequence[ScoreChange], is_complete: bool) -> list[ScoreChange]:
    """Test `changes` as one family. A pair with no trial at all on one side is not a member."""
    members = {index: change for index, change in enumerate(changes) if _has_trials(change)}
    tests = [_test_change_significance(change, len(members)) for change in members.values()]
    decisions = decide_significance_verdicts(
        [evidence if is_complete else evidence.mark_pending_if_run_unfinished() for _, evidence in tests]
    )
    for index, (change, _), decision in zip(list(members), tests, decisions, strict=True):
        members[index] = replace(change, p_holm=decision.p_holm, verdict=decision.verdict)
    return [members.get(index, change) for index, change in enumerate(changes)]


def _has_trials(change: ScoreChange) -> bool:
    return all(score.n + score.lost for score in (change.score, change.first_score))


def _test_change_significance(change: ScoreChange, family_size: int) -> tuple[ScoreChange, Evidence]:
    """Test by variant, unless the plan has so few variants that no difference of any size could be significant."""
    counts, first_counts = change.score.counts, change.first_score.counts
    variant_count = max(len(counts.planned_clusters), len(first_counts.planned_clusters))
    is_trial_level = variant_count > 1 and compute_min_sign_flip_p(variant_count) * family_size >= ALPHA
    if is_trial_level:
        counts, first_counts = (
            _pool_counts_across_variants(change.score),
            _pool_counts_across_variants(change.first_score),
        )
    evidence = compute_difference_evidence(counts, first_counts)
    effect = evidence.observed
    if effect is None:
        return change, evidence
    tested = replace(
        change,
        difference=effect.difference,
        ci=effect.ci,
        p=effect.p,
        method=_TRIAL_LEVEL_METHOD if is_trial_level else str(effect.method),
        is_trial_level=is_trial_level,
    )
    return tested, evidence


def _pool_counts_across_variants(score: Score) -> ClusterCounts:
    return ClusterCounts({"": (score.count, score.n)}, {"": score.lost})


def _serialize_score(score: Score) -> dict[str, Any]:
    return {"count": score.count, "n": score.n, "lost": score.lost, "rate": score.rate, "bounds_ci": score.bounds_ci}
