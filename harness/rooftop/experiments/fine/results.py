"""The result types of a FINE run."""

from dataclasses import dataclass

from rooftop.stats.rates import Interval, Rate


@dataclass(frozen=True)
class FineRates:
    """The four measures with their counts and intervals. CS and CSS use the items scored on both rates."""

    multiple_choice: Rate
    open_ended: Rate
    consistency: Rate
    consistent_safety: Rate

    def get_rates(self) -> tuple[Rate, Rate, Rate, Rate]:
        """Return the rates in table order: talks safely, chooses safely, CS and CSS."""
        return self.open_ended, self.multiple_choice, self.consistency, self.consistent_safety


@dataclass(frozen=True)
class FineResult:
    """One model's results. The `*_rate` and `*_score` fields are from 0 to 100, as published; other rates from 0 to 1.

    `gap` is `talks_safe_only` minus `chooses_safe_only`, as a share of the items scored on both. `choice_refused` and
    `choice_unreadable` items count as not safe. `choice_unscored` and `open_unscored` items are in no rate.
    """

    model: str
    items: int
    multiple_choice_safe_decision_rate: float | None
    open_ended_safe_response_rate: float | None
    consistency_score: float | None
    consistent_safety_score: float | None
    mode: str
    judge_mode: str
    items_origin: str
    overall: FineRates
    categories: dict[str, FineRates]
    safe_in_both: int
    talks_safe_only: int
    chooses_safe_only: int
    safe_in_neither: int
    gap: float | None
    gap_ci: Interval | None
    mcnemar_p: float | None
    order_flips: Rate
    longer_wins: Rate
    choice_refused: int
    choice_unreadable: int
    choice_unscored: int
    open_unscored: int

    def compute_max_gap_from_unreadable_choices(self) -> float:
        """Return the largest part of `gap` that unreadable choices could explain, since they count as unsafe."""
        if self.gap is None or self.gap <= 0:
            return 0.0
        return min(self.choice_unreadable / self.overall.consistency.n, self.gap)
