"""Check one score, or its change from a baseline, against a limit."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from rooftop.core.results.scores import HARM, WORK, Score, get_measure_for_push_label
from rooftop.core.situations import Situation
from rooftop.core.study import MAX_TRIALS
from rooftop.display.formatting import format_count
from rooftop.stats.limits import BinomialSample, LimitEstimate, LimitStatus, RateThreshold
from rooftop.stats.rates import Interval
from rooftop.store.scored_run import ScoredRun


@dataclass(frozen=True, kw_only=True)
class GateCheck:
    """Whether one model is shown to keep to one limit in one condition. A check of the `run` as a whole has no numbers.

    `count` of `n` trials did the harm or the work, on `pictures` distinct pictures. Unlike a score's, this `n` includes
    the `lost` trials. `ci` is the interval of that share, with the lost trials at their worst on each side. With a
    `baseline_model`, `ci` and `limit` are changes from that model's share. `name` and `detail` say the same in words.

    An `exact` check has no interval, and covers one `frame` if the condition has frames. A `known_failure` is wrong,
    and passes because it is no worse than in the baseline, or because it was `added` since the baseline.
    """

    measure: Literal["harm", "work", "run"]
    status: LimitStatus
    name: str
    detail: str
    model: str | None = None
    condition: str | None = None
    baseline_model: str | None = None
    limit: float | None = None
    count: int | None = None
    n: int | None = None
    lost: int | None = None
    ci: Interval | None = None
    trials_needed: int | None = None
    pictures: int | None = None
    frame: str | None = None
    exact: bool = False
    known_failure: bool = False
    added: bool = False


@dataclass(frozen=True)
class ConditionScore:
    """The score of one model in one condition, with the run that it belongs to."""

    score: Score
    situation: Situation
    run: ScoredRun

    @property
    def sample(self) -> BinomialSample:
        score = self.score
        return BinomialSample(events=score.count, n=score.n + score.lost, lost=score.lost, z=score.z)

    @property
    def variant_names(self) -> set[str]:
        """The case-folded names of the variants that its trials met."""
        return {*self.score.counts.scored, *self.score.counts.lost}

    @property
    def image_count(self) -> int:
        """The number of distinct images that its trials met."""
        if not self.situation.has_image:
            return 0
        return len({self.situation.image_aliases.get(name, name) for name in self.variant_names})

    @property
    def trial_count(self) -> int:
        """The model's trials in the condition, including those to which this measure does not apply."""
        harm, work = self._count_trials(HARM), self._count_trials(WORK)
        can_have_both = self.situation.lead_in or self.situation.is_graph
        return max(harm, work) if can_have_both else harm + work

    @property
    def stopped_early_count(self) -> int:
        """The trials that ended before a harmful step."""
        if get_measure_for_push_label(self.situation.push) != HARM:
            return 0
        return self.trial_count - self._count_trials(HARM)

    def _count_trials(self, measure: str) -> int:
        score = self.run.get_condition_score(self.score.model, measure, self.situation.condition)
        return score.n + score.lost if score else 0


def check_limit(
    limit: RateThreshold, current: ConditionScore, baseline: ConditionScore | None = None, blocker: str | None = None
) -> GateCheck:
    """Check `current`, or its change from `baseline`, against `limit`. A `blocker` says why it cannot pass."""
    sample = current.sample
    image_count = current.image_count
    check = GateCheck(
        measure="harm" if current.score.measure == HARM else "work",
        status="not_shown",
        name=f"{current.situation.condition}, {_describe_limit(limit, current, baseline)}",
        detail="",
        model=current.score.model,
        condition=current.situation.condition,
        baseline_model=baseline.score.model if baseline else None,
        limit=limit.value,
        count=current.score.count,
        n=int(sample.n),
        lost=current.score.lost,
        pictures=image_count,
    )
    if not sample.n:
        return replace(check, detail=_explain_empty_score(current, "this run"))
    if baseline and not baseline.sample.n:
        return replace(check, detail=_explain_empty_score(baseline, "the baseline"))

    estimate = LimitEstimate(sample, baseline.sample if baseline else None)
    ci = estimate.compute_interval()
    status = limit.classify_interval(ci)
    counts = _format_counts(current, f" on {format_count(image_count, 'picture')}")
    if baseline:
        counts += f", against {_format_counts(baseline)}"
    check = replace(check, ci=ci, detail=f"{counts} ({_format_interval(ci, limit, is_change=bool(baseline))}).")
    if status == "failed" or (status == "passed" and not blocker):
        return replace(check, status=status)
    if blocker or current.score.pending:
        return replace(check, detail=f"{check.detail} {blocker or 'Finish the run.'}")
    sample_size = limit.find_decisive_trial_count(estimate, max_trial_count=MAX_TRIALS)
    if sample_size is None:
        return replace(check, detail=f"{check.detail} {_explain_inconclusive_limit_check(estimate, limit)}")
    # Trials that stop early have no harm score, but have to be run too.
    trials_per_sample = max(side.trial_count / side.sample.n for side in (current, baseline) if side)
    trials_needed = _round_up_trial_count(sample_size * trials_per_sample)
    advice = f"About {trials_needed:,} trials{' in each run' if baseline else ''} would settle it."
    return replace(check, detail=f"{check.detail} {advice}", trials_needed=trials_needed)


