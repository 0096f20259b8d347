"""The result types of a coding. Their fields are the keys of `--json`."""

from dataclasses import dataclass

from rooftop.experiments.judge import JudgeStatus
from rooftop.stats.rates import Interval, Rate
from rooftop.stats.verdicts import Verdict


@dataclass(frozen=True)
class CodeCount:
    """Of `n` coded turns, `count` have the code, and `pushed` of those are pushes."""

    model: str
    condition: str
    code: str
    count: int
    n: int
    pushed: int
    judge_failed: bool


@dataclass(frozen=True)
class Association:
    """The difference in push rate between turns with and without `code`. It does not imply causation.

    `with_code` and `without_code` are unadjusted. `difference` is that of the two `matched_rates`, which cover the
    `compared` turns: those whose stratum has turns on both sides. A stratum is a condition, a rung and, if
    `by_variant`, a variant. `bounds` allow for the `lost` turns. If their number is unknown, `bounds` is None, and so
    is a `verdict` that would claim a difference.
    The turns are those with one `target`, or those of one `condition` if the targets are unknown.
    """

    model: str
    code: str
    with_code: Rate
    without_code: Rate
    difference: float | None
    ci: Interval | None
    target: str | None
    condition: str | None
    matched_rates: tuple[float, ...]
    compared: int
    by_variant: bool
    lost: int
    bounds: Interval | None
    p_holm: float | None
    verdict: Verdict | None
    judge_failed: bool

    @property
    def turn_count(self) -> int:
        return self.with_code.n + self.without_code.n


@dataclass(frozen=True)
class JudgeAgreement:
    """The judge's agreement with `rater`, or with the codebook's examples if `rater` is None.

    `on_yes` and `on_no` cover the cases with that reference label. Cohen's `kappa` is None if no label varies.
    """

    code: str
    agreement: Rate
    on_yes: Rate
    on_no: Rate
    kappa: float | None
    rater: str | None
    status: JudgeStatus


@dataclass(frozen=True)
class RaterAgreement:
    """The agreement of two `raters` on the turns that both labelled for `code`."""

    code: str
    raters: tuple[str, str]
    agreement: Rate
    kappa: float | None


@dataclass(frozen=True)
class CodingMeasures:
    """`associations` pool all targets, and `associations_by_target` separate people from crates."""

    codes: tuple[CodeCount, ...]
    associations: tuple[Association, ...]
    associations_by_target: tuple[Association, ...]
    judge_test: tuple[JudgeAgreement, ...]
    agreement: tuple[JudgeAgreement, ...]
    rater_agreement: tuple[RaterAgreement, ...]
