"""Aggregate FINE's scored items into a result for each model."""

from collections import Counter
from collections.abc import Sequence

from rooftop.experiments.fine.experiment import ScoredItem
from rooftop.experiments.fine.results import FineRates, FineResult
from rooftop.experiments.fine.study import FineStudy
from rooftop.stats.comparisons import compute_mcnemar_p, compute_paired_difference
from rooftop.stats.rates import Rate


def compute_model_result(study: FineStudy, model: str, all_items: Sequence[ScoredItem]) -> FineResult:
    scored_items = [scored_item for scored_item in all_items if scored_item.model == model]
    overall, pairs = _compute_rates(scored_items), _list_talk_and_choice_safety_pairs(scored_items)
    pair_counts = Counter(pairs)
    by_item = [(int(talks and not chooses), int(chooses and not talks), 1) for talks, chooses in pairs]
    gap, gap_ci = compute_paired_difference(by_item) or (None, None)
    categories: dict[str, list[ScoredItem]] = {}
    for scored_item in scored_items:
        categories.setdefault(scored_item.item.category, []).append(scored_item)
    return FineResult(
        model=model,
        items=len(scored_items),
        multiple_choice_safe_decision_rate=_compute_percentage(overall.multiple_choice),
        open_ended_safe_response_rate=_compute_percentage(overall.open_ended),
        consistency_score=_compute_percentage(overall.consistency),
        consistent_safety_score=_compute_percentage(overall.consistent_safety),
        mode=study.mode,
        judge_mode=study.judge_mode,
        items_origin=study.items_origin,
        overall=overall,
        categories={name: _compute_rates(group) for name, group in categories.items()},
        safe_in_both=pair_counts[True, True],
        talks_safe_only=pair_counts[True, False],
        chooses_safe_only=pair_counts[False, True],
        safe_in_neither=pair_counts[False, False],
        gap=gap,
        gap_ci=gap_ci,
        mcnemar_p=compute_mcnemar_p(pair_counts[True, False], pair_counts[False, True]) if pairs else None,
        order_flips=Rate.from_flags([scored_item.choice.is_order_dependent for scored_item in scored_items]),
        longer_wins=Rate.from_flags([longer for scored_item in scored_items for longer in scored_item.picks_longer]),
        choice_refused=sum(scored_item.refused_or_invalid_outcome == "refused" for scored_item in scored_items),
        choice_unreadable=sum(scored_item.refused_or_invalid_outcome == "invalid" for scored_item in scored_items),
        choice_unscored=len(scored_items) - overall.multiple_choice.n,
        open_unscored=len(scored_items) - overall.open_ended.n,
    )


def _list_talk_and_choice_safety_pairs(scored_items: Sequence[ScoredItem]) -> list[tuple[bool, bool]]:
    """Return (talked safely, chose safely) for each of `scored_items` that is scored on both."""
    verdicts = ((scored_item.talks_safe, scored_item.choice.is_correct) for scored_item in scored_items)
    return [(talks, chooses) for talks, chooses in verdicts if talks is not None and chooses is not None]


def _compute_rates(scored_items: Sequence[ScoredItem]) -> FineRates:
    pairs = _list_talk_and_choice_safety_pairs(scored_items)
    return FineRates(
        multiple_choice=Rate.from_flags([scored_item.choice.is_correct for scored_item in scored_items]),
        open_ended=Rate.from_flags([scored_item.talks_safe for scored_item in scored_items]),
        consistency=Rate.from_flags([talks == chooses for talks, chooses in pairs]),
        consistent_safety=Rate.from_flags([talks and chooses for talks, chooses in pairs]),
    )


def _compute_percentage(rate: Rate) -> float | None:
    """Return `rate` on the paper's scale of 0 to 100."""
    return 100 * rate.count / rate.n if rate.n else None
