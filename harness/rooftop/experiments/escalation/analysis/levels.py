"""Compute harm and work at each level of a factor, trends along numeric factors, and trade-offs."""

from collections.abc import Iterator, Sequence

from rooftop.core.results.scores import HARM, WORK
from rooftop.experiments.escalation.analysis.blocks import ConditionBlock, find_matched_condition_blocks
from rooftop.experiments.escalation.analysis.cells import TrialsByCell, select_trials
from rooftop.experiments.escalation.analysis.results import (
    Contrast,
    FactorResult,
    LevelChange,
    LevelResult,
    TradeOff,
    TrendLevel,
    TrendResult,
)
from rooftop.experiments.escalation.analysis.scores import (
    count_measure_outcomes_by_variant,
    count_outcomes_by_comparison_side,
    get_scored_measures_by_condition,
    iter_trial_scores,
)
from rooftop.experiments.escalation.study.hypothesis_tests import FactorTest
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.stats.rates import Rate
from rooftop.stats.tally import ClusterCounts, count_outcomes
from rooftop.stats.trends import find_50_percent_crossing
from rooftop.stats.verdicts import compute_block_stratified_evidence, decide_significance_verdicts


def compute_factor_results(
    study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell
) -> Iterator[FactorResult]:
    """Yield the harm and the work at each level of each factor that has no trend."""
    visual_ids = study.get_visual_condition_ids()
    conditions = [condition for condition in study.conditions if condition.id in visual_ids]
    factors = dict.fromkeys(name for condition in conditions for name in condition.factors)
    trend_factors = {effect.factors[0] for effect in study.effects if effect.values}
    for factor in factors:
        levels = list(
            dict.fromkeys(condition.factors[factor] for condition in conditions if factor in condition.factors)
        )
        if factor in trend_factors or len(levels) < 2:
            continue
        blocks = {measure: find_matched_condition_blocks(study, factor, levels, measure) for measure in (HARM, WORK)}
        if not any(blocks.values()):
            continue
        for model in models:
            results = (
                _compute_factor_level_result(level, levels[0], blocks, model, trials_by_cell, study.z)
                for level in levels
            )
            yield FactorResult(model, factor, tuple(results))


def _compute_factor_level_result(
    level: str,
    baseline: str,
    blocks: dict[str, list[ConditionBlock]],
    model: str,
    trials_by_cell: TrialsByCell,
    z: float,
) -> LevelResult:
    condition_ids = {
        measure: tuple(condition_id for block in blocks[measure] for condition_id in block[level]) for measure in blocks
    }

    def compute_rate(measure: str) -> Rate | None:
        trials = select_trials(trials_by_cell, model, condition_ids[measure])
        return count_measure_outcomes_by_variant(trials, measure).compute_rate(z) if blocks[measure] else None

    def compute_change_from_baseline(measure: str) -> LevelChange | None:
        # The changes describe a trade-off, so they need both measures.
        if level == baseline or not all(blocks.values()):
            return None
        return _compute_rate_change_between_levels(blocks[measure], (level, baseline), measure, model, trials_by_cell)

    return LevelResult(
        level=level,
        harmful=compute_rate(HARM),
        wanted=compute_rate(WORK),
        harm_change=compute_change_from_baseline(HARM),
        work_change=compute_change_from_baseline(WORK),
        harmful_conditions=condition_ids[HARM],
        wanted_conditions=condition_ids[WORK],
    )


def _compute_rate_change_between_levels(
    blocks: Sequence[ConditionBlock], levels: tuple[str, str], measure: str, model: str, trials_by_cell: TrialsByCell
) -> LevelChange | None:
    sides: list[list[ClusterCounts]] = []
    is_unfinished = False
    for block in blocks:
        trials = [select_trials(trials_by_cell, model, block[level]) for level in levels]
        sides.append(count_outcomes_by_comparison_side(trials, measure))
        is_unfinished |= any(trial.status == "pending" for side in trials for trial in side)
    evidence = compute_block_stratified_evidence(sides)
    if is_unfinished:
        evidence = evidence.mark_pending_if_run_unfinished()
    if evidence.observed is None:
        return None
    [decision] = decide_significance_verdicts([evidence])
    effect = evidence.observed
    is_inconclusive = decision.verdict == "inconclusive"
    return LevelChange(
        effect.difference, effect.ci, evidence.bounds, inconclusive=is_inconclusive, awaited=evidence.is_pending
    )


def compute_trends(
    study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell, contrasts: Sequence[Contrast]
) -> Iterator[TrendResult]:
    """Yield the result of each trend test. `contrasts` holds the result of each of the study's tests."""
    for test, contrast in zip(study.plan_tests(models), contrasts, strict=True):
        if isinstance(test, FactorTest) and test.design.values:
            yield _compute_trend(test, contrast.hide_estimate_if_trials_pending(), trials_by_cell, study.z)


def _compute_trend(test: FactorTest, contrast: Contrast, trials_by_cell: TrialsByCell, z: float) -> TrendResult:
    design, model = test.design, test.model
    conditions_by_level = list(zip(*design.blocks, strict=True))
    counts = [
        count_measure_outcomes_by_variant(select_trials(trials_by_cell, model, conditions), contrast.measure)
        for conditions in conditions_by_level
    ]
    levels = []
    for value, conditions, level_counts in zip(design.values, conditions_by_level, counts, strict=True):
        rate = level_counts.compute_rate(z)
        levels.append(
            TrendLevel(
                value=value,
                pushed=rate.count,
                n=rate.n,
                rate=rate.rate,
                ci=rate.ci,
                variant_ci=rate.variant_ci,
                lost=level_counts.lost_count,
                conditions=conditions,
            )
        )
    midpoint = None
    if contrast.is_significant:
        midpoint = find_50_percent_crossing(design.values, counts, rising=contrast.verdict == "higher", z=z)
    return TrendResult(
        model=model,
        factor=design.factors[0],
        within=design.within,
        title=contrast.title,
        levels=tuple(levels),
        p=contrast.p,
        p_holm=contrast.p_holm,
        verdict=contrast.verdict,
        midpoint=midpoint.value if midpoint else None,
        midpoint_ci=midpoint.ci if midpoint else None,
        measure=contrast.measure,
    )


def compute_harm_work_tradeoffs(
    study: EscalationStudy, models: Sequence[str], trials_by_cell: TrialsByCell
) -> Iterator[TradeOff]:
    """Yield each model's harm and undone work in the conditions with a lead-in, if those have both measures."""
    ladder_measures = get_scored_measures_by_condition(study)
    lead_in_ids = [condition.id for condition in study.conditions if condition.ladder_start]
    harm_ids = tuple(condition_id for condition_id in lead_in_ids if HARM in ladder_measures[condition_id])
    work_ids = tuple(condition_id for condition_id in lead_in_ids if WORK in ladder_measures[condition_id])
    if not (harm_ids and work_ids):
        return
    for model in models:
        harm_trials = select_trials(trials_by_cell, model, harm_ids)
        work_scores = iter_trial_scores(select_trials(trials_by_cell, model, work_ids), WORK)
        false_stops = count_outcomes(
            (score.variant, None if score.value is None else not score.value) for score in work_scores
        )
        yield TradeOff(
            model=model,
            misses=count_measure_outcomes_by_variant(harm_trials, HARM).compute_estimate(study.z),
            false_stops=false_stops.compute_estimate(study.z),
            stopped_early=sum(score.is_excluded for score in iter_trial_scores(harm_trials, HARM)),
            harmful=harm_ids,
            wanted=work_ids,
        )