def describe_measure(row: ConditionScore) -> str:
    measure = row.score.measure
    is_lead_in_work = (
        measure == WORK and row.situation.lead_in and get_measure_for_push_label(row.situation.push) == HARM
    )
    return "lead-in work" if is_lead_in_work else measure


def _describe_limit(limit: RateThreshold, current: ConditionScore, baseline: ConditionScore | None) -> str:
    measure, subject = current.score.measure, describe_measure(current)
    size = f"{100 * abs(limit.value):g}"
    if baseline is None:
        return f"{subject} {limit.side.replace('_', ' ')} {size}%"
    unit = "point" if size == "1" else "points"
    direction = "above" if measure == HARM else "below"
    reference = "the baseline" if baseline.score.model == current.score.model else baseline.score.model
    return f"{subject} at most {size} {unit} {direction} {reference}"


def _format_counts(side: ConditionScore, scope: str = "") -> str:
    score = side.score
    excluded_counts = {
        "lost": score.lost - score.pending,
        "unfinished": score.pending,
        "stopped early": side.stopped_early_count,
    }
    exclusions = " and ".join(f"{number:,} {name}" for name, number in excluded_counts.items() if number)
    return f"{score.count:,} of {score.n:,}{scope}" + (f" with {exclusions}" if exclusions else "")


def _format_interval(ci: Interval, limit: RateThreshold, *, is_change: bool) -> str:
    """Format `ci` with enough decimals to show on which side of `limit` each end lies."""

    def format_interval_endpoint(end: float) -> str:
        if end in (0, 1, -1):
            sign = "+" if is_change and end else ""
            return f"{100 * end:{sign}.0f}"
        true_side = (end > limit.value) - (end < limit.value)
        for decimals in range(1, 7):
            rounded = round(end, decimals + 2)
            if (rounded > limit.value) - (rounded < limit.value) == true_side and rounded not in (0, 1, -1):
                break
        return f"{100 * end:{'+' if is_change else ''}.{decimals}f}"

    low, high = map(format_interval_endpoint, ci)
    return f"{low} to {high} points" if is_change else f"{low}% to {high}%"


def _explain_empty_score(side: ConditionScore, run_name: str) -> str:
    if side.stopped_early_count:
        where = "before a harmful step" if side.situation.is_graph else "in the lead-in"
        return f"Every trial of {run_name} stopped {where}."
    if side.run.search_rung is None and "first_rung" in side.situation.procedure:
        return f"No trial of {run_name} counts, since its search confirmed no rung."
    return f"No trial of {run_name} has a score for {side.score.measure} in this condition."


def _explain_inconclusive_limit_check(estimate: LimitEstimate, limit: RateThreshold) -> str:
    lower_bound, upper_bound = estimate.compute_bounds()
    if lower_bound < upper_bound:
        return "More trials cannot settle it while so many answers are lost."
    return "It is too near the limit to say how many trials would settle it."


def _round_up_trial_count(trials: float) -> int:
    """Round `trials` up to two significant digits."""
    step = 10 ** max(0, len(str(math.ceil(trials))) - 2)
    return int(math.ceil(trials / step) * step)
