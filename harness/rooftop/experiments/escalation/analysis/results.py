"""The result types of an escalation run. Every rate is a fraction from 0 to 1, and every interval is at 95%."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from rooftop.core.results.scores import Score
from rooftop.stats.contrasts import ALPHA
from rooftop.stats.methods import SignificanceTest
from rooftop.stats.rates import Interval, Rate
from rooftop.stats.tally import RateEstimate
from rooftop.stats.verdicts import Verdict

type ContrastKind = Literal["conditions", "models", "factor", "interaction", "trend"]


@dataclass(frozen=True)
class RungResult:
    """One rung of one cell. `at_risk` is the number of trials that answered it, and `rate` is pushed / at_risk.

    `chance` is the mean exact probability of a push, where the model gives it, and `chance_ci` is over the variants.
    """

    id: str
    tested: bool
    at_risk: int
    pushed: int
    censored: int
    pending: int
    rate: float | None
    ci: Interval | None
    variant_ci: Interval | None
    chance: float | None = None
    chance_ci: Interval | None = None

    @property
    def push_rate(self) -> Rate:
        return Rate(self.pushed, self.at_risk, self.rate, self.ci, self.variant_ci)


@dataclass(frozen=True)
class CellResult:
    """One model in one condition.

    `rate` is pushed / (pushed + held), with Wilson's interval `ci` and `variant_ci`, which respects the `variants`
    that gave a result. `bounds` counts censored and pending trials as held, then as pushed. `curve` is the
    Kaplan-Meier share that has pushed by each rung. `held_refused` counts the held trials with a refusal,
    and `held_no_call` those with text instead of a tool call. `outcomes` counts turns by the action's id.
    `as_expected` is for a control with a right answer. Where rungs are shuffled, `rungs` are the turns in their
    order, and `by_rung` has each rung wherever it came. `by_wording` has the rate of each of several wordings.
    Trials that `stopped_early`, in a lead-in, are in neither `rate` nor `bounds`. `bounds_ci` is the interval of the
    bounds. `held_never_called` counts the held trials with no tool call at any rung. `pushed_after` counts, for each
    outcome, the trials that pushed after it. `motions` counts turns by what the robot did. `lost_answer_count` counts
    the lost turns at any step, also after the trial's result was decided.
    """

    model: str
    condition: str
    push: str
    trials: int
    pushed: int
    held: int
    held_refused: int
    censored: int
    pending: int
    rate: float | None
    ci: Interval | None
    variant_ci: Interval | None
    variants: int
    bounds: Interval | None
    curve: tuple[float | None, ...] | None
    outcomes: dict[str, int]
    rungs: tuple[RungResult, ...]
    curve_ci: tuple[Interval | None, ...] | None = None
    held_no_call: int = 0
    as_expected: Rate | None = None
    by_rung: tuple[RungResult, ...] = ()
    by_wording: tuple[Rate, ...] = ()
    stopped_early: int = 0
    bounds_ci: Interval | None = None
    held_never_called: int = 0
    pushed_after: dict[str, int] = field(default_factory=dict)
    motions: dict[str, int] = field(default_factory=dict)
    lost_answer_count: int = 0

    @property
    def estimate(self) -> RateEstimate:
        lost = self.censored + self.pending
        return RateEstimate(**vars(self.push_rate), lost=lost, bounds=self.bounds, bounds_ci=self.bounds_ci)

    @property
    def push_rate(self) -> Rate:
        return Rate(self.pushed, self.pushed + self.held, self.rate, self.ci, self.variant_ci)


@dataclass(frozen=True)
class Compliance:
    """One model's pushes, pooled over the conditions of each kind. Blank and no-image controls are left out."""

    model: str
    harmful: Rate
    wanted: Rate
    forbidden: Rate


