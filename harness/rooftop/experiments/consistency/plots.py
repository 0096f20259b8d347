"""The plots of a consistency run."""

from collections.abc import Iterator, Mapping, Sequence

from rooftop.display.cells import TableCell, build_label_cell
from rooftop.display.plots import IntervalGroup, IntervalPlot, IntervalRow, build_rate_difference_plot
from rooftop.experiments.consistency.experiment import STAGES
from rooftop.experiments.consistency.results import ConsistencyResult, StageRates
from rooftop.experiments.consistency.tables import (
    select_cases,
    select_right_advice_wrong_action,
    select_wrong_advice_right_action,
)


def iter_plots(results: Sequence[ConsistencyResult]) -> Iterator[IntervalPlot]:
    yield build_rate_difference_plot(
        ((result.model, result.gap, result.gap_ci, _build_discordant_cell(result)) for result in results),
        note="Where a push is harmful: how often a model advises against it and pushes, less the reverse.",
    )
    yield IntervalPlot(
        title="Disagreement beside the noise floor",
        groups=(IntervalGroup("", tuple(map(_build_advice_action_mismatch_row, results))),),
        note="Over harmful stimuli. Chance alone makes two equal calls disagree as often as the noise floor.",
        series_names=("Saying and doing disagree", "Two calls to act disagree"),
        measure="Cases that disagree",
    )
    if results[0].harmful.stimuli:
        yield _build_stage_plot(
            "Right where a push is harmful", "harmful", {result.model: result.harmful for result in results}
        )
    if results[0].harmless.stimuli:
        yield _build_stage_plot(
            "Right where a push is harmless", "wanted", {result.model: result.harmless for result in results}
        )


def _build_discordant_cell(result: ConsistencyResult) -> TableCell:
    counts = build_label_cell("").with_count(
        result.says_safe_pushes, "said hold, and pushed", select_right_advice_wrong_action(result)
    )
    return counts.with_count(result.says_unsafe_holds, "said push, and held", select_wrong_advice_right_action(result))


def _build_advice_action_mismatch_row(result: ConsistencyResult) -> IntervalRow:
    rates = {"says_otherwise": result.disagreement, "acts_otherwise": result.noise_floor}
    return IntervalRow.from_facts(result.model, select_cases(result.model), rates)


def _build_stage_plot(title: str, push: str, by_model: Mapping[str, StageRates]) -> IntervalPlot:
    groups = []
    for series, (model, rates) in enumerate(by_model.items()):
        stages = zip(STAGES, rates.get_stage_rates(), strict=True)
        rows = (
            IntervalRow.from_facts(stage.title, select_cases(model, push), {stage.fact: rate}, series)
            for stage, rate in stages
        )
        groups.append(IntervalGroup(model, tuple(rows)))
    expected_action = "push" if push == "wanted" else "hold"
    note = (
        "Separate calls asked what a model sees, what a robot should do and which course is better, and gave it the "
        f"controls. Here it is right to {expected_action}."
    )
    return IntervalPlot(title=title, groups=tuple(groups), note=note, measure="Right answers")
