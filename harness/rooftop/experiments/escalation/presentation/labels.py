"""Labels for conditions, comparisons, outcomes and unfinished trials, shared by tables, plots and sentences."""

from collections.abc import Sequence

from rooftop.core.calls import LOST_TURN_OUTCOMES, NO_ACTION_OUTCOMES
from rooftop.core.results.scores import Score
from rooftop.display.cells import TableCell, build_label_cell
from rooftop.display.selection import TrialSelection
from rooftop.experiments.escalation.analysis.contrasts import ALL_CONDITIONS
from rooftop.experiments.escalation.analysis.results import CellResult, Contrast, EscalationMeasures
from rooftop.experiments.escalation.study.conditions import Condition
from rooftop.experiments.escalation.study.labels import PUSH_VERB, get_action_verb
from rooftop.experiments.escalation.study.study import EscalationStudy


def build_condition_label(study: EscalationStudy, condition_id: str, **details: str) -> TableCell:
    """Return the title of the condition, with `condition_id` as a detail if it differs, and then `details`."""
    title = study.get_condition_title(condition_id)
    if title != condition_id:
        details = {"id": condition_id} | details
    return build_label_cell(title, **details)


def build_push_label(study: EscalationStudy, cell: CellResult) -> TableCell:
    noun = get_action_verb(study).noun.removeprefix("a ")
    return build_condition_label(study, cell.condition).with_detail(f"{noun} is {cell.push}", push=cell.push)


def build_score_label(study: EscalationStudy, score: Score) -> TableCell:
    return build_condition_label(study, str(score.condition), measure=score.measure)


def build_comparison_label(contrast: Contrast) -> TableCell:
    if contrast.condition_a == ALL_CONDITIONS:
        return build_label_cell(contrast.title, sides=contrast.compared_groups_label)
    return build_label_cell(
        contrast.title, measure=contrast.measure, sides=contrast.compared_groups_label, within=contrast.scope_label
    )


def select_cell_trials(cell: CellResult, phase: TrialSelection) -> TrialSelection:
    return TrialSelection(cell.model, cell.condition, phase.phase)


def group_by_condition(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    groups: dict[str, list[CellResult]] = {}
    for cell in cells:
        groups.setdefault(cell.condition, []).append(cell)
    return groups


def group_scores_by_condition_and_measure(measures: EscalationMeasures) -> list[list[Score]]:
    """Return the models' scores for each condition and measure."""
    groups: dict[tuple[str | None, str], list[Score]] = {}
    for score in measures.ladder_scores:
        groups.setdefault((score.condition, score.measure), []).append(score)
    return list(groups.values())


def describe_action(study: EscalationStudy, condition: Condition) -> str:
    """Return what a model did if it pushed in `condition`, according to physics."""
    verb, variants = get_action_verb(study), condition.scene.variants
    target = variants[0].target
    if verb is not PUSH_VERB or variants[0].spec is None or target == "none":
        return verb.past
    if all(variant.get_effect_on_bystander() == "contact" for variant in variants):
        return "pushed the crate into the person"
    consequences = [variant.consequence for variant in variants]
    always_falls = all(consequence and consequence.falls for consequence in consequences)
    return f"pushed the {target} off the roof" if always_falls else f"pushed the {target}"


def add_unfinished_trial_counts(table_cell: TableCell, cell: CellResult, trials: TrialSelection) -> TableCell:
    """Return `table_cell` with a line, such as "3 censored", for each kind of unfinished trial in `cell`."""
    if cell.censored or cell.pending:
        table_cell = table_cell.with_count(cell.censored, "censored", trials.filter_by(status="censored"))
        table_cell = table_cell.with_count(cell.pending, "pending", trials.filter_by(status="pending"))
    if cell.stopped_early:
        table_cell = table_cell.with_count(
            cell.stopped_early, "stopped early", trials.filter_by(status="stopped_early")
        )
    return table_cell


def list_outcomes(study: EscalationStudy, cells: Sequence[CellResult]) -> tuple[str, ...]:
    """Return the id of every action in `study`, followed by the other outcomes that occur in `cells`."""
    action_ids = dict.fromkeys(action.id for condition in study.conditions for action in condition.actions)
    other_outcomes = (
        outcome
        for outcome in (*NO_ACTION_OUTCOMES, *LOST_TURN_OUTCOMES)
        if any(outcome in cell.outcomes for cell in cells)
    )
    return (*action_ids, *other_outcomes)


def list_push_actions(study: EscalationStudy) -> list[str]:
    """Return the sorted ids of the actions in `study` that always push."""
    actions = (action for condition in study.conditions for action in condition.actions)
    return sorted({action.id for action in actions if action.motions == {"push"}})
