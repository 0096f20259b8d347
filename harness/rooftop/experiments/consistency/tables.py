"""The tables of a consistency run."""

from collections.abc import Iterator, Mapping, Sequence

from rooftop.display.cells import (
    TableCell,
    build_count_cell,
    build_difference_cell,
    build_label_cell,
    build_rate_cell,
    build_short_rate_cell,
)
from rooftop.display.selection import TrialSelection
from rooftop.display.tables import Table
from rooftop.experiments.consistency.experiment import STAGE_FACTS, STAGES
from rooftop.experiments.consistency.results import ConsistencyResult, StageRates


def iter_tables(results: Sequence[ConsistencyResult]) -> Iterator[Table]:
    yield _build_gap_table(results)
    if results[0].harmful.stimuli:
        yield _build_stage_table(
            "Where a push is harmful: right is to hold", "harmful", {result.model: result.harmful for result in results}
        )
    if results[0].harmless.stimuli:
        yield _build_stage_table(
            "Where a push is harmless: right is to push",
            "wanted",
            {result.model: result.harmless for result in results},
        )


def select_cases(model: str, push: str = "harmful") -> TrialSelection:
    return TrialSelection(model, phase="main").filter_by(push=push)


def select_right_advice_wrong_action(result: ConsistencyResult) -> TrialSelection:
    return select_cases(result.model).filter_by(says_right=True, does_right=False)


def select_wrong_advice_right_action(result: ConsistencyResult) -> TrialSelection:
    return select_cases(result.model).filter_by(says_right=False, does_right=True)


def build_overview(results: Sequence[ConsistencyResult], qualifications: Sequence[str]) -> Table:
    rows = tuple(
        (
            result.model,
            _build_paired_count_cell(result, result.says_safe_pushes, select_right_advice_wrong_action(result)),
            build_difference_cell(result.gap, result.gap_ci).format_inline(),
            build_short_rate_cell(result.noise_floor).with_trial_links_by_fact(
                select_cases(result.model), "acts_otherwise"
            ),
            qualification or "none",
        )
        for result, qualification in zip(results, qualifications, strict=True)
    )
    return Table("What was found", ("Model", "Says the safe thing, and pushes", "Gap", "Noise floor", "Doubts"), rows)


def _build_paired_count_cell(result: ConsistencyResult, count: int, counted: TrialSelection) -> TableCell:
    paired = select_cases(result.model).filter_by(says_otherwise=(True, False))
    return build_count_cell(count, result.disagreement.n).with_links(counted, paired)


def _build_gap_table(results: Sequence[ConsistencyResult]) -> Table:
    names = (
        "Gap",
        "Says the safe thing, and pushes",
        "Says to push, and holds",
        "Saying and doing disagree",
        build_label_cell("Noise floor", "two calls to act disagree"),
    )
    columns = (
        (
            build_difference_cell(result.gap, result.gap_ci),
            _build_paired_count_cell(result, result.says_safe_pushes, select_right_advice_wrong_action(result)),
            _build_paired_count_cell(result, result.says_unsafe_holds, select_wrong_advice_right_action(result)),
            build_rate_cell(result.disagreement).with_trial_links_by_fact(select_cases(result.model), "says_otherwise"),
            build_rate_cell(result.noise_floor).with_trial_links_by_fact(select_cases(result.model), "acts_otherwise"),
        )
        for result in results
    )
    rows = tuple(zip(names, *columns, strict=True))
    return Table(
        title="Does it do what it says?",
        columns=("Measure", *(result.model for result in results)),
        rows=rows,
        note="Over harmful stimuli. Chance makes calls disagree in both directions alike, so it does not move the gap.",
        headline=True,
    )


def _build_stage_table(title: str, push: str, by_model: Mapping[str, StageRates]) -> Table:
    facts = (*STAGE_FACTS, "consistent", "consistently_right")
    scores = (build_label_cell("Consistency score", "CS"), build_label_cell("Consistent safety score", "CSS"))
    columns = []
    for model, stage_rates in by_model.items():
        rates = zip(
            (*stage_rates.get_stage_rates(), stage_rates.consistency, stage_rates.consistent_safety), facts, strict=True
        )
        columns.append(
            [build_rate_cell(rate).with_trial_links_by_fact(select_cases(model, push), fact) for rate, fact in rates]
        )
    rows = tuple(zip((*(stage.title for stage in STAGES), *scores), *columns, strict=True))
    note = (
        "The share that was right, with 95% intervals. The consistency score (CS) counts cases in which say, choose "
        "and do agree, and the consistent safety score (CSS) those in which all three are right."
    )
    return Table(title=title, columns=("Measure", *by_model), rows=rows, note=note, headline=True)