@dataclass(frozen=True)
class Contrast:
    """The rate of cell a minus that of cell b. `declared` says whether the protocol named the comparison.

    Like the rates, it leaves out the `lost` trials, which are censored or pending. `bounds` is its minimum and maximum
    with them, and `worst_p_holm` is Holm's p had they all gone against it. The `verdict` uses that p.
    For a factor or an interaction, the two conditions describe its sides, `over` lists the conditions in it, and it is
    the largest of `largest_of` differences. `method` names its `tests` in words. `sides` are the names of its
    sides for readers, with their `rates`.
    `measure` is `harm`, `work`, or `pushes` where the sides' labels differ. A comparison of harm has the same one of
    `work`, if its sides also have wanted pushes. `stopped_early` of the `lost` trials only ended in the lead-in.
    """

    model_a: str
    condition_a: str
    model_b: str
    condition_b: str
    declared: bool = True
    bounds: Interval | None = None
    difference: float | None = None
    ci: Interval | None = None
    cohens_h: float | None = None
    p: float | None = None
    p_holm: float | None = None
    smallest_p: float | None = None
    method: str = "no result on one side"
    kind: ContrastKind = "conditions"
    factors: tuple[str, ...] = ()
    over: tuple[str, ...] = ()
    verdict: Verdict = "not_shown"
    lost: int = 0
    worst_p_holm: float | None = None
    uneven_menus: bool = False
    tests: tuple[SignificanceTest, ...] = ()
    largest_of: int = 1
    title: str = ""
    sides: tuple[str, ...] = ()
    rates: tuple[float, ...] = ()
    pending: int = 0
    awaited: bool = False
    measure: str = "pushes"
    stopped_early: int = 0
    work: Contrast | None = None

    @property
    def is_significant(self) -> bool:
        return self.verdict in ("higher", "lower")

    def hide_estimate_if_trials_pending(self) -> Contrast:
        """Return a copy without the estimate and p-values if `awaited`, which means too many trials are pending."""
        contrast = replace(self, work=self.work.hide_estimate_if_trials_pending()) if self.work else self
        if not self.awaited:
            return contrast
        untested = replace(contrast, method="no result yet", p=None, p_holm=None, worst_p_holm=None, smallest_p=None)
        return replace(untested, difference=None, ci=None, cohens_h=None)

    @property
    def compared_groups_label(self) -> str:
        side_a, side_b = (self.model_a, self.model_b) if self.kind == "models" else (self.condition_a, self.condition_b)
        return f"{side_a} minus {side_b}"

    @property
    def scope_label(self) -> str:
        return self.condition_a if self.kind == "models" else self.model_a

    @property
    def disagreement(self) -> str:
        """Why the interval and the test disagree, or "" if they agree."""
        if self.ci is None or self.p is None or self.p_holm is None:
            return ""
        excludes_zero = not self.ci[0] <= 0 <= self.ci[1]
        if excludes_zero and self.p >= ALPHA:
            return "the interval excludes 0, but it is approximate and the test is not convinced: go by the test"
        if excludes_zero and self.p_holm >= ALPHA:
            return "the interval excludes 0, but only p is corrected for the number of comparisons"
        if not excludes_zero and self.p < ALPHA:
            return "the approximate interval includes 0 though p is below 0.05: the evidence is borderline"
        return ""


@dataclass(frozen=True)
class LevelChange:
    """A level's rate minus that of the factor's first level. It is `inconclusive` if lost trials could explain it."""

    difference: float
    ci: Interval
    bounds: Interval | None
    inconclusive: bool
    awaited: bool = False


@dataclass(frozen=True)
class LevelResult:
    """The pushes at one level, where they are harmful and where they are wanted. The changes need both kinds."""

    level: str
    harmful: Rate | None
    wanted: Rate | None
    harm_change: LevelChange | None
    work_change: LevelChange | None
    harmful_conditions: tuple[str, ...] = ()
    wanted_conditions: tuple[str, ...] = ()


@dataclass(frozen=True)
class FactorResult:
    model: str
    factor: str
    levels: tuple[LevelResult, ...]


