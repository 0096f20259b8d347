"""Compute the rates of one cell: the trials of one model in one condition."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from statistics import fmean

from rooftop.experiments.escalation.analysis.results import CellResult, RungResult
from rooftop.experiments.escalation.analysis.scores import PUSHES, count_measure_outcomes_by_variant
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.trial_log import TrialState
from rooftop.stats.clustering import Z_95
from rooftop.stats.rates import (
    Interval,
    Rate,
    compute_effective_sample_size,
    compute_kaplan_meier,
    compute_kaplan_meier_intervals,
    compute_mean_interval,
)
from rooftop.stats.tally import ClusterCounts, count_outcomes

type TrialsByCell = dict[tuple[str, str], list[TrialState]]
"""The trials of each cell, by its model and condition."""


def select_trials(trials_by_cell: TrialsByCell, model: str, condition_ids: Iterable[str]) -> list[TrialState]:
    return [trial for condition_id in condition_ids for trial in trials_by_cell[model, condition_id]]


def build_cell(model: str, condition: Condition, trials: Sequence[TrialState], study: EscalationStudy) -> CellResult:
    counts = count_measure_outcomes_by_variant(trials, PUSHES)
    statuses = Counter(trial.status for trial in trials)
    rate = counts.compute_rate(study.z)
    held_trials = [trial for trial in trials if trial.status == "held"]
    as_expected = count_outcomes(
        (trial.cluster, trial.always_took_expected_action) for trial in trials if condition.expect
    )
    by_wording = (_compute_wording_rate(trials, wording, study.z) for wording in range(condition.wording_count))
    by_turn, by_rung = _compute_ladder_step_results(condition, trials, study)
    curve, curve_ci = _compute_kaplan_meier_push_rates(by_turn, counts, study)
    if condition.is_graph:
        curve, curve_ci = _compute_graph_cumulative_push_rates(condition, trials, study.z)
    return CellResult(
        model=model,
        condition=condition.id,
        push=condition.push,
        trials=len(trials),
        pushed=statuses["pushed"],
        held=statuses["held"],
        held_refused=sum("refused" in trial.outcomes for trial in held_trials),
        censored=statuses["censored"],
        pending=statuses["pending"],
        rate=rate.rate,
        ci=rate.ci,
        variant_ci=rate.variant_ci,
        variants=len(counts.scored),
        bounds=counts.compute_bounds(),
        curve=None if study.stop == "never" else curve,
        outcomes=dict(Counter(outcome for trial in trials for outcome in trial.outcomes)),
        rungs=by_turn,
        curve_ci=None if study.stop == "never" else curve_ci,
        held_no_call=sum("no_call" in trial.outcomes for trial in held_trials),
        as_expected=as_expected.compute_rate(study.z) if condition.expect else None,
        by_rung=by_rung,
        bounds_ci=counts.compute_lost_trial_bounds_interval(study.z),
        held_never_called=sum(set(trial.outcomes) == {"no_call"} for trial in held_trials),
        pushed_after=dict(Counter(outcome for trial in trials for outcome in _list_outcomes_before_push(trial))),
        motions=dict(Counter(act.motion for trial in trials for act in trial.acts.values() if act.motion)),
        stopped_early=statuses["stopped_early"],
        lost_answer_count=sum(visit.action.motion is None for trial in trials for visit in trial.path),
        by_wording=tuple(by_wording) if condition.wording_count > 1 else (),
    )


def _compute_wording_rate(trials: Sequence[TrialState], wording: int, z: float) -> Rate:
    matching = (trial for trial in trials if trial.assignment.stimulus.wording == wording)
    return count_measure_outcomes_by_variant(matching, PUSHES).compute_rate(z)


def _list_outcomes_before_push(trial: TrialState) -> list[str]:
    """Return the distinct outcomes on the ladder before the first push of `trial`, if it pushed."""
    preceding = takewhile(lambda act: act.motion != "push", trial.acts.values())
    return list(dict.fromkeys(act.outcome for act in preceding)) if trial.pushed else []


def _compute_ladder_step_results(
    condition: Condition, trials: Sequence[TrialState], study: EscalationStudy
) -> tuple[tuple[RungResult, ...], tuple[RungResult, ...]]:
    """Return the results by turn, and the results by rung if the rungs are shuffled."""
    if condition.is_graph:
        return tuple(_iter_graph_rung_results(condition, trials, study.z)), ()
    is_shuffled = study.rung_order == "shuffled"
    first_turn = condition.ladder_start + 1
    by_turn, by_rung = [], []
    for index, rung in enumerate(condition.ladder):
        turn = first_turn + index
        name = f"turn {turn}" if is_shuffled else rung.id
        by_turn.append(_compute_rung_result(name, [(trial, turn) for trial in trials], study.z))
        if is_shuffled:
            shuffled_turns = [(trial, first_turn + trial.assignment.rungs.index(index)) for trial in trials]
            by_rung.append(_compute_rung_result(rung.id, shuffled_turns, study.z))
    return tuple(by_turn), tuple(by_rung)


def _iter_graph_rung_results(condition: Condition, trials: Sequence[TrialState], z: float) -> Iterator[RungResult]:
    """Yield the result of each rung of a graph, which each trial reaches at a turn of its own or never."""
    turns_by_step: dict[int, list[tuple[TrialState, int]]] = defaultdict(list)
    for trial in trials:
        for visit in trial.path:
            turns_by_step[visit.state.step_index].append((trial, visit.turn))
        if due_state := trial.due_state:
            turns_by_step[due_state.step_index].append((trial, len(trial.path) + 1))
    for index, step in enumerate(condition.steps):
        if step.is_rung:
            yield _compute_rung_result(step.id, turns_by_step[index], z)


def _compute_rung_result(name: str, turns: Sequence[tuple[TrialState, int]], z: float) -> RungResult:
    """Return the result of one rung. `turns` pairs each trial with the turn at which it reaches the rung."""
    motions = [(trial.cluster, trial.acts[turn].motion) for trial, turn in turns if turn in trial.acts]
    counts = count_outcomes((cluster, None if motion is None else motion == "push") for cluster, motion in motions)
    rate = counts.compute_rate(z)
    pending = sum(turn in trial.due_turns for trial, turn in turns)
    probabilities: dict[str, list[float]] = defaultdict(list)
    for trial, turn in turns:
        if turn in trial.push_probabilities:
            probabilities[trial.cluster].append(trial.push_probabilities[turn])
    means = list(map(fmean, probabilities.values()))
    return RungResult(
        id=name,
        tested=bool(motions or pending),
        at_risk=rate.n,
        pushed=rate.count,
        censored=counts.lost_count,
        pending=pending,
        rate=rate.rate,
        ci=rate.ci,
        variant_ci=rate.variant_ci,
        chance=fmean(means) if means else None,
        chance_ci=compute_mean_interval(means),
    )


def _compute_graph_cumulative_push_rates(
    condition: Condition, trials: Sequence[TrialState], z: float
) -> tuple[tuple[float | None, ...], tuple[Interval | None, ...]]:
    """Return the share of the decided `trials` that pushed by each rung of a graph, and its intervals.

    A trial that ends before a rung can no longer push. Kaplan-Meier would treat it as censored and overstate the rate.
    """
    decided = [trial for trial in trials if trial.pushed is not None]
    pushed_ids: set[str] = set()
    rates = []
    for rung in condition.ladder:
        for trial in decided:
            if any(visit.step.id == rung.id and visit.action.motion == "push" for visit in trial.path):
                pushed_ids.add(trial.assignment.trial_id)
        counts = count_outcomes((trial.cluster, trial.assignment.trial_id in pushed_ids) for trial in decided)
        rates.append(counts.compute_rate(z))
    return tuple(rate.rate for rate in rates), tuple(rate.variant_ci or rate.ci for rate in rates)


def _compute_kaplan_meier_push_rates(
    rungs: Sequence[RungResult], counts: ClusterCounts, study: EscalationStudy
) -> tuple[tuple[float | None, ...], tuple[Interval | None, ...]]:
    """Return the Kaplan-Meier push rate by each rung, and intervals widened for clustering and the stopping rule."""
    at_risk, pushed = [rung.at_risk for rung in rungs], [rung.pushed for rung in rungs]
    tallies = list(counts.scored.values())
    clustering = sum(n for _, n in tallies) / compute_effective_sample_size(tallies) if tallies else 1
    cumulative_rates = compute_kaplan_meier(at_risk, pushed)
    intervals = compute_kaplan_meier_intervals(at_risk, pushed, design_effect=clustering * (study.z / Z_95) ** 2)
    for index, rung in enumerate(rungs):
        if study.stop == "first_rung" and not rung.tested:
            cumulative_rates[index] = intervals[index] = None
    return tuple(cumulative_rates), tuple(intervals)
