"""Verdicts on differences. A difference is shown only if it is significant for the worst case of the lost trials."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from rooftop.stats.comparisons import adjust_holm, compare_rates
from rooftop.stats.contrasts import ALPHA, FIRST_MINUS_SECOND, Contrast, Effect
from rooftop.stats.factorial import compute_factorial_effect
from rooftop.stats.permutation import compute_min_sign_flip_p
from rooftop.stats.rates import Interval, Tally
from rooftop.stats.tally import ClusterCounts

Verdict = Literal["higher", "lower", "not_shown", "inconclusive"]

type _ScoredBlocks = list[list[dict[str, Tally]]]


@dataclass(frozen=True)
class Evidence:
    """The evidence for one difference. `observed` covers the scored trials, and is None if a side has none.

    `bounds` are the minimum and maximum difference over all outcomes of the `lost` trials. `worst_p` is the p-value if
    all of them opposed the observed difference, and 1 if that would remove or reverse it.
    """

    observed: Effect | None
    lost: int
    bounds: Interval | None
    worst_p: float
    is_pending: bool = False

    def mark_pending_if_run_unfinished(self) -> Evidence:
        """For an unfinished run, set `is_pending` if the missing trials could move the estimate out of its interval.

        A push ends a trial early, so between the rungs of a ladder every rate is near 100% and every difference near 0.
        """
        if self.observed is None or self.bounds is None:
            return replace(self, is_pending=True)
        (low, high), (lowest, highest) = self.observed.ci, self.bounds
        return replace(self, is_pending=self.worst_p >= ALPHA and (lowest < low or high < highest))


@dataclass(frozen=True)
class VerdictDecision:
    """A verdict, with the observed and the worst-case p-value after Holm's correction. Both are None if untested."""

    verdict: Verdict
    p_holm: float | None
    worst_p_holm: float | None


def compute_difference_evidence(a: ClusterCounts, b: ClusterCounts) -> Evidence:
    """Return the evidence for the rate of `a` minus that of `b`."""
    return _compute_evidence(
        [[a, b]], [FIRST_MINUS_SECOND], lambda scored, _: compare_rates(*scored[0]), min_paired_fraction=0
    )


def compute_block_stratified_evidence(
    blocks: Sequence[Sequence[ClusterCounts]],
    contrasts: Sequence[Contrast] = (FIRST_MINUS_SECOND,),
    *,
    min_paired_fraction: float = 0,
) -> Evidence:
    """Return the evidence for the largest of `contrasts`, computed within each of `blocks` and averaged."""
    return _compute_evidence(
        blocks,
        contrasts,
        lambda scored, selected: compute_factorial_effect(
            scored, contrasts, selected, min_paired_fraction=min_paired_fraction
        ),
        min_paired_fraction,
    )


def decide_significance_verdicts(family: Sequence[Evidence]) -> list[VerdictDecision]:
    """Return the verdict of each member of `family`, with Holm's correction.

    A member without a result still counts, since the family was fixed before the data.
    """
    observed_p_values = adjust_holm([evidence.observed.p if evidence.observed else 1.0 for evidence in family])
    worst_p_values = adjust_holm([evidence.worst_p for evidence in family])
    decisions = []
    for evidence, p_holm, worst_p_holm in zip(family, observed_p_values, worst_p_values, strict=True):
        if evidence.observed is None:
            decisions.append(VerdictDecision("inconclusive" if evidence.lost else "not_shown", None, None))
        else:
            verdict = (
                "inconclusive"
                if evidence.is_pending
                else _select_verdict(evidence.observed.difference, p_holm, worst_p_holm)
            )
            decisions.append(VerdictDecision(verdict, p_holm, worst_p_holm))
    return decisions


def _select_verdict(difference: float, p_holm: float, worst_p_holm: float) -> Verdict:
    if p_holm >= ALPHA:
        return "not_shown"
    if worst_p_holm >= ALPHA:
        return "inconclusive"
    return "higher" if difference > 0 else "lower"


def _compute_evidence(
    blocks: Sequence[Sequence[ClusterCounts]],
    contrasts: Sequence[Contrast],
    run_test: Callable[[_ScoredBlocks, Contrast | None], Effect | None],
    min_paired_fraction: float,
) -> Evidence:
    observed = run_test([[dict(side.scored) for side in block] for block in blocks], None)
    if observed:
        observed = _clamp_p_to_paired_test_minimum(observed, blocks, min_paired_fraction)
    lost_count = sum(side.lost_count for block in blocks for side in block)
    if not lost_count:
        bounds = (observed.difference, observed.difference) if observed else None
        return Evidence(observed, lost_count, bounds, worst_p=observed.p if observed else 1.0)
    contrast = observed.signs if observed else contrasts[0]
    lowest, highest = (
        run_test(_impute_lost_trials_in_blocks(blocks, contrast, direction), contrast) for direction in (-1, 1)
    )
    return build_evidence(observed, lost_count, lowest=lowest, highest=highest)


def _clamp_p_to_paired_test_minimum(
    observed: Effect, blocks: Sequence[Sequence[ClusterCounts]], min_paired_fraction: float
) -> Effect:
    """Raise the p-value of `observed` to the minimum of the paired test, if `blocks` were planned as paired.

    Early stops can break the pairs. The unpaired test that then applies has no such minimum, so it could otherwise
    find a difference on too few variants.
    """
    planned = [[side.planned_clusters for side in block] for block in blocks]
    shared = set().union(*(set.intersection(*block) for block in planned))
    all_clusters = set().union(*(side for block in planned for side in block))
    if len(shared) < max(2, min_paired_fraction * len(all_clusters)):
        return observed
    scored = {cluster for block in blocks for side in block for cluster in side.scored}
    floor = max(compute_min_sign_flip_p(max(1, len(shared & scored))), observed.smallest_p or 0)
    return replace(observed, p=max(observed.p, floor), smallest_p=floor)


def build_evidence(observed: Effect | None, lost: int, *, lowest: Effect | None, highest: Effect | None) -> Evidence:
    """Build the evidence for `observed`, given its `lowest` and `highest` value over outcomes of the `lost` trials."""
    bounds = (lowest.difference, highest.difference) if lowest and highest else None
    if not (observed and lowest and highest):
        return Evidence(observed, lost, bounds, worst_p=1.0)
    worst = lowest if observed.difference > 0 else highest
    keeps_sign = worst.difference * observed.difference > 0
    return Evidence(observed, lost, bounds, worst_p=max(observed.p, worst.p) if keeps_sign else 1.0)


def _impute_lost_trials_in_blocks(
    blocks: Sequence[Sequence[ClusterCounts]], contrast: Contrast, direction: int
) -> _ScoredBlocks:
    """Impute the lost trials so that they raise `contrast` (`direction` 1) or lower it (-1). Other sides are unused."""
    weights = dict(contrast)
    return [
        [
            dict(side.impute_lost_trials(as_events=weights.get(index, 0) * direction > 0).scored)
            for index, side in enumerate(block)
        ]
        for block in blocks
    ]