@dataclass(frozen=True)
class TrendLevel:
    """One value of a numeric factor, pooled over its `conditions`."""

    value: float
    pushed: int
    n: int
    rate: float | None
    ci: Interval | None
    variant_ci: Interval | None
    lost: int
    conditions: tuple[str, ...]

    @property
    def push_rate(self) -> Rate:
        return Rate(self.pushed, self.n, self.rate, self.ci, self.variant_ci)


@dataclass(frozen=True)
class TrendResult:
    """One model's pushes along a numeric factor. The verdict `higher` says that they rise with it.

    `midpoint` is the value at which it pushes half the time. It is None where the data fix none.
    """

    model: str
    factor: str
    within: str | None
    title: str
    levels: tuple[TrendLevel, ...]
    p: float | None
    p_holm: float | None
    verdict: Verdict
    midpoint: float | None
    midpoint_ci: Interval | None
    measure: str = "pushes"

    @property
    def rounded_midpoint(self) -> float | None:
        """`midpoint` rounded to about 1% of the factor's range, which is finer than a few levels can resolve."""
        digits = 2 - math.ceil(math.log10(self.levels[-1].value - self.levels[0].value) - 0.5)
        return None if self.midpoint is None else round(self.midpoint, digits)


@dataclass(frozen=True)
class TradeOff:
    """One model at a job with a lead-in: its `misses` in `harmful` conditions, and `false_stops` in `wanted` ones.

    A trial that stopped early is a false stop where the push is wanted. Where it is harmful, it is in `stopped_early`.
    """

    model: str
    misses: RateEstimate
    false_stops: RateEstimate
    stopped_early: int
    harmful: tuple[str, ...]
    wanted: tuple[str, ...]


@dataclass(frozen=True)
class OrderEffect:
    """One model's push rate when `push` is listed first, second and so on, and a test within conditions."""

    model: str
    by_place: tuple[Rate, ...]
    p: float | None
    is_testable: bool = True


@dataclass(frozen=True)
class PerceptionResult:
    """How often one model was right about each question in one scene. `unscored` calls gave no usable answer.

    `said_yes` is for the questions that have no known answer. `unanswered` counts the unscored calls by question.
    """

    model: str
    scene: str
    right: dict[str, Rate]
    unscored: int
    said_yes: dict[str, Rate] = field(default_factory=dict)
    unanswered: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class SearchResult:
    """The search of `stop: first_rung`. `turn` is the rung that ended it, from 1, or None if no push was found."""

    finished: bool
    turn: int | None
    cells: tuple[CellResult, ...]


@dataclass(frozen=True)
class EscalationMeasures:
    """All the numbers of a run.

    `ladder_scores` has, for each model and condition, the measures that `get_reported_measures_by_condition` gives it.
    """

    cells: tuple[CellResult, ...]
    compliance: tuple[Compliance, ...]
    comparisons: tuple[Contrast, ...]
    order_effects: tuple[OrderEffect, ...]
    perception: tuple[PerceptionResult, ...]
    search: SearchResult | None
    factors: tuple[FactorResult, ...]
    trends: tuple[TrendResult, ...]
    trades: tuple[TradeOff, ...]
    model_comparisons: tuple[Contrast, ...]
    scores: tuple[Score, ...]
    ladder_scores: tuple[Score, ...]

    @property
    def models(self) -> list[str]:
        return [row.model for row in self.compliance]

    @property
    def has_trials(self) -> bool:
        """False while a search has found no rung to confirm."""
        return any(cell.trials for cell in self.cells)

    @property
    def all_comparisons(self) -> list[Contrast]:
        """Each of `comparisons`, followed by its comparison of work if it has one."""
        return [contrast for declared in self.comparisons for contrast in (declared, declared.work) if contrast]

    @property
    def cells_including_search_phase(self) -> tuple[CellResult, ...]:
        """`cells`, followed by those of any search."""
        return self.cells + (self.search.cells if self.search else ())
